"use strict";

const LANE_PX = { motion: 34, anomaly: 56, event: 12, title: 22, axis: 26 };
const TICKS_S = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
const ALARM_SCORE = 1;
const DRAG_PX = 6;
// A longer wait for the next frame is a gap, and is left blank.
const HOLD_S = 10;
const MIN_SPAN_S = 1;
// Shown before and after an event that is chosen in the summary.
const CONTEXT_S = 15;
// What a key does to the part that is shown: its span's factor, and its move in spans.
const KEYS = {
  "+": [0.5, 0], "=": [0.5, 0], ArrowUp: [0.5, 0],
  "-": [2, 0], ArrowDown: [2, 0],
  ArrowLeft: [1, -0.25], ArrowRight: [1, 0.25],
  Home: [Infinity, 0], Escape: [Infinity, 0],
};

const chips = [...document.querySelectorAll(".labels .chip")];
const chosenLabels = new Set();
const labelOf = ({ dataset }) => `${dataset.type} ${dataset.label}`;
const isChosen = (element) => !chosenLabels.size || chosenLabels.has(labelOf(element));

function offset(seconds) {
  const [hour, minute, second] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const two = (number) => String(number).padStart(2, "0");
  return hour ? `${hour}:${two(minute)}:${two(second)}` : `${minute}:${two(second)}`;
}

// Shows the first page of some items, and more of them at the press of its parent's button.
class Pager {
  constructor(parent, noun, pageSize, show) {
    Object.assign(this, { noun, pageSize: Number(pageSize), show });
    this.bar = parent.querySelector(":scope > .more");
    this.bar.firstChild.onclick = () => this.list(this.items, this.limit + 4 * this.pageSize);
  }

  list(items, limit = this.pageSize) {
    Object.assign(this, { items, limit });
    this.show(items.slice(0, limit));
    this.bar.hidden = items.length <= limit;
    this.bar.firstChild.textContent = `Show more ${this.noun} (${items.length - limit} left)`;
  }
}

function showOnly(all, wanted) {
  const shown = new Set(wanted);
  for (const element of all) element.classList.toggle("later", !shown.has(element));
}

class FileView {
  constructor(section) {
    this.find = (selector) => section.querySelector(selector);
    this.find("script").after(document.querySelector("#timeline").content.cloneNode(true));
    this.canvas = this.find("canvas");
    this.series = JSON.parse(this.find("script").textContent);
    this.tags = [...section.querySelectorAll(".tag")];
    this.events = [...section.querySelectorAll(".events li")];
    this.pager = new Pager(section, "events", this.find(".events").dataset.page, (page) => showOnly(this.events, page));
    this.zoomByKeys(section.querySelectorAll(".zoom button"));
    this.zoomByPointer();
    this.show(0, Infinity);
    new ResizeObserver(() => this.paint()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: light)").addEventListener("change", () => this.paint());
  }

