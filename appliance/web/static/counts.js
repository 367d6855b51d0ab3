// Counts by hour or day: a stacked bar chart for each line, or for each label that was chosen.

import { fetchJson, poll } from "./api.js";
import { addDays, dayName, format } from "./days.js";
import { byId, html, humanise, svg } from "./dom.js";

const POLL_MS = 10000;
const MAX_DAYS = 366;
const MAX_AXIS_LABELS = 6;
const COLOURS = 8; // As in history.css.

const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

// The next even number of 2, 4, 6, 8, 10, 20, 40 and so on, so that the middle is whole too.
function axisTop(highest) {
  const step = 2 * 10 ** Math.floor(Math.log10(Math.max(highest - 1, 1)));
  return Math.max(Math.ceil(highest / step), 1) * step;
}

export class CountCharts {
  dialog = byId("counts");
  day = byId("count-day");
  span = byId("count-span");
  requests = 0;

  constructor() {
    poll(POLL_MS, () => this.refresh());
    for (const control of [this.day, this.span]) control.addEventListener("change", () => this.refresh());
    this.dialog.addEventListener("click", ({ target }) => target === this.dialog && this.dialog.close());
  }

  open(camera, label, day, { today, kept_days: keptDays }) {
    Object.assign(this, { camera, label, keptDays, shown: undefined });
    this.day.value = day || today;
    byId("counts-title").textContent = `Counts: ${label || "lines"}, ${camera || "all cameras"}`;
    byId("charts").replaceChildren();
    this.dialog.showModal();
    this.refresh();
  }

  async refresh() {
    if (!this.dialog.open || !this.day.validity.valid) return;
    const [by, given] = this.span.value.split(" ");
    const days = Number(given ?? Math.min(Math.ceil(this.keptDays) + 1, MAX_DAYS));
    const day = this.day.value;
    const query = new URLSearchParams({ by, days, day, label: this.label || "crossing", ...(this.camera && { camera: this.camera }) });
    byId("counts-download").href = `api/counts.csv?${query}`;
    const request = ++this.requests;
    const counts = await fetchJson(`api/counts?${query}`).catch((error) => ({ error }));
    if (request !== this.requests) return;
    byId("counts-problem").textContent = counts.error?.message ?? "";
    if (counts.error || JSON.stringify(counts) === this.shown) return;
    this.shown = JSON.stringify(counts);
    const span = days > 1 ? `from ${dayName(addDays(day, 1 - days))} to ${dayName(day)}` : `on ${dayName(day)}`;
    const none = this.label ? `No events with this label ${span}.` : `No line was crossed ${span}. Choose Line under the picture to draw one.`;
    const charts = counts.charts.map((chart) => this.chart(chart, counts.periods, by, days));
    byId("charts").replaceChildren(...(charts.length ? charts : [html("p", { class: "empty" }, none)]));
  }

  chart({ camera, type, label, series }, periods, by, days) {
    const date = { day: "numeric", month: "short" };
    const time = { hour: "numeric", minute: "2-digit" };
    const nameOf = (at) => format(periods[at], { weekday: "short", ...date, ...(by === "hour" && time) });
    const top = axisTop(Math.max(...periods.map((_, at) => sum(series.map(({ totals }) => totals[at])))));

    // The legend has the totals of the whole chart, or of the bar under the pointer or the arrow keys.
    const caption = html("span", { class: "faint" });
    const numbers = series.map(() => html("strong"));
    const cursor = svg("rect", { class: "cursor", y: 0, height: top });
    let picked;
    const pick = (at) => {
      picked = at === undefined ? at : Math.max(0, Math.min(at, periods.length - 1));
      caption.textContent = at === undefined ? "In all" : nameOf(picked);
      series.forEach(({ totals }, index) => (numbers[index].textContent = (totals[picked] ?? sum(totals)).toLocaleString()));
      cursor.setAttribute("x", picked ?? 0);
      cursor.setAttribute("width", at === undefined ? 0 : 1);
    };
    pick();
    const point = ({ clientX, currentTarget }) => {
      const { left, width } = currentTarget.getBoundingClientRect();
      pick(Math.floor(((clientX - left) / width) * periods.length));
    };
    const keydown = ({ key }) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
      if (step) pick((picked ?? -1) + step);
    };

    const heights = periods.map(() => 0);
    const bars = series.map(({ totals }, index) => {
      const outlines = totals.map((total, at) => (total ? `M${at + 0.1} ${top - (heights[at] += total)}h0.8v${total}h-0.8z` : ""));
      return svg("path", { d: outlines.join(""), "data-colour": index % COLOURS });
    });
    const plot = svg(
      "svg",
      {
        viewBox: `0 0 ${periods.length} ${top}`, preserveAspectRatio: "none", tabindex: 0, role: "img",
        "aria-label": "Bar chart. The arrow keys read out each bar.",
        pointermove: point, pointerdown: point, keydown, blur: () => pick(),
        pointerleave: ({ pointerType }) => pointerType === "mouse" && pick(),
      },
      svg("path", { class: "grid", d: [0, top / 2, top].map((y) => `M0 ${y}H${periods.length}`).join("") }),
      cursor,
      bars,
    );

    const isOneDay = by === "hour" && days === 1;
    const marked = periods.map((_, at) => at).filter((at) => isOneDay || !at || periods[at].slice(0, 10) !== periods[at - 1].slice(0, 10));
    const every = Math.ceil(marked.length / (MAX_AXIS_LABELS + (marked.length === 7)));
    const ticks = marked.filter((_, index) => index % every === 0).map((at) => {
      const tick = html("span", {}, format(periods[at], isOneDay ? { hour: "numeric" } : date));
      tick.style.left = `${(100 * at) / periods.length}%`;
      return tick;
    });

    const title = [!this.camera && camera, type === "crossing" ? label : `${humanise(type)}: ${label}`].filter(Boolean).join(" · ");
    const key = ({ direction, kind }, index) =>
      html("span", { class: "dot", "data-colour": index % COLOURS }, [direction, kind].filter(Boolean).join(" · ") || "events", numbers[index]);
    return html(
      "figure",
      {},
      html("h3", {}, title),
      html("figcaption", { "aria-live": "polite" }, caption, series.map(key)),
      html("div", { class: "scale faint" }, [top, top / 2, 0].map((value) => html("span", {}, value.toLocaleString()))),
      plot,
      html("div", { class: "ticks faint" }, ticks),
    );
  }
}
