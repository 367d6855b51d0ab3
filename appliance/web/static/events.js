// The history: a page of events, chosen by day, camera and label, each with its verdicts.

import { fetchJson, poll } from "./api.js";
import { CountCharts } from "./counts.js";
import { addDays, clockOf, dayName, zoneNote } from "./days.js";
import { byId, html, humanise } from "./dom.js";
import { eventPath, showClip, showSnapshot, snapshotOf } from "./evidence.js";

const POLL_MS = 1000;
const ENDINGS = {
  lost: "lost from view", offline: "camera went offline", disarmed: "disarmed",
  shutdown: "device stopped", eof: "video ended", dismissed: "dismissed",
};
// Each button's text before and after it is pressed, and its tooltip.
const VERDICTS = {
  seen: ["I have seen it", "Seen", "Someone is dealing with it, so stop repeating the alert."],
  normal: ["This is normal", "Marked normal", "A false alarm. The camera learns from an action or an anomaly."],
};

function when({ local_start: localStart, start, time, phase, ended }) {
  const seconds = Math.round((new Date(time) - new Date(start)) / 1000);
  const length = seconds < 120 ? `${seconds} s` : seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
  return [localStart && clockOf(localStart), phase === "end" && length, ENDINGS[ended]].filter(Boolean).join(" · ");
}

// `choices` are pairs of a value and a text. An unchanged list stays, so that an open menu does not close.
function setChoices(select, choices, chosen = select.value) {
  if (!choices.some(([value]) => value === chosen)) choices = [...choices, [chosen, chosen]];
  if (select.shown !== JSON.stringify(choices)) {
    select.shown = JSON.stringify(choices);
    select.replaceChildren(...choices.map(([value, text]) => html("option", { value }, text)));
  }
  if (select.value !== chosen) select.value = chosen;
}

// A type with several labels can be chosen as a whole. A zone's name takes every rule of that zone.
function labelChoices(labelsByType) {
  const types = Object.keys(labelsByType).map((type) => [type, `any ${humanise(type)}`]);
  const labels = [...new Set(Object.values(labelsByType).flat())].filter((label) => !Object.hasOwn(labelsByType, label));
  return [["", "All labels"], ...labels.sort().map((label) => [label, label]), ...types];
}

export class EventList {
  list = byId("events");
  day = byId("event-day");
  cameras = byId("event-camera");
  labels = byId("event-label");
  rows = new Map();
  openActions = new Map(); // Labels, by track.
  cursors = []; // Where each page after the first begins.
  requests = 0;

  constructor() {
    poll(POLL_MS, () => this.refresh());
    const counts = new CountCharts();
    const onClick = (id, action) => byId(id).addEventListener("click", action);
    for (const control of [this.day, this.cameras, this.labels]) control.addEventListener("change", () => this.turnTo([]));
    onClick("alerts-only", ({ target }) => {
      target.setAttribute("aria-pressed", !this.isAlertsOnly);
      this.turnTo([]);
    });
    onClick("day-before", () => this.stepDay(-1));
    onClick("day-after", () => this.stepDay(1));
    onClick("any-day", () => this.stepDay(Infinity));
    onClick("earlier-events", () => this.turnTo([...this.cursors, this.page.earlier]));
    onClick("later-events", () => this.turnTo(this.cursors.slice(0, -1)));
    onClick("show-counts", () => this.page && counts.open(this.cameras.value, this.labels.value, this.day.value, this.page));
  }

  get isAlertsOnly() {
    return byId("alerts-only").getAttribute("aria-pressed") === "true";
  }

  open(camera) {
    this.camera = camera;
    this.openActions = new Map();
    setChoices(this.cameras, [["", "All cameras"]], camera);
    this.showRows([]);
    this.turnTo([]);
  }

  // Past today comes the list of the latest events, whatever their day.
  stepDay(days) {
    const today = this.page?.today;
    if (!today) return;
    const day = Number.isFinite(days) && addDays(this.day.value || today, days);
    this.day.value = day && day <= today ? day : "";
    this.turnTo([]);
  }

  turnTo(cursors) {
    this.cursors = cursors;
    this.isTurning = true;
    byId("earlier-events").disabled = true;
    this.refresh().catch((error) => (byId("history-problem").textContent = error.message));
  }

  async refresh() {
    // A year that is being typed passes through 0002, 0020 and 0202.
    if (!this.camera || this.day.validity.rangeUnderflow) return;
    const chosen = {
      camera: this.cameras.value, label: this.labels.value, day: this.day.value,
      alarms: this.isAlertsOnly, before: this.cursors.at(-1),
    };
    const request = ++this.requests;
    const page = await fetchJson(`api/events?${new URLSearchParams(Object.entries(chosen).filter(([, value]) => value))}`);
    if (request === this.requests) this.show(page);
  }

