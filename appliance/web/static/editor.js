// Draws and edits shapes on the picture, with a mouse or a finger.

import { byId, svg } from "./dom.js";

const HIT_RADIUS_PX = matchMedia("(pointer: coarse)").matches ? 22 : 12;
const DRAG_PX = 8; // A press that moves less is a tap.
const EDGE_SNAP = 0.012; // A point this near the picture's edge snaps to it.
const DOUBLE_TAP_MS = 400;

const CORNERS = "Mark each corner, or drag a box.";
const HINTS = {
  zones: `${CORNERS} Cover the ground where feet will be.`,
  lines: "Mark both ends, across the ground where people or cars pass.",
  ignore: `${CORNERS} Movement that starts here is not followed.`,
  privacy: `${CORNERS} It is blacked out in every picture.`,
  idle: "Choose what to draw, or pick a shape to change it.",
  selected: "Drag the shape or its points. Double-tap a corner to remove it.",
};

const rounded = (value) => Math.round(value * 1000) / 1000;
const snapped = (value) => (value < EDGE_SNAP ? 0 : value > 1 - EDGE_SNAP ? 1 : rounded(value));
const midpoint = ([x0, y0], [x1, y1]) => [rounded((x0 + x1) / 2), rounded((y0 + y1) / 2)];
const box = ([x0, y0], [x1, y1]) => [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];

function shifted(points, by) {
  const allowed = by.map((step, axis) => {
    const values = points.map((point) => point[axis]);
    return Math.min(Math.max(step, -Math.min(...values)), 1 - Math.max(...values));
  });
  return points.map((point) => point.map((value, axis) => rounded(value + allowed[axis])));
}

export class Editor {
  surface = byId("drawing");
  draft = null; // The shape being drawn.
  press = null; // The pointer that is down.
  hover = null;
  lastTap = {};

  constructor(drawing) {
    this.drawing = drawing;
    for (const tool of byId("tools").children) {
      tool.addEventListener("click", () => this.begin(tool.dataset.sort));
    }
    byId("done").addEventListener("click", () => this.finish());
    byId("cancel").addEventListener("click", () => this.cancel());
    byId("undo").addEventListener("click", () => this.undo());
    this.surface.addEventListener("pointerdown", (pointer) => this.down(pointer));
    this.surface.addEventListener("pointermove", (pointer) => this.move(pointer));
    this.surface.addEventListener("pointerup", (pointer) => this.up(pointer));
    this.surface.addEventListener("pointercancel", () => this.release());
    addEventListener("keydown", (key) => this.key(key));
    drawing.addEventListener("change", () => this.render());
    drawing.addEventListener("select", () => this.render());
    byId("layers").addEventListener("click", () => this.render());
    new ResizeObserver(() => this.render()).observe(byId("stage"));
  }

  begin(sort) {
    this.draft = this.draft?.sort === sort ? null : { sort, points: [] };
    this.hover = null;
    this.drawing.select(null);
  }

  cancel() {
    this.draft = null;
    this.drawing.select(null);
  }

  undo() {
    this.draft.points.pop();
    this.render();
  }

  get canFinish() {
    return this.draft?.points.length >= (this.draft?.sort === "lines" ? 2 : 3);
  }

  finish() {
    if (!this.canFinish) return;
    const { sort, points } = this.draft;
    this.draft = null;
    this.drawing.add(sort, points);
  }

  key(key) {
    if (key.target.matches("input") || byId("evidence").open) return;
    if (key.key === "Escape") this.cancel();
    else if (key.key === "Enter" && this.canFinish) this.finish();
    else if (key.key === "Backspace" && this.draft) this.undo();
    else if (key.key === "Delete" && this.drawing.selected) this.drawing.remove(this.drawing.selected);
    else return;
    key.preventDefault();
  }

  pointOf({ clientX, clientY }) {
    const { left, top, width, height } = this.surface.getBoundingClientRect();
    return [snapped((clientX - left) / width), snapped((clientY - top) / height)];
  }

  pixels([x, y]) {
    return [x * this.surface.clientWidth, y * this.surface.clientHeight];
  }

  distancePx([x0, y0], [x1, y1]) {
    return Math.hypot(...this.pixels([x1 - x0, y1 - y0]));
  }

  down(pointer) {
    if (pointer.button !== 0 || !pointer.isPrimary) return;
    const { corner, middle } = pointer.target.dataset;
    const shape = this.drawing.shapes[pointer.target.closest("[data-index]")?.dataset.index];
    this.press = { start: this.pointOf(pointer), shape, corner, middle, points: shape?.points };
    this.surface.setPointerCapture(pointer.pointerId);
  }

