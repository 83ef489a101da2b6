// All that the page knows. Each part changes it with `update`, and redraws itself in `onChange`.

export const state = {
  server: null,  // irsr's newest answer about the stream and its settings
  frame: null,  // the one on show
  stale: true,  // whether it is too old to pass as live
  freezing: false,  // while the lossless picture is on its way
  frozen: false,
  mode: Math.min(innerWidth, innerHeight) < 480 ? "wipe" : "sides",
  wipe: 0.5,
  zoom: 1,  // times the size that fits
  centre: { x: 0, y: 0 },  // in the upscaled frame's pixels, like every point here
  hover: null,
  pinned: null,
  reading: null,  // the values at a point
  markers: true,
};

const listeners = [];
let isDue = false;

export function onChange(listener) {
  listeners.push(listener);
}

export function update(changes = {}) {
  Object.assign(state, changes);
  if (isDue) return;
  isDue = true;
  requestAnimationFrame(() => {
    isDue = false;
    listeners.forEach(listener => listener());
  });
}

/** The point that is measured: under the mouse, or else the one that was clicked or tapped. */
export const spot = () => state.hover ?? state.pinned;

/** Whether what was measured in the picture may be shown. A frozen one does not claim to be live. */
export const isMeasurable = () => Boolean(state.frame) && (state.frozen || !state.stale);
