// Requests to irsr. None waits for long on a link that has gone silent.

const LONGEST_SILENCE_MS = 3000;

/** `heardAt` is when irsr last answered, and `refusal` why it will not let this page watch. */
export const link = { heardAt: -Infinity, refusal: "" };
let token = "";

export const pause = ms => new Promise(resume => setTimeout(resume, ms));

/** So that a hidden tab asks for nothing. */
export const whenVisible = () => new Promise(requestAnimationFrame);

/** Take the token from text that is one, or from the whole link that irsr printed. */
export function setToken(text) {
  token = text.trim().split("token=").pop();
  try {
    sessionStorage.token = token;
  } catch { /* A browser may forbid storage. The token then lasts until the page is reloaded. */ }
}

function takeTokenFromAddress() {
  if (!location.hash.startsWith("#token=")) return;
  setToken(location.hash);
  history.replaceState(null, "", location.pathname);  // so that a copied address does not hold it
}

try {
  token = sessionStorage.token ?? "";
} catch { /* as in setToken */ }
takeTokenFromAddress();
addEventListener("hashchange", takeTokenFromAddress);

/** Get /api/NAME, or post `change` to it. Throws an Error whose message is for the viewer. */
export async function request(name, query = {}, change = undefined) {
  const stop = new AbortController();
  let timer;
  const keepWaiting = () => {
    clearTimeout(timer);
    timer = setTimeout(() => stop.abort(), LONGEST_SILENCE_MS);
  };
  let response;
  const parts = [];
  try {
    keepWaiting();
    response = await fetch(`api/${name}?${new URLSearchParams(query)}`, {
      method: change ? "POST" : "GET",
      body: JSON.stringify(change),
      headers: { "Irsr-Token": encodeURIComponent(token) || "none" },
      cache: "no-store",
      signal: stop.signal,
    });
    // Part by part, since a large picture on a slow link is not silence.
    const reader = response.body?.getReader();
    for (let part; reader && !(part = await reader.read()).done; keepWaiting()) parts.push(part.value);
  } catch {
    throw new Error("irsr does not answer.");
  } finally {
    clearTimeout(timer);
  }
  const body = new Blob(parts, { type: response.headers.get("Content-Type") });
  const refusal = response.ok ? "" : await body.text();
  link.heardAt = performance.now();
  if (name === "state") link.refusal = refusal;
  if (!response.ok) throw new Error(refusal);
  return { body, headers: response.headers };
}

export async function requestJson(...details) {
  return JSON.parse(await (await request(...details)).body.text());
}