  move(pointer) {
    if (!pointer.isPrimary) return;
    const { press } = this;
    this.hover = this.pointOf(pointer);
    if (press) press.isDrag ||= this.distancePx(press.start, this.hover) > DRAG_PX;
    if (press?.isDrag && press.shape && press.shape === this.drawing.selected) {
      const { shape, points, corner, middle, start } = press;
      shape.points = [...points];
      if (corner) shape.points[corner] = this.hover;
      else if (middle) shape.points.splice(Number(middle) + 1, 0, this.hover);
      else shape.points = shifted(points, [this.hover[0] - start[0], this.hover[1] - start[1]]);
    }
    if (this.draft || press?.isDrag) this.render();
  }

  up(pointer) {
    const { press } = this;
    if (!press || !pointer.isPrimary) return;
    if (this.draft) this.mark(this.pointOf(pointer), press);
    else if (!press.isDrag) this.tap(press, pointer.timeStamp);
    if (pointer.pointerType !== "mouse") this.hover = null;
    this.release();
  }

  release() {
    this.press = null;
    this.drawing.changed();
  }

  mark(point, { isDrag, start }) {
    const { sort, points } = this.draft;
    const isOn = (other) => other && this.distancePx(point, other) < HIT_RADIUS_PX;
    if (isDrag && !points.length && !isOn(start)) {
      points.push(...(sort === "lines" ? [start, point] : box(start, point)));
      this.finish();
    } else if (isOn(points[0]) || isOn(points.at(-1))) {
      this.finish();
    } else {
      points.push(point);
      if (sort === "lines") this.finish();
    }
  }

  tap({ shape, corner }, timeMs) {
    const isDouble = corner && corner === this.lastTap.corner && timeMs - this.lastTap.timeMs < DOUBLE_TAP_MS;
    this.lastTap = isDouble ? {} : { corner, timeMs };
    if (isDouble && shape.points.length > 3) shape.points.splice(corner, 1);
    this.drawing.select(shape ?? null);
  }

  render() {
    const { draft, drawing } = this;
    const showsAll = draft || document.querySelector('[data-layer="shapes"][aria-pressed="true"]');
    const others = showsAll ? drawing.shapes.filter((shape) => shape !== drawing.selected) : [];
    const shown = [...others, drawing.selected].filter(Boolean).map((shape) => this.figure(shape));
    this.surface.replaceChildren(...shown, ...(draft ? [this.preview()] : []));
    this.surface.classList.toggle("drawing", Boolean(draft));
    this.surface.classList.toggle("editing", Boolean(drawing.selected));
    for (const tool of byId("tools").children) {
      tool.setAttribute("aria-pressed", tool.dataset.sort === draft?.sort);
    }
    const hint = HINTS[draft?.sort ?? (drawing.selected ? "selected" : "idle")];
    if (byId("hint").textContent !== hint) byId("hint").textContent = hint;
    for (const id of ["undo", "cancel", "done"]) byId(id).hidden = !draft;
    byId("undo").disabled = !draft?.points.length;
    byId("done").disabled = !this.canFinish;
  }

  path(points, className) {
    return svg("polygon", { class: className, points: points.map((point) => this.pixels(point)).join(" ") });
  }

  circle(point, r, attributes) {
    const [cx, cy] = this.pixels(point);
    return svg("circle", { cx, cy, r, ...attributes });
  }

  preview() {
    const { sort, points } = this.draft;
    let outline = this.hover ? [...points, this.hover] : points;
    if (this.press?.isDrag && !points.length) {
      outline = sort === "lines" ? [this.press.start, this.hover] : box(this.press.start, this.hover);
    }
    const corners = points.map((point) => this.circle(point, 5, { class: "corner" }));
    return svg("g", { "data-sort": sort }, this.path(outline, "outline"), corners);
  }

  figure(shape) {
    const { sort, points, name } = shape;
    const isSelected = shape === this.drawing.selected;
    const centre = [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
    const [x, y] = this.pixels(centre);
    return svg(
      "g",
      { "data-sort": sort, "data-index": this.drawing.shapes.indexOf(shape), class: isSelected && "selected" },
      this.path(points, "reach"),
      this.path(points, "outline"),
      svg("text", { x, y }, name ?? { ignore: "ignored", privacy: "private" }[sort]),
      isSelected ? this.handles(shape) : [],
    );
  }

  handles({ sort, points }) {
    const middles = sort === "lines" ? [] : points.map((point, at) => midpoint(point, points[(at + 1) % points.length]));
    const handle = (role, radius) => (point, at) => [
      this.circle(point, HIT_RADIUS_PX, { class: "handle", [`data-${role}`]: at }),
      this.circle(point, radius, { class: role }),
    ];
    return [...middles.flatMap(handle("middle", 4)), ...points.flatMap(handle("corner", 6))];
  }
}
