// The picture, with the pipeline's output for the same frame drawn over it.

import { cameraPath, fetchJson, poll } from "./api.js";
import { byId, humanise } from "./dom.js";

const FRAME_POLL_MS = 100;
const NORMAL_POLL_MS = 5000;
const COLOURS = { person: "#ffd83d", vehicle: "#6ee7f0", animal: "#8fe388", other: "#c3ccd8", alarm: "#ff5c5c", normal: "#b98aff" };

async function decode(source) {
  if (!source) return null;
  const image = new Image();
  image.src = source;
  await image.decode();
  return image;
}

export class LiveView {
  canvas = byId("picture");

  constructor(events, drawing) {
    this.events = events;
    this.drawing = drawing;
    for (const chip of byId("layers").children) {
      chip.addEventListener("click", () => {
        chip.setAttribute("aria-pressed", !this.shows(chip.dataset.layer));
        this.fetchNormal();
        this.paint();
      });
    }
    poll(FRAME_POLL_MS, () => this.fetchFrame(), (error) => this.describe("down", "No connection", "", error.message));
    poll(NORMAL_POLL_MS, () => this.fetchNormal());
    new ResizeObserver(() => this.paint()).observe(this.canvas);
  }

  open(camera) {
    this.camera = camera;
    this.frame = this.normal = null;
    this.paint();
  }

  shows(layer) {
    return document.querySelector(`[data-layer="${layer}"]`).getAttribute("aria-pressed") === "true";
  }

  async fetchNormal() {
    const { camera } = this;
    if (!camera || !this.shows("normal")) return;
    const normal = await fetchJson(cameraPath(camera, "normal"));
    if (camera !== this.camera) return;
    this.normal = normal;
    this.paint();
  }

  async fetchFrame() {
    const { camera } = this;
    if (!camera) return;
    const { frame, ...status } = await fetchJson(cameraPath(camera, `live?have=${this.frame?.stamp ?? ""}`));
    const [picture, history] = await Promise.all([frame?.picture, frame?.history].map(decode));
    if (camera !== this.camera) return;
    if (frame) {
      this.frame = { ...frame, picture, history };
      byId("stage").style.setProperty("--aspect", frame.aspect);
      this.drawing.setAspect(frame.aspect);
      this.paint();
    }
    if (!status.online) this.describe("down", "Camera offline", "", status.error ?? "Waiting for the camera.");
    else this.describe("live", "Live", this.facts(status), this.frame ? "" : "Waiting for a picture.");
  }

  facts({ armed, learning }) {
    const learnt = learning < 1 ? `learning the scene, ${Math.floor(learning * 100)}%` : "scene learnt";
    return [this.frame?.motion ? "Motion" : "Still", armed ? "armed" : "disarmed", learning !== null && learnt]
      .filter(Boolean)
      .join(" · ");
  }

  describe(state, title, facts, notice) {
    byId("state").dataset.state = state;
    for (const [id, text] of Object.entries({ state: title, facts, notice })) {
      if (byId(id).textContent !== text) byId(id).textContent = text;
    }
    byId("notice").hidden = !notice;
    byId("stage").classList.toggle("stale", state !== "live");
  }

  paint() {
    const { canvas, frame } = this;
    const { clientWidth: width, clientHeight: height } = canvas;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    if (!frame) return;
    const context = canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    context.drawImage(frame.picture, 0, 0, width, height);
    if (this.shows("normal") && this.normal) paintNormal(context, this.normal, width, height);
    if (this.shows("history")) context.drawImage(frame.history, 0, 0, width, height);
    for (const track of this.shows("tracks") ? frame.tracks : []) {
      // Someone who is still down is no longer falling, but is still the subject of a fall.
      const action = this.events.openActions.get(track.id) ?? track.action;
      paintTrack(context, { ...track, action }, width, height);
    }
  }
}

function paintNormal(context, { activity, heading }, width, height) {
  context.save();
  context.fillStyle = COLOURS.normal;
  context.strokeStyle = "#fff";
  context.lineWidth = 1.5;
  context.lineCap = context.lineJoin = "round";
  activity.forEach((cells, row) => {
    const [cellWidth, cellHeight] = [width / cells.length, height / activity.length];
    cells.forEach((level, column) => {
      if (!level) return;
      context.globalAlpha = 0.12 + 0.4 * level;
      context.fillRect(column * cellWidth + 1, row * cellHeight + 1, cellWidth - 2, cellHeight - 2);
      const [dx, dy] = heading[row][column];
      const halfLength = Math.hypot(dx, dy) * Math.min(cellWidth, cellHeight) * 0.36;
      if (halfLength < 3) return;
      context.save();
      context.globalAlpha = 0.9;
      context.translate((column + 0.5) * cellWidth, (row + 0.5) * cellHeight);
      context.rotate(Math.atan2(dy, dx));
      context.stroke(new Path2D(`M${-halfLength} 0H${halfLength}m-4 -3l4 3l-4 3`));
      context.restore();
    });
  });
  context.restore();
}

function paintTrack(context, { id, box, kind, action, hidden }, width, height) {
  const [x, y, boxWidth, boxHeight] = box.map((value, at) => value * (at % 2 ? height : width));
  const colour = COLOURS[["fall", "fight"].includes(action) ? "alarm" : (kind ?? "other")];
  const label = [`${kind ?? "track"} ${id}`, action && humanise(action)].filter(Boolean).join(" · ");
  context.strokeStyle = context.fillStyle = colour;
  context.lineWidth = 2;
  context.setLineDash(hidden ? [5, 4] : []);
  context.strokeRect(x, y, boxWidth, boxHeight);
  context.font = `600 12px ${getComputedStyle(document.body).fontFamily}`;
  const labelWidth = context.measureText(label).width + 10;
  const [left, top] = [Math.max(0, Math.min(x - 1, width - labelWidth)), Math.max(0, y - 19)];
  context.fillRect(left, top, labelWidth, 19);
  context.fillStyle = "#10141a";
  context.fillText(label, left + 5, top + 14);
}
