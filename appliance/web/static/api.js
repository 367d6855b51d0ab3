// Requests to the device's API. Polling pauses while the page is hidden.

const TIMEOUT_MS = 15000;
const RETRY_MS = 2000;

export async function fetchJson(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  let response;
  try {
    response = await fetch(path, {
      signal: AbortSignal.timeout(TIMEOUT_MS),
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

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// One request at a time, so a slow link or board lowers the rate and builds no queue.
export async function poll(intervalMs, step, onError = () => {}) {
  for (;;) {
    while (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
    }
    try {
      await Promise.all([step(), sleep(intervalMs)]);
    } catch (error) {
      onError(error);
      await sleep(RETRY_MS);
    }
  }
}
