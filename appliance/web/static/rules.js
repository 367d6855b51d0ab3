// The list of shapes, with a form for the rules of the selected one.

import { byId, html } from "./dom.js";

const TITLES = { zones: "Zone", lines: "Line", ignore: "Ignored area", privacy: "Privacy mask" };
const DEFAULT_KINDS = ["person", "vehicle"];
// Each zone rule's label and, if it takes a number, its default and its unit.
const ZONE_RULES = [
  ["intrusion", "Someone enters"],
  ["loitering", "Someone loiters for", 30, "seconds"],
  ["inactivity", "A person is still for", 600, "seconds"],
  ["left_object", "An object is left for", 60, "seconds"],
  ["crowd", "A crowd gathers, of", 6, "people"],
];

const MASK_NOTE = "A mask hides nothing until it is in use, and snapshots and clips from before then stay unmasked.";

// Marks where a fault in that key is shown.
function field(key, node) {
  node.dataset.field = key;
  return node;
}

function checkbox(text, checked, onChange) {
  const change = ({ target }) => onChange(target.checked);
  return html("label", {}, html("input", { type: "checkbox", checked, change }), text);
}

function textField(text, value, onInput, placeholder) {
  const input = ({ target }) => onInput(target.value.trim());
  const box = html("input", { type: "text", value, input, placeholder, autocapitalize: "off", spellcheck: "false" });
  return html("label", {}, html("span", { class: "what" }, text), box);
}

function zoneRule([key, text, initial, unit], rules, set) {
  if (!unit) return checkbox(text, rules[key], (isOn) => set(key, isOn || undefined));
  const update = () => {
    amount.disabled = !toggle.control.checked;
    set(key, amount.disabled ? undefined : Number(amount.value));
  };
  const toggle = checkbox(text, key in rules, update);
  toggle.className = "what";
  const amount = html("input", {
    type: "number", min: 1, step: "any", value: rules[key] ?? initial, disabled: !(key in rules),
    "aria-label": `${key} ${unit}`, input: update,
  });
  return field(key, html("div", {}, toggle, amount, html("span", { class: "unit" }, unit)));
}

function choices(title, key, options, initial, rules, set) {
  const boxes = options.map((option) =>
    checkbox(option, (rules[key] ?? initial).includes(option), (isOn) => {
      const chosen = [...(rules[key] ?? initial).filter((other) => other !== option), ...(isOn ? [option] : [])].sort();
      set(key, chosen.join() === initial.join() ? undefined : chosen);
    }),
  );
  return html("div", { role: "group", "aria-label": title }, html("span", { class: "what" }, title), boxes);
}

const setter = ({ rules }, drawing) => (key, value) => {
  if (value === undefined) delete rules[key];
  else rules[key] = value;
  drawing.changed();
};

// The fields stay while the line's directions do, so that typing is not interrupted.
function showDirections(drawing) {
  const [box, shape] = [document.querySelector(".directions"), drawing.selected];
  const reported = drawing.directions.get(shape) ?? [];
  if (!box || box.dataset.reported === reported.join()) return;
  box.dataset.reported = reported.join();
  const { rules } = shape;
  const fields = [...new Set([...reported, ...Object.keys(rules.names ?? {})])].map((direction) => {
    const rename = (name) => {
      const names = Object.entries({ ...rules.names, [direction]: name }).filter(([, given]) => given);
      setter(shape, drawing)("names", names.length ? Object.fromEntries(names) : undefined);
    };
    return textField(`Call crossing ${direction}`, rules.names?.[direction], rename, direction);
  });
  box.replaceChildren(...fields);
}

function form(shape, drawing, label) {
  const { rules } = shape;
  const set = setter(shape, drawing);
  const rename = (name) => {
    label.textContent = shape.name = name;
    drawing.changed();
  };
  const reschedule = (text) => {
    const entries = text.split(";").map((entry) => entry.trim()).filter(Boolean);
    set("schedule", entries.length ? entries : undefined);
  };
  const zoneRules = () => [
    ...ZONE_RULES.map((rule) => zoneRule(rule, rules, set)),
    field("schedule", textField("Schedule", rules.schedule?.join("; "), reschedule, "always, or 19:00-06:00; sat-sun")),
    choices("Never report", "exclude", ["fall", "fight", "inactivity"], [], rules, set),
  ];
  return html(
    "div",
    { class: "rules" },
    field("name", textField("Name", shape.name, rename)),
    choices("Applies to", "kinds", [...DEFAULT_KINDS, "animal", "other"], DEFAULT_KINDS, rules, set),
    shape.sort === "zones" ? zoneRules() : field("names", html("div", { class: "directions" })),
  );
}

function row(shape, drawing) {
  const isSelected = shape === drawing.selected;
  const label = html("span", {}, shape.name);
  const schedule = !isSelected && shape.rules?.schedule && html("span", { class: "faint" }, shape.rules.schedule.join("; "));
  // The next shape's button moves under the second half of a double click.
  const remove = ({ detail }) => detail < 2 && drawing.remove(shape);
  const pick = { class: "pick", "aria-expanded": String(isSelected), click: () => drawing.select(isSelected ? null : shape) };
  return html(
    "li",
    { "data-sort": shape.sort },
    html(
      "div",
      { class: "row" },
      html("button", pick, html("span", { class: "tag" }, TITLES[shape.sort]), label, schedule),
      html("button", { class: "remove", click: remove }, "Remove"),
    ),
    shape.sort === "privacy" && html("p", { class: "faint note" }, MASK_NOTE),
    isSelected && shape.rules && form(shape, drawing, label),
  );
}

// Under its field or, if the form is closed or has no such field, under the shape's name.
function showProblem({ shapes, problem }) {
  const list = byId("shapes");
  list.querySelector(".problem")?.remove();
  for (const input of list.querySelectorAll("[aria-invalid]")) input.removeAttribute("aria-invalid");
  const item = list.children[shapes.indexOf(problem?.shape)];
  if (!item) return;
  const place = [...item.querySelectorAll("[data-field]")].find(({ dataset }) => dataset.field === problem.field);
  place?.querySelector('input:not([type="checkbox"])')?.setAttribute("aria-invalid", "true");
  (place ?? item.firstChild).after(html("p", { class: "problem note", role: "alert" }, problem.message));
}

export function listShapes(drawing) {
  const showReview = () => {
    showDirections(drawing);
    showProblem(drawing);
  };
  drawing.addEventListener("select", () => {
    byId("shapes").replaceChildren(...drawing.shapes.map((shape) => row(shape, drawing)));
    byId("no-shapes").hidden = drawing.shapes.length > 0;
    showReview();
  });
  drawing.addEventListener("review", showReview);
  drawing.addEventListener("change", () => {
    document.querySelector("main").classList.toggle("has-changes", drawing.isEdited || Boolean(drawing.selected));
  });
}