  show(page) {
    const { events, today } = (this.page = page);
    const actions = page.actions.filter(({ camera }) => camera === this.camera);
    this.openActions = new Map(actions.reverse().map(({ track, label }) => [track, label]));
    setChoices(this.cameras, [["", "All cameras"], ...page.cameras.map((name) => [name, name])]);
    setChoices(this.labels, labelChoices(page.labels));
    this.cameras.hidden = page.cameras.length < 2;
    byId("any-day").hidden = byId("day-after").disabled = !this.day.value;
    byId("earlier-events").disabled = !page.earlier;
    byId("later-events").disabled = !this.cursors.length;
    byId("event-pages").hidden = !page.earlier && !this.cursors.length;
    byId("history-problem").textContent = page.problem ? `New events are not being kept: ${page.problem}.` : "";
    byId("no-events").hidden = events.length > 0;
    byId("no-events").textContent = this.whyEmpty(page);
    const showsCamera = !this.cameras.value;
    const dayOf = (event) => event?.local_start?.slice(0, 10) ?? null;
    this.showRows(
      events.flatMap((event, at) => {
        const heading = dayOf(event) ? dayName(dayOf(event), today) + zoneNote(page.utc_offset) : "Before the clock was set";
        const isFirstOfDay = !at || dayOf(event) !== dayOf(events[at - 1]);
        return [
          ...(isFirstOfDay ? [[heading, () => html("li", { class: "day", role: "presentation" }, heading)]] : []),
          [JSON.stringify([event, showsCamera]), () => this.row(event, showsCamera)],
        ];
      }),
    );
    if (this.isTurning) this.list.scrollTop = 0;
    this.isTurning = false;
  }

  whyEmpty({ today, kept_days: keptDays }) {
    const [day, label] = [this.day.value, this.labels.value];
    if (this.cursors.length) return "There is nothing earlier.";
    const what = `No ${this.isAlertsOnly ? "alerts" : "events"}${label && ` with the label “${label}”`}`;
    if (!day) return `${what} yet. They appear here as they happen.`;
    const isExpired = day < addDays(today, -Math.floor(keptDays));
    return `${what} on ${dayName(day)}.${isExpired ? ` Events are kept for ${keptDays} days.` : ""}`;
  }

  // Takes pairs of a key and a way to make the row. Rows that did not change stay, so that a press
  // or the keyboard's focus is not lost.
  showRows(wanted) {
    const rows = new Map(wanted.map(([key, make]) => [key, this.rows.get(key) ?? make()]));
    for (const [key, row] of this.rows) if (!rows.has(key)) row.remove();
    [...rows.values()].forEach((row, at) => {
      if (this.list.children[at] !== row) this.list.insertBefore(row, this.list.children[at] ?? null);
    });
    this.rows = rows;
  }

  row(event, showsCamera) {
    const problem = html("p", { class: "problem", role: "alert" });
    const verdictButton = (verdict) => {
      const [offered, given, title] = VERDICTS[verdict];
      const click = () =>
        fetchJson(eventPath(event, verdict), {}).then(() => this.refresh()).catch((error) => (problem.textContent = error.message));
      const disabled = [verdict, "normal"].includes(event.verdict);
      return html("button", { click, disabled, title }, event.verdict === verdict ? given : offered);
    };
    return html(
      "li",
      { "data-type": event.type },
      event.snapshot && html("button", { class: "thumb", click: () => showSnapshot(event) }, snapshotOf(event, "lazy")),
      html(
        "div",
        { class: "grow" },
        html(
          "div",
          { class: "heading" },
          html("h3", { class: "grow" }, event.title),
          event.camera === "" && html("span", { class: "tag" }, "device"),
          event.test && html("span", { class: "tag" }, "test"),
          event.phase === "start" ? html("span", { class: "tag" }, "ongoing") : html("span", { class: "dot" }),
        ),
        html("p", { class: "reason" }, event.reason),
        html("p", { class: "faint" }, [showsCamera && event.camera, when(event)].filter(Boolean).join(" · ")),
      ),
      html(
        "div",
        { class: "actions" },
        event.clip && html("button", { click: () => showClip(event) }, "Play clip"),
        event.takes_verdict && Object.keys(VERDICTS).map(verdictButton),
        problem,
      ),
    );
  }
}
