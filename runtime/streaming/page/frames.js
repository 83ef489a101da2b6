// Getting frames, one at a time, and knowing how old the one on show is.

import { pause, request, whenVisible } from "./link.js";
import { onChange, state, update } from "./state.js";
import { notify } from "./text.js";

const OLDEST_LIVE_MS = 2000, RATE_WINDOW_MS = 2000, RETRY_MS = 500;
let recent = [];  // the times and numbers of the frames that give the rates

/** By two clocks, since one stops while the computer sleeps and the other can be set back. */
export function ageOf(frame) {
  return Math.max(performance.now() - frame.born.steady, Date.now() - frame.born.wall);
}

/** The frames a second that this page gets and that the stream makes, once they can be told. */
export function rates() {
  const [first, last] = [recent[0], recent.at(-1)];
  if (recent.length < 2) return {};
  return {
    page: (recent.length - 1) / (last.shownAt - first.shownAt) * 1000,
    stream: (last.number - first.number) / (last.received - first.received),
  };
}

/** Names the frame on show, in a request about it. */
export const thisFrame = () => ({ frame: state.frame.id, frozen: state.frozen });

export async function fetchFrame(name, query) {
  const [steady, wall] = [performance.now(), Date.now()];
  const { body, headers } = await request(name, query);
  if (!body.size) return null;
  const facts = JSON.parse(headers.get("Irsr-Frame"));
  const both = await createImageBitmap(body, { colorSpaceConversion: "none" });
  const [width, height] = [both.width, both.height / 2];
  const halves = await Promise.all([0, height].map(top => createImageBitmap(both, 0, top, width, height)));
  both.close();
  const offset = 1000 * facts.received_after_request;
  return {
    ...facts,
    halves,  // the levels of bicubic, then of irsr
    width,
    height,
    lossless: body.type === "image/png",
    born: { steady: steady + offset, wall: wall + offset },
  };
}

export const discard = frame => frame?.halves.forEach(half => half.close());
const isStale = frame => !frame || ageOf(frame) > OLDEST_LIVE_MS;

function present(frame) {
  const earlier = state.frame;
  if (earlier?.width !== frame.width || earlier?.height !== frame.height) {
    update({ zoom: 1, hover: null, pinned: null });
  }
  update({ frame, stale: isStale(frame) });
  discard(earlier);
}

function count(frame) {
  const shownAt = performance.now(), number = frame.stats.frames;
  if (state.stale || number < recent.at(-1)?.number) recent = [];
  if (number !== recent.at(-1)?.number) recent.push({ shownAt, number, received: frame.received });
  while (recent.length > 2 && shownAt - recent[0].shownAt > RATE_WINDOW_MS) recent.shift();
}

let freezes = 0;

/** Show the frame again losslessly, and have irsr keep it. Only the newest such request counts. */
async function hold(query) {
  const turn = ++freezes;
  try {
    const frame = await fetchFrame("still", query);
    if (turn !== freezes) return discard(frame);
    present(frame);
    update({ frozen: true });
  } catch (error) {
    notify(error);
  } finally {
    if (turn === freezes) update({ freezing: false });
  }
}

export function toggleFreeze() {
  if (state.frozen || state.freezing) {
    freezes++;
    recent = [];
    update({ frozen: false, freezing: false });
  } else if (state.frame) {
    update({ freezing: true });
    hold(thisFrame());
  }
}

let mapping;
onChange(() => {
  const settings = state.server?.settings, wanted = `${settings?.mapping} ${settings?.range}`;
  if (state.frozen && wanted !== mapping) hold(thisFrame());
  mapping = wanted;
});

setInterval(() => {
  if (isStale(state.frame) !== state.stale) update({ stale: !state.stale });
}, 100);

export async function followFrames() {
  const isHeld = () => state.frozen || state.freezing;
  for (;;) {
    while (isHeld()) await pause(50);
    const lossless = state.zoom > 1;
    const willDo = state.frame && (state.frame.lossless || !lossless);
    try {
      // The last frame is drawn while this one is on its way, and before this one takes its place.
      const query = { frame: willDo ? state.frame.id : "", lossless };
      const [frame] = await Promise.all([fetchFrame("next", query), whenVisible()]);
      if (isHeld()) discard(frame);
      else if (frame) {
        count(frame);
        present(frame);
      }
    } catch {
      await Promise.all([pause(RETRY_MS), whenVisible()]);
    }
  }
}
