// One camera's shapes, as the user has edited them. Emits "change" and "select", and
// "review" when the device has checked them.

const NAMED = { zones: "zone", lines: "line" };

function fromSettings({ zones = {}, lines = {}, ignore = [], privacy = [] }) {
  return [
    ...Object.entries(zones).map(([name, { polygon, ...rules }]) => ({ sort: "zones", name, points: polygon, rules })),
    ...Object.entries(lines).map(([name, { from, to, ...rules }]) => ({ sort: "lines", name, points: [from, to], rules })),
    ...ignore.map((points) => ({ sort: "ignore", points })),
    ...privacy.map((points) => ({ sort: "privacy", points })),
  ];
}

// The same shape gives the same text, in whatever order its rules were made.
const ordered = (_, value) => (value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value);
const fingerprint = (shape) => JSON.stringify(shape, ordered);
const areSame = (shapes, others) => shapes.map(fingerprint).sort().join() === others.map(fingerprint).sort().join();

function without(shapes, others) {
  const unwanted = new Set(others.map(fingerprint));
  return shapes.filter((shape) => !unwanted.has(fingerprint(shape)));
}

// Makes the changes from `base` to `draft` in `current`. Where both changed a named shape, the draft wins.
function rebase(base, draft, current) {
  const kept = without(draft, without(base, current));
  const isTaken = ({ sort, name }) => name !== undefined && kept.some((own) => own.sort === sort && own.name === name);
  return [...kept, ...without(current, [...base, ...kept]).filter((shape) => !isTaken(shape))];
}

export class Drawing extends EventTarget {
  shapes = [];
  inUse = [];
  selected = null;
  directions = new WeakMap(); // By shape.
  problem = null; // The first fault: its message and, if it has them, its shape and field.
  wasRebased = false; // Whether the shapes in use changed under unsaved ones.

  // A draft outlives a reload of the page, and a change to the shapes in use.
  open(camera) {
    const key = `draft of ${camera.name}`;
    const isSameCamera = key === this.key;
    if (!isSameCamera) this.aspect = undefined;
    Object.assign(this, { key, camera, inUse: fromSettings(camera.shapes), problem: null });
    const current = structuredClone(this.inUse);
    const draft = JSON.parse(sessionStorage.getItem(key)) ?? { base: current, shapes: current };
    const shapes = areSame(draft.base, draft.shapes) ? current : rebase(draft.base, draft.shapes, current);
    const isUnchanged = isSameCamera && areSame(shapes, this.shapes);
    if (!isUnchanged) this.shapes = shapes;
    this.wasRebased = (isSameCamera && this.wasRebased) || !areSame(draft.base, current);
    // Selecting makes the form anew, which would interrupt typing.
    if (!isUnchanged) this.select(null);
    this.changed();
  }

  get isEdited() {
    return !areSame(this.shapes, this.inUse);
  }

  isInUse(shape) {
    return !without([shape], this.inUse).length;
  }

  add(sort, points) {
    const shape = { sort, points };
    if (sort in NAMED) {
      let number = 1;
      while (this.shapes.some(({ name }) => name === NAMED[sort] + number)) number++;
      Object.assign(shape, { name: NAMED[sort] + number, rules: sort === "zones" ? { intrusion: true } : {} });
    }
    this.shapes.push(shape);
    this.select(shape);
    this.changed();
  }

  remove(shape) {
    this.shapes = this.shapes.filter((other) => other !== shape);
    this.select(null);
    this.changed();
  }

  discard() {
    this.shapes = structuredClone(this.inUse);
    this.select(null);
    this.changed();
  }

  select(shape) {
    this.selected = shape;
    this.dispatchEvent(new Event("select"));
  }

  changed() {
    if (!this.camera) return;
    this.wasRebased &&= this.isEdited;
    sessionStorage.setItem(this.key, JSON.stringify({ base: this.inUse, shapes: this.shapes }));
    this.dispatchEvent(new Event("change"));
  }

  setAspect(aspect) {
    if (aspect === this.aspect) return;
    this.aspect = aspect;
    this.changed();
  }

  // `error` is from `toSettings` or from the device.
  setReview(byName, error) {
    for (const shape of this.shapes) {
      if (shape.sort === "lines" && Object.hasOwn(byName, shape.name)) this.directions.set(shape, byName[shape.name]);
    }
    const [sort, key, field] = error?.place ?? [];
    const candidates = this.shapes.filter((shape) => shape.sort === sort);
    const named = candidates.filter(({ name }) => name === key);
    const shape = sort in NAMED ? (named.includes(this.selected) ? this.selected : named.pop()) : candidates[key];
    this.problem = error?.place ? { message: error.message, shape, field } : null;
    this.dispatchEvent(new Event("review"));
  }

  toSettings() {
    const of = (wanted) => this.shapes.filter(({ sort }) => sort === wanted);
    const byName = (sort, place) => {
      const names = of(sort).map(({ name }) => name);
      const repeated = names.find((name, index) => names.indexOf(name) < index);
      if (repeated !== undefined) {
        throw Object.assign(new Error(`Another ${NAMED[sort]} has this name.`), { place: [sort, repeated, "name"] });
      }
      return Object.fromEntries(of(sort).map(({ name, points, rules }) => [name, { ...place(points), ...rules }]));
    };
    return {
      zones: byName("zones", (polygon) => ({ polygon })),
      lines: byName("lines", ([from, to]) => ({ from, to })),
      ignore: of("ignore").map(({ points }) => points),
      privacy: of("privacy").map(({ points }) => points),
    };
  }
}
