// Recent events, with their evidence.

import { cameraPath, fetchJson, poll } from "./api.js";
import { byId, html } from "./dom.js";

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

function when({ start, time, phase, ended }) {
  const began = new Date(start);
  const isToday = began.toDateString() === new Date().toDateString();
  const clock = began.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "medium" });
  const seconds = Math.round((new Date(time) - began) / 1000);
  const length = seconds < 120 ? `${seconds} s` : `${Math.round(seconds / 60)} min`;
  return [clock, phase === "end" && length, ENDINGS[ended]].filter(Boolean).join(" · ");
}

export class EventList {
  list = byId("events");
  rows = new Map();
  openActions = new Map(); // Labels, by track.

  constructor() {
    poll(POLL_MS, () => this.refresh());
    byId("alerts-only").addEventListener("click", ({ target }) => {
      target.setAttribute("aria-pressed", this.list.classList.toggle("alerts-only"));
    });
    const dialog = byId("evidence");
    dialog.addEventListener("close", () => byId("evidence-media").replaceChildren());
    dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
  }

  open(camera) {
    this.camera = camera;
    this.show([]);
    this.refresh();
  }

  async refresh() {
    const { camera } = this;
    if (!camera) return;
    const events = await fetchJson(cameraPath(camera, "events"));
    if (camera === this.camera) this.show(events);
  }

  // Rows that did not change stay, so that a press or the keyboard's focus is not lost.
  show(events) {
    const rows = new Map();
    for (const event of events) {
      const key = JSON.stringify(event);
      rows.set(key, this.rows.get(key) ?? this.row(event));
    }
    for (const [key, row] of this.rows) if (!rows.has(key)) row.remove();
    [...rows.values()].forEach((row, at) => {
      if (this.list.children[at] !== row) this.list.insertBefore(row, this.list.children[at] ?? null);
    });
    this.rows = rows;
    const open = events.filter(({ type, phase }) => type === "action" && phase === "start");
    this.openActions = new Map(open.reverse().map(({ track, label }) => [track, label]));
    byId("no-events").hidden = rows.size > 0;
  }

  row(event) {
    const path = (rest) => cameraPath(this.camera, `events/${encodeURIComponent(event.id)}/${rest}`);
    const picture = () => html("img", { src: path("snapshot"), alt: `Snapshot: ${event.title}`, loading: "lazy" });
    const clip = () => html("video", { src: path("clip"), controls: true, autoplay: true, playsinline: true });
    const opens = (media) => () => {
      byId("evidence-title").textContent = event.title;
      byId("evidence-reason").textContent = event.reason;
      byId("evidence-media").replaceChildren(media());
      byId("evidence").showModal();
    };
    const problem = html("p", { class: "problem", role: "alert" });
    const verdictButton = (verdict) => {
      const [offered, given, title] = VERDICTS[verdict];
      const click = () =>
        fetchJson(path(verdict), {}).then(() => this.refresh(), (error) => (problem.textContent = error.message));
      const disabled = [verdict, "normal"].includes(event.verdict);
      return html("button", { click, disabled, title }, event.verdict === verdict ? given : offered);
    };
    return html(
      "li",
      { "data-type": event.type },
      event.has_snapshot && html("button", { class: "thumb", click: opens(picture) }, picture()),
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
        html("p", { class: "faint" }, when(event)),
        html(
          "div",
          { class: "actions" },
          event.has_clip && html("button", { click: opens(clip) }, "Play clip"),
          event.takes_verdict && Object.keys(VERDICTS).map(verdictButton),
        ),
        problem,
      ),
    );
  }
}
