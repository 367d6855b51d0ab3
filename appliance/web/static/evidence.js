// An event's snapshot, with a box on its subject, and its clip.

import { fetchJson } from "./api.js";
import { clockOf, dayName } from "./days.js";
import { byId, html, svg } from "./dom.js";

// The file of a clip is replaced when its event ends, which breaks a playback in progress.
const MAX_RELOADS = 3;

const dialog = byId("evidence");
dialog.addEventListener("close", () => dialog.open || byId("evidence-media").replaceChildren());
dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());

export const eventPath = (event, rest) => `api/events/${encodeURIComponent(event.id)}/${rest}`;

export function snapshotOf(event, loading = "eager") {
  const { version, box } = event.snapshot;
  const [x, y, width, height] = box ?? [];
  const frame = { viewBox: "0 0 1 1", preserveAspectRatio: "none", "aria-hidden": "true" };
  return html(
    "span",
    { class: "snapshot" },
    html("img", { loading, src: eventPath(event, `snapshot?v=${version}`), alt: `Snapshot: ${event.title}` }),
    box && svg("svg", frame, svg("rect", { x, y, width, height })),
  );
}

export const showSnapshot = (event) => show(event, snapshotOf(event));

export async function showClip(event) {
  const src = eventPath(event, "clip");
  let reloads = 0;
  const playFrom = (seconds) => (video.src = `${src}?try=${reloads}#t=${seconds}`);
  const error = () => {
    if (reloads++ < MAX_RELOADS) playFrom(video.currentTime);
    else byId("evidence-problem").textContent = "This clip cannot be played here. Try to download it.";
  };
  const video = html("video", { controls: true, autoplay: true, playsinline: true, error });
  video.muted = true; // It is silent anyway, and browsers start only a muted video by themselves.
  show(event, video, src);
  const cue = await fetchJson(eventPath(event, "cue")).catch(() => ({ offset_s: 0 }));
  if (video.isConnected) playFrom(cue.offset_s);
}

function show(event, media, download) {
  const { title, camera, reason, local_start: start, phase } = event;
  byId("evidence-title").textContent = title;
  const note = download && phase === "start" && "still going on, so open it again for more";
  const facts = [camera, start && `${dayName(start.slice(0, 10))}, ${clockOf(start)}`, reason, note];
  byId("evidence-reason").textContent = facts.filter(Boolean).join(" · ");
  byId("evidence-problem").textContent = "";
  byId("evidence-download").hidden = !download;
  byId("evidence-download").href = download ?? "";
  byId("evidence-media").replaceChildren(media);
  dialog.showModal();
}
