// The set-up page's entry point: builds its parts, and opens the camera named in the URL.

import { fetchJson, poll } from "./api.js";
import { byId, html } from "./dom.js";
import { Drawing } from "./drawing.js";
import { Editor } from "./editor.js";
import { EventList } from "./events.js";
import { LiveView } from "./live.js";
import { MarkList } from "./marks.js";
import { listShapes } from "./rules.js";
import { showYaml } from "./yaml.js";

const drawing = new Drawing();
const events = new EventList();
const marks = new MarkList();
const live = new LiveView(events, drawing);
const editor = new Editor(drawing);
listShapes(drawing);
showYaml(drawing);

let device;

function openCamera() {
  const wanted = new URLSearchParams(location.hash.slice(1)).get("camera");
  const camera = device.cameras.find(({ name }) => name === wanted) ?? device.cameras[0];
  byId("cameras").replaceChildren(
    ...device.cameras.map(({ name }) => {
      const click = () => (location.hash = new URLSearchParams({ camera: name }));
      return html("button", { click, "aria-current": String(name === camera.name) }, name);
    }),
  );
  document.title = `${camera.name} · ${device.name}`;
  editor.cancel();
  drawing.open(camera);
  live.open(camera.name);
  events.open(camera.name);
  marks.open(camera.name);
}

// Polled, so that an open page follows a restart with new settings.
poll(3000, async () => {
  const latest = await fetchJson("api/device");
  if (JSON.stringify(latest) === JSON.stringify(device)) return;
  device = latest;
  byId("device").textContent = device.name;
  byId("sign-out").hidden = !device.has_password;
  openCamera();
});

addEventListener("hashchange", openCamera);
byId("sign-out").addEventListener("click", () => fetchJson("logout", {}).then(() => location.reload()));
