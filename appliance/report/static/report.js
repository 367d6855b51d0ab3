"use strict";

const LANE_PX = { motion: 34, anomaly: 56, event: 12, title: 22, axis: 26 };
const TICKS_S = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10800, 21600, 43200, 86400];
const ALARM_SCORE = 1;
const DRAG_PX = 6;
// A longer wait for the next frame is a gap, and is left blank.
const HOLD_S = 10;

function offset(seconds) {
  const [hour, minute, second] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const two = (number) => String(number).padStart(2, "0");
  return hour ? `${hour}:${two(minute)}:${two(second)}` : `${minute}:${two(second)}`;
}

class FileView {
  constructor(section) {
    this.find = (selector) => section.querySelector(selector);
    this.canvas = this.find("canvas");
    this.series = JSON.parse(this.find("script").textContent);
    this.chips = [...section.querySelectorAll(".chip")];
    this.pageSize = Number(this.find(".events").dataset.page);
    this.events = [...section.querySelectorAll(".events li")].map((item) => {
      const { type, start, end } = item.dataset;
      return { item, type, start: Number(start), end: Number(end) };
    });
    const { motion, anomaly, title, event, axis } = LANE_PX;
    this.canvas.style.height = `${motion + anomaly + 2 * title + this.chips.length * (title + event) + axis}px`;
    for (const chip of this.chips) {
      chip.onclick = () => {
        chip.ariaPressed = String(chip.ariaPressed !== "true");
        this.show(this.from, this.to);
      };
    }
    this.find(".whole").onclick = () => this.show(0, this.series.duration_s);
    this.find(".more button").onclick = () => this.list(this.limit + 4 * this.pageSize);
    this.zoomByPointer();
    this.show(0, this.series.duration_s);
    new ResizeObserver(() => this.paint()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: light)").addEventListener("change", () => this.paint());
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
      const from = Math.max(0, Math.min(...times));
      this.show(from, Math.max(from + 1, Math.min(this.series.duration_s, Math.max(...times))));
    };
  }

  show(from, to) {
    Object.assign(this, { from, to });
    const isWhole = from === 0 && to === this.series.duration_s;
    this.find(".whole").hidden = isWhole;
    this.find(".range").textContent = isWhole ? "Drag across the timeline to zoom" : `${offset(from)} to ${offset(to)}`;
    const types = this.chips.filter((chip) => chip.ariaPressed === "true").map((chip) => chip.dataset.type);
    this.chosen = this.events.filter(({ type, start, end }) => types.includes(type) && start <= to && end >= from);
    this.list(this.pageSize);
    this.paint();
  }

  list(limit) {
    this.limit = limit;
    const listed = new Set(this.chosen.slice(0, limit));
    for (const event of this.events) event.item.classList.toggle("later", !listed.has(event));
    this.find(".more").hidden = this.chosen.length <= limit;
    this.find(".more button").textContent = `Show more (${this.chosen.length - limit} left)`;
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

    for (const chip of this.chips) {
      const { type } = chip.dataset;
      lane(type[0].toUpperCase() + type.slice(1).replace("_", " "), LANE_PX.event);
      ink("--tint", getComputedStyle(chip));
      for (const event of this.chosen.filter((one) => one.type === type)) {
        const left = Math.min(xOf(event.start), width - 2);
        pen.fillRect(left, bottom - LANE_PX.event, Math.max(2, xOf(event.end) - left), LANE_PX.event);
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

// Drawn as they come into view, since a day may be a thousand files.
const arrivals = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    arrivals.unobserve(target);
    new FileView(target);
  }
}, { rootMargin: "800px" });
document.querySelectorAll(".file").forEach((section) => arrivals.observe(section));
