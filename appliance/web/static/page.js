// The set-up page's entry point: builds its parts, and opens the camera named in the URL.

import { fetchJson, poll, signOut } from "./api.js";
import { byId, html } from "./dom.js";
import { Drawing } from "./drawing.js";
import { Editor } from "./editor.js";
import { EventList } from "./events.js";
import { LiveView } from "./live.js";
import { MarkList } from "./marks.js";
import { listShapes } from "./rules.js";
import { SaveBar } from "./save.js";
import { showYaml } from "./yaml.js";

const drawing = new Drawing();
const events = new EventList();
const marks = new MarkList();
const live = new LiveView(events, drawing);
const editor = new Editor(drawing);
const saveBar = new SaveBar(drawing, showDevice);
listShapes(drawing);
showYaml(drawing);

let device;
let opened; // The camera on the page.
let changes = 0; // How often `device` was replaced.

function tab({ name, online }) {
  const click = () => (location.hash = new URLSearchParams({ camera: name }));
  const state = online ? "live" : "down";
  const attributes = { click, class: "dot", "data-state": state, "aria-current": String(name === opened.name) };
  const spoken = { "aria-label": name, "aria-description": online ? "live" : "offline" };
  return html("button", { ...attributes, ...spoken }, name, !online && html("span", { class: "tag" }, "offline"));
}

function openCamera() {
  if (!device) return;
  const wanted = new URLSearchParams(location.hash.slice(1)).get("camera");
  const camera = device.cameras.find(({ name }) => name === wanted) ?? device.cameras[0];
  const earlier = opened;
  opened = camera;
  byId("cameras").replaceChildren(...device.cameras.map(tab));
  const offline = device.cameras.filter((other) => other !== camera && !other.online);
  byId("others").hidden = !offline.length;
  byId("others").textContent = `${offline.length} other ${offline.length > 1 ? "cameras" : "camera"} offline`;
  document.title = `${camera.name} · ${device.name}`;
  if (camera.name !== earlier?.name) {
    editor.cancel();
    live.open(camera.name);
    events.open(camera.name);
    marks.open(camera.name);
  }
  drawing.open(camera);
}

function showDevice(latest) {
  if (JSON.stringify(latest) === JSON.stringify(device)) return;
  changes++;
  saveBar.device = device = latest;
  byId("device").textContent = device.name;
  byId("sign-out").hidden = !device.has_password;
  openCamera();
}

// Polled, so that an open page follows a reload or a restart. An answer that a save has overtaken is dropped.
poll(3000, async () => {
  const before = changes;
  const latest = await fetchJson("api/device");
  if (before === changes) showDevice(latest);
});

addEventListener("hashchange", openCamera);
byId("sign-out").addEventListener("click", signOut);
