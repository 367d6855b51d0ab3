// One camera's shapes, as the user has edited them. Emits "change" and "select", and
// "directions" when the device has said which ways each line is crossed.

const NAMED = { zones: "zone", lines: "line" };

function fromSettings({ zones = {}, lines = {}, ignore = [], privacy = [] }) {
  return [
    ...Object.entries(zones).map(([name, { polygon, ...rules }]) => ({ sort: "zones", name, points: polygon, rules })),
    ...Object.entries(lines).map(([name, { from, to, ...rules }]) => ({ sort: "lines", name, points: [from, to], rules })),
    ...ignore.map((points) => ({ sort: "ignore", points })),
    ...privacy.map((points) => ({ sort: "privacy", points })),
  ];
}

// The same shapes give the same text, in whatever order they and their rules were made.
function fingerprint(shapes) {
  const ordered = (_, value) =>
    value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value;
  return shapes.map((shape) => JSON.stringify(shape, ordered)).sort().join();
}

export class Drawing extends EventTarget {
  shapes = [];
  selected = null;
  directions = new WeakMap(); // By shape.

  open(camera) {
    this.camera = camera;
    this.aspect = undefined;
    this.inUse = fingerprint(fromSettings(camera.shapes));
    // A draft outlives a reload, but not the settings that it started from.
    const draft = JSON.parse(sessionStorage.getItem(camera.name));
    this.shapes = draft?.from === this.inUse ? draft.shapes : fromSettings(structuredClone(camera.shapes));
    this.select(null);
    this.changed();
  }

  get isEdited() {
    return fingerprint(this.shapes) !== this.inUse;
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
    sessionStorage.removeItem(this.camera.name);
    this.open(this.camera);
  }

  select(shape) {
    this.selected = shape;
    this.dispatchEvent(new Event("select"));
  }

  changed() {
    sessionStorage.setItem(this.camera.name, JSON.stringify({ from: this.inUse, shapes: this.shapes }));
    this.dispatchEvent(new Event("change"));
  }

  setAspect(aspect) {
    if (aspect === this.aspect) return;
    this.aspect = aspect;
    this.changed();
  }

  setDirections(byName) {
    for (const shape of this.shapes) {
      if (shape.sort === "lines" && Object.hasOwn(byName, shape.name)) this.directions.set(shape, byName[shape.name]);
    }
    this.dispatchEvent(new Event("directions"));
  }

  toSettings() {
    const of = (wanted) => this.shapes.filter(({ sort }) => sort === wanted);
    const byName = (sort, place) => {
      const names = of(sort).map(({ name }) => name);
      const repeated = names.find((name, index) => names.indexOf(name) < index);
      if (repeated !== undefined) throw new Error(`Two ${sort} are named "${repeated}"; rename one.`);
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