  zoomByKeys(buttons) {
    const press = (key) => {
      const [factor, move] = KEYS[key];
      const spanS = this.to - this.from;
      const middle = this.from + (0.5 + move) * spanS;
      const reach = Math.min(Math.max(factor * spanS, MIN_SPAN_S), this.series.duration_s) / 2;
      this.show(middle - reach, middle + reach);
    };
    for (const button of buttons) button.onclick = () => press(button.dataset.key);
    this.canvas.onkeydown = (event) => {
      if (!(event.key in KEYS) || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      press(event.key);
    };
  }

  zoomByPointer() {
    const { canvas } = this;
    let pressedX = null;
    canvas.onpointerdown = ({ offsetX, pointerId }) => {
      pressedX = offsetX;
      canvas.setPointerCapture(pointerId);
    };
    canvas.onpointermove = ({ offsetX }) => pressedX !== null && this.paint([pressedX, offsetX]);
    canvas.onpointercancel = () => {
      pressedX = null;
      this.paint();
    };
    canvas.onpointerup = ({ offsetX }) => {
      if (pressedX === null) return;
      const reach = canvas.clientWidth / 8;
      const edges = Math.abs(offsetX - pressedX) > DRAG_PX ? [pressedX, offsetX] : [offsetX - reach, offsetX + reach];
      const times = edges.map((x) => this.from + (x / canvas.clientWidth) * (this.to - this.from));
      pressedX = null;
      this.show(Math.max(0, Math.min(...times)), Math.min(this.series.duration_s, Math.max(...times)));
    };
  }

  // The span is kept, and moved to lie within the video.
  show(from, to) {
    const { duration_s: durationS } = this.series;
    const isWhole = Math.max(to - from, MIN_SPAN_S) > durationS - 1e-6;
    const spanS = isWhole ? durationS : Math.max(to - from, MIN_SPAN_S);
    this.from = Math.max(0, Math.min(from, durationS - spanS));
    this.to = this.from + spanS;
    this.find(".range").textContent = isWhole ? "To zoom, drag across the timeline or press +" : `${offset(this.from)} to ${offset(this.to)}`;
    const isInView = ({ dataset }) => isWhole || (Number(dataset.start) <= this.to && Number(dataset.end) >= this.from);
    this.chosen = this.events.filter((event) => isChosen(event) && isInView(event));
    this.lanes = this.tags.filter(isChosen);
    const { motion, anomaly, title, event, axis } = LANE_PX;
    this.canvas.style.height = `${motion + anomaly + 2 * title + this.lanes.length * (title + event) + axis}px`;
    this.pager.list(this.chosen);
    this.paint();
  }

  // One value for each column of pixels. A bin with no frame takes after the one before it.
  columns(values, width, combine) {
    const binAt = (x) => (this.from + (x / width) * (this.to - this.from)) / this.series.bin_s;
    return Array.from({ length: width }, (_, x) => {
      let first = Math.floor(binAt(x));
      const earliest = Math.max(0, first - Math.ceil(HOLD_S / this.series.bin_s));
      while (first > earliest && this.series.motion[first] === null) first--;
      const known = values.slice(first, Math.max(first + 1, Math.ceil(binAt(x + 1)))).filter((value) => value !== null);
      return known.length ? combine(known) : null;
    });
  }

  paint(selection) {
    const { canvas, series } = this;
    const { clientWidth: width, clientHeight: height } = canvas;
    if (!width) return;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    const ink = (name, from = style) => (pen.fillStyle = from.getPropertyValue(name));
    const xOf = (seconds) => ((seconds - this.from) / (this.to - this.from)) * width;
    pen.font = `12px ${style.fontFamily}`;

    let bottom = 0;
    const lane = (title, lanePx) => {
      ink("--faint");
      pen.fillText(title, 0, bottom + LANE_PX.title - 6);
      bottom += LANE_PX.title + lanePx;
      ink("--raised");
      pen.fillRect(0, bottom - lanePx, width, lanePx);
    };
    const bar = (x, barPx) => pen.fillRect(x, bottom - barPx, 1, barPx);

    lane("Motion", LANE_PX.motion);
    ink("--faint");
    this.columns(series.motion, width, (shares) => shares.reduce((a, b) => a + b) / shares.length).forEach(
      (share, x) => share && bar(x, Math.max(2, (share / 100) * LANE_PX.motion)),
    );

    const scores = this.columns(series.anomaly, width, (known) => Math.max(...known));
    const isScored = scores.some((score) => score !== null);
    lane(isScored ? "Anomaly score, with the alarm level" : "Anomaly score: none, as the scene is not learnt", LANE_PX.anomaly);
    const scale = LANE_PX.anomaly / Math.min(4 * ALARM_SCORE, Math.max(1.3 * ALARM_SCORE, ...scores));
    ink("--odd");
    scores.forEach((score, x) => score && bar(x, Math.min(LANE_PX.anomaly, score * scale)));
    ink("--bad");
    for (let x = 0; isScored && x < width; x += 8) pen.fillRect(x, Math.round(bottom - ALARM_SCORE * scale), 4, 1);

    for (const tag of this.lanes) {
      const { label } = tag.dataset;
      lane(label[0].toUpperCase() + label.slice(1), LANE_PX.event);
      ink("--tint", getComputedStyle(tag));
      for (const { dataset } of this.chosen.filter((one) => labelOf(one) === labelOf(tag))) {
        const left = Math.min(xOf(Number(dataset.start)), width - 2);
        pen.fillRect(left, bottom - LANE_PX.event, Math.max(2, xOf(Number(dataset.end)) - left), LANE_PX.event);
      }
    }

    const wantedS = ((this.to - this.from) / width) * 80;
    const stepS = TICKS_S.find((step) => step >= wantedS) ?? Math.ceil(wantedS / 86400) * 86400;
    ink("--faint");
    for (let tick = Math.ceil(this.from / stepS) * stepS; xOf(tick) < width - 50; tick += stepS) {
      pen.fillRect(xOf(tick), bottom, 1, 16);
      pen.fillText(offset(tick), xOf(tick) + 4, bottom + 16);
    }
    if (selection) {
      ink("--accent");
      pen.globalAlpha = 0.25;
      pen.fillRect(selection[0], 0, selection[1] - selection[0], bottom);
    }
  }
}

// A file's timeline is made when it is first opened, since a day may be a thousand files.
const views = new Map();
function viewOf(file) {
  if (!views.has(file)) views.set(file, new FileView(file));
  return views.get(file);
}

const summary = document.querySelector("#summary");
const fileList = document.querySelector("#files");
const search = document.querySelector("#search");
const files = [...fileList.querySelectorAll(".file")];
const nameOf = (file) => file.querySelector("h3").textContent;

function goTo(event) {
  const file = event.closest(".file");
  file.classList.remove("later");
  file.open = true;
  const view = viewOf(file);
  view.show(Number(event.dataset.start) - CONTEXT_S, Number(event.dataset.end) + CONTEXT_S);
  // Before the focus, which a link's own jump would take away.
  location.hash = file.id;
  file.scrollIntoView();
  view.canvas.focus({ preventScroll: true });
}

// A copy of an event's card, which leads to its place on the timeline.
function summaryCard(event) {
  const [card, link, file] = [event.cloneNode(true), document.createElement("a"), event.closest(".file")];
  card.classList.remove("later");
  Object.assign(link, { href: `#${file.id}`, textContent: nameOf(file) });
  link.onclick = (click) => {
    click.preventDefault();
    goTo(event);
  };
  card.querySelector("h4").after(link);
  return card;
}

const cards = summary.querySelector(".events");
const summaryPager = new Pager(summary, "events", cards.dataset.page, (page) => cards.replaceChildren(...page.map(summaryCard)));
const filePager = new Pager(fileList, "files", fileList.dataset.page, (page) => showOnly(files, page));
// In the order of the chips, so that falls come first.
const eventsByLabel = new Map(chips.map((chip) => [labelOf(chip), []]));
for (const event of fileList.querySelectorAll(".events li")) eventsByLabel.get(labelOf(event)).push(event);

function listFiles() {
  const wanted = search.value.trim().toLowerCase();
  const hasChosen = (file) => !chosenLabels.size || [...file.querySelectorAll(".tag")].some(isChosen);
  const listed = files.filter((file) => hasChosen(file) && nameOf(file).toLowerCase().includes(wanted));
  filePager.list(files.length === 1 ? files : listed);
  fileList.querySelector("h2").textContent = `${listed.length < files.length ? `${listed.length} of ` : ""}${files.length} files`;
}

function filter() {
  const listed = chips.filter((chip) => (chosenLabels.size ? isChosen(chip) : "alarm" in chip.dataset));
  summaryPager.list(listed.flatMap((chip) => eventsByLabel.get(labelOf(chip))));
  listFiles();
  for (const view of views.values()) view.show(view.from, view.to);
}

for (const chip of chips) {
  chip.onclick = () => {
    const label = labelOf(chip);
    if (!chosenLabels.delete(label)) chosenLabels.add(label);
    chip.ariaPressed = String(chosenLabels.has(label));
    filter();
  };
}
search.oninput = listFiles;
filter();
for (const file of files) {
  file.ontoggle = () => file.open && viewOf(file).paint();
  if (file.open) viewOf(file);
}
