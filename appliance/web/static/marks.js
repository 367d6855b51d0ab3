// The false alarms that the camera has learnt from, each of which can be undone.

import { cameraPath, fetchJson, poll } from "./api.js";
import { byId, html, svg } from "./dom.js";

const POLL_MS = 2000;

export class MarkList {
  dialog = byId("marks");

  constructor() {
    poll(POLL_MS, () => this.refresh());
    byId("show-marks").addEventListener("click", () => {
      byId("marks-problem").textContent = "";
      this.dialog.showModal();
      this.refresh().catch(showProblem);
    });
  }

  open(camera) {
    this.camera = camera;
    this.shown = undefined;
    byId("mark-list").replaceChildren();
  }

  async refresh() {
    const { camera } = this;
    if (!camera || !this.dialog.open) return;
    const marks = await fetchJson(cameraPath(camera, "marks"));
    // An unchanged list stays, so that a press or the keyboard's focus is not lost.
    if (camera !== this.camera || JSON.stringify(marks) === this.shown) return;
    this.shown = JSON.stringify(marks);
    byId("mark-list").replaceChildren(...marks.map((mark) => this.row(mark)));
    byId("no-marks").hidden = marks.length > 0;
  }

  row({ id, time, title, box, is_active: isActive }) {
    const path = cameraPath(this.camera, `marks/${encodeURIComponent(id)}/undo`);
    const undo = () => fetchJson(path, {}).then(() => this.refresh()).catch(showProblem);
    const [x, y, width, height] = box ?? [0, 0, 1, 1];
    const place = { viewBox: "0 0 1 1", preserveAspectRatio: "none", role: "img", "aria-label": "Its place" };
    return html(
      "li",
      {},
      svg("svg", place, svg("rect", { x, y, width, height })),
      html(
        "div",
        { class: "grow" },
        html("h3", {}, title),
        html("p", { class: "faint" }, time && new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })),
        !isActive && html("p", { class: "faint" }, "Not applied, as another model made it."),
      ),
      html("button", { click: undo }, "Undo"),
    );
  }
}

function showProblem(error) {
  byId("marks-problem").textContent = error.message;
}
