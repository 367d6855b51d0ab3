// Draws and edits shapes on the picture, with a mouse or a finger.

import { byId, svg } from "./dom.js";

const HIT_RADIUS_PX = matchMedia("(pointer: coarse)").matches ? 22 : 12;
const DRAG_PX = 8; // A press that moves less is a tap.
const MIN_BOX_PX = 12; // Across. A shorter drag is a tap that slipped.
const SAME_CORNER_PX = 5;
const EDGE_SNAP = 0.012; // A point this near the picture's edge snaps to it.
const DOUBLE_TAP_MS = 400;

const CORNERS = "Mark each corner, or drag a box.";
const HINTS = {
  zones: `${CORNERS} Cover the ground where feet will be.`,
  lines: "Mark both ends, across the ground where people or cars pass.",
  ignore: `${CORNERS} Movement that starts here is not followed.`,
  privacy: `${CORNERS} Once in use, it is blacked out in every new picture.`,
  idle: "Choose what to draw, or pick a shape to change it.",
  selected: "Drag the shape or its points. Double-tap a corner to remove it.",
};

const rounded = (value) => Math.round(value * 1000) / 1000;
const snapped = (value) => (value < EDGE_SNAP ? 0 : value > 1 - EDGE_SNAP ? 1 : rounded(value));
const midpoint = ([x0, y0], [x1, y1]) => [rounded((x0 + x1) / 2), rounded((y0 + y1) / 2)];
const box = ([x0, y0], [x1, y1]) => [[x0, y0], [x1, y0], [x1, y1], [x0, y1]];

const centreOf = (points) => [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
const edgesOf = (points) => points.map((point, at) => [point, points[(at + 1) % points.length]]);
const areaOf = (points) => Math.abs(edgesOf(points).reduce((sum, [[x0, y0], [x1, y1]]) => sum + x0 * y1 - x1 * y0, 0)) / 2;
const smallest = (items, measure) => items.reduce((best, item) => (measure(item) < measure(best) ? item : best), items[0]);

// By the even-odd rule.
function isInside([x, y], points) {
  const crosses = ([[x0, y0], [x1, y1]]) => y0 > y !== y1 > y && x < x0 + ((y - y0) / (y1 - y0)) * (x1 - x0);
  return edgesOf(points).filter(crosses).length % 2 === 1;
}

function distanceToEdge([x, y], [[x0, y0], [x1, y1]]) {
  const [dx, dy] = [x1 - x0, y1 - y0];
  const along = Math.min(Math.max(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy) || 0, 0), 1);
  return Math.hypot(x0 + along * dx - x, y0 + along * dy - y);
}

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
    if (key.target.closest("input, select, textarea") || document.querySelector("dialog[open]")) return;
    if (!this.surface.getClientRects().length) return;
    // Enter presses the button that has the focus. A tool has it only because it began the shape.
    if (key.key === "Enter" && key.target.matches("a, button:not(#tools *)")) return;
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

  get shown() {
    const { draft, drawing } = this;
    const showsAll = draft || document.querySelector('[data-layer="shapes"][aria-pressed="true"]');
    return drawing.shapes.filter((shape) => showsAll || shape === drawing.selected);
  }

  isOver(point, { points }) {
    const edges = edgesOf(points.map((corner) => this.pixels(corner)));
    return isInside(point, points) || edges.some((edge) => distanceToEdge(this.pixels(point), edge) < HIT_RADIUS_PX);
  }

  // The smallest, so that a line or a small area can be picked through a large one.
  shapeAt(point) {
    return smallest(this.shown.filter((shape) => this.isOver(point, shape)), ({ points }) => areaOf(points));
  }

  // A short edge has no handle in its middle, which would crowd out its corners.
  handlesOf({ sort, points }) {
    const middles = edgesOf(sort === "lines" ? [] : points)
      .map((edge, at) => ({ middle: at, point: midpoint(...edge), lengthPx: this.distancePx(...edge) }))
      .filter(({ lengthPx }) => lengthPx > 3 * HIT_RADIUS_PX);
    return [...middles, ...points.map((point, at) => ({ corner: at, point }))];
  }

  // The nearest in reach. The shape's centre competes with them, so that a small shape can be dragged.
  handleAt(point, shape) {
    const distance = (handle) => this.distancePx(point, handle.point);
    const nearest = smallest([...this.handlesOf(shape), { point: centreOf(shape.points) }], distance);
    return distance(nearest) < HIT_RADIUS_PX ? nearest : {};
  }

  down(pointer) {
    if (pointer.button !== 0 || !pointer.isPrimary) return;
    const [start, { selected }] = [this.pointOf(pointer), this.drawing];
    const shape = selected && this.isOver(start, selected) ? selected : null; // What a drag would change.
    const { corner, middle } = shape ? this.handleAt(start, shape) : {};
    this.press = { start, shape, corner, middle, points: shape?.points };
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
      if (corner !== undefined) shape.points[corner] = this.hover;
      else if (middle !== undefined) shape.points.splice(middle + 1, 0, this.hover);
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
    // The first and the last corner end the shape. Their reach shrinks with it, so that corners can be close.
    const edges = edgesOf(points).slice(0, -1).map((edge) => this.distancePx(...edge) / 2);
    const isNear = (other, reachPx) => other && this.distancePx(point, other) < Math.max(reachPx, SAME_CORNER_PX);
    const closingPx = this.canFinish ? Math.min(HIT_RADIUS_PX, ...edges) : 0;
    if (isDrag && !points.length && !isNear(start, MIN_BOX_PX)) {
      points.push(...(sort === "lines" ? [start, point] : box(start, point)));
      this.finish();
    } else if (isNear(points[0], closingPx) || isNear(points.at(-1), Math.min(closingPx, DRAG_PX))) {
      this.finish();
    } else {
      points.push(point);
      if (sort === "lines") this.finish();
    }
  }

  tap({ start, shape, corner }, timeMs) {
    const isDouble = corner !== undefined && corner === this.lastTap.corner && timeMs - this.lastTap.timeMs < DOUBLE_TAP_MS;
    this.lastTap = isDouble ? {} : { corner, timeMs };
    if (isDouble && shape.points.length > 3) shape.points.splice(corner, 1);
    this.drawing.select(corner === undefined ? (this.shapeAt(start) ?? null) : shape);
  }

  render() {
    const { draft, drawing } = this;
    const others = this.shown.filter((shape) => shape !== drawing.selected);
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
    const isPending = !this.drawing.isInUse(shape);
    const [x, y] = this.pixels(centreOf(points));
    const handle = ({ point, corner }) =>
      corner === undefined ? this.circle(point, 4, { class: "middle" }) : this.circle(point, 6, { class: "corner" });
    return svg(
      "g",
      { "data-sort": sort, class: [isSelected && "selected", isPending && "pending"].filter(Boolean).join(" ") },
      this.path(points, "reach"),
      this.path(points, "outline"),
      svg("text", { x, y }, name ?? { ignore: "ignored", privacy: isPending ? "not hidden yet" : "private" }[sort]),
      isSelected ? this.handlesOf(shape).map(handle) : [],
    );
  }
}
