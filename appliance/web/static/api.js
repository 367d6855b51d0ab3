// Talks to the device, and only while the page can be seen.

const PATIENCE_MS = 15000;
const RETRY_MS = 2000;

export async function ask(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  let response;
  try {
    response = await fetch(path, {
      signal: AbortSignal.timeout(PATIENCE_MS),
      ...(body && { ...post, body: JSON.stringify(body) }),
    });
  } catch {
    throw new Error("The device does not answer.");
  }
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export const cameraPath = (camera, rest) => `api/cameras/${encodeURIComponent(camera)}/${rest}`;

const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));

// One request at a time, so a slow link or board lowers the rate and builds no queue.
export async function poll(everyMs, step, onError = () => {}) {
  for (;;) {
    while (document.hidden) {
      await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
    }
    try {
      await Promise.all([step(), sleep(everyMs)]);
    } catch (error) {
      onError(error);
      await sleep(RETRY_MS);
    }
  }
}
