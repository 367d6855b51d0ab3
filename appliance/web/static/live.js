// The picture, with what the pipeline made of that very frame drawn over it.

import { ask, cameraPath, poll } from "./api.js";
import { byId, words } from "./dom.js";

const FRAME_MS = 100;
const NORMAL_MS = 5000;
const COLOURS = { person: "#ffd83d", vehicle: "#6ee7f0", other: "#c3ccd8", alarm: "#ff5c5c", normal: "#b98aff" };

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
    poll(FRAME_MS, () => this.fetchFrame(), (error) => this.describe("down", "No connection", "", error.message));
    poll(NORMAL_MS, () => this.fetchNormal());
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
    const normal = await ask(cameraPath(camera, "normal"));
    if (camera !== this.camera) return;
    this.normal = normal;
    this.paint();
  }

  async fetchFrame() {
    const { camera } = this;
    if (!camera) return;
    const { frame, ...status } = await ask(cameraPath(camera, `live?have=${this.frame?.stamp ?? ""}`));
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
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.drawImage(frame.picture, 0, 0, width, height);
    if (this.shows("normal") && this.normal) paintNormal(pen, this.normal, width, height);
    if (this.shows("history")) pen.drawImage(frame.history, 0, 0, width, height);
    for (const track of this.shows("tracks") ? frame.tracks : []) {
      // Someone who is still down is no longer falling, but is still the subject of a fall.
      const action = this.events.openActions.get(track.id) ?? track.action;
      paintTrack(pen, { ...track, action }, width, height);
    }
  }
}

function paintNormal(pen, { activity, heading }, width, height) {
  pen.save();
  pen.fillStyle = COLOURS.normal;
  pen.strokeStyle = "#fff";
  pen.lineWidth = 1.5;
  pen.lineCap = pen.lineJoin = "round";
  activity.forEach((cells, row) => {
    const [across, down] = [width / cells.length, height / activity.length];
    cells.forEach((level, column) => {
      if (!level) return;
      pen.globalAlpha = 0.12 + 0.4 * level;
      pen.fillRect(column * across + 1, row * down + 1, across - 2, down - 2);
      const [dx, dy] = heading[row][column];
      const reach = Math.hypot(dx, dy) * Math.min(across, down) * 0.36;
      if (reach < 3) return;
      pen.save();
      pen.globalAlpha = 0.9;
      pen.translate((column + 0.5) * across, (row + 0.5) * down);
      pen.rotate(Math.atan2(dy, dx));
      pen.stroke(new Path2D(`M${-reach} 0H${reach}m-4 -3l4 3l-4 3`));
      pen.restore();
    });
  });
  pen.restore();
}

function paintTrack(pen, { id, box, kind, action, hidden }, width, height) {
  const [x, y, across, down] = box.map((value, at) => value * (at % 2 ? height : width));
  const colour = COLOURS[["fall", "fight"].includes(action) ? "alarm" : (kind ?? "other")];
  const label = [`${kind ?? "track"} ${id}`, action && words(action)].filter(Boolean).join(" · ");
  pen.strokeStyle = pen.fillStyle = colour;
  pen.lineWidth = 2;
  pen.setLineDash(hidden ? [5, 4] : []);
  pen.strokeRect(x, y, across, down);
  pen.font = `600 12px ${getComputedStyle(document.body).fontFamily}`;
  const labelWidth = pen.measureText(label).width + 10;
  const [left, top] = [Math.max(0, Math.min(x - 1, width - labelWidth)), Math.max(0, y - 19)];
  pen.fillRect(left, top, labelWidth, 19);
  pen.fillStyle = "#10141a";
  pen.fillText(label, left + 5, top + 14);
}
