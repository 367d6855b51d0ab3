// Requests to the device's API. Polling pauses while the page is hidden.

const SESSION_LIFETIME_S = 7 * 24 * 3600;
const TIMEOUT_MS = 15000;
export const RETRY_MS = 2000;

export async function fetchJson(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  let response;
  try {
    response = await fetch(path, {
      signal: AbortSignal.timeout(TIMEOUT_MS),
      ...(body && { ...post, body: JSON.stringify(body) }),
    });
  } catch {
    throw Object.assign(new Error("The device does not answer."), { isUnreachable: true });
  }
  if (response.status === 401) showSignIn();
  if (!response.ok) throw await errorOf(response);
  return response.json();
}

export let isLeavingToSignIn = false;

function showSignIn() {
  if (isLeavingToSignIn) return;
  isLeavingToSignIn = true;
  location.reload();
}

// A fault in a shape comes with its `place`. 502 and 504 are a proxy's answers for the device.
async function errorOf(response) {
  const { status, headers } = response;
  if ([502, 504].includes(status)) return Object.assign(new Error("The device does not answer."), { isUnreachable: true });
  const isJson = headers.get("Content-Type")?.includes("json");
  const { message, place } = isJson ? await response.json() : { message: await response.text() };
  return Object.assign(new Error(message), { place, status });
}

// The cookie ends the session at this browser's next request, so this works while the device is away.
export function signOut() {
  document.cookie = `appliance_signed_out_${location.port}=1; max-age=${SESSION_LIFETIME_S}; path=/; samesite=lax`;
  sessionStorage.clear();
  document.body.classList.add("signed-out");
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  fetchJson("logout", {}).catch(() => {});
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
