// Where the picture lies on the stage. Both halves share one zoom and one centre.

import { spot, state, update } from "./state.js";
import { element } from "./text.js";

const GAP = 6, LARGEST_PIXEL = 48;  // CSS pixels

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/**
 * Return `scale`, the CSS pixels to one of the frame's, and the two `panes`, bicubic's first. Each is
 * the part of the stage that shows the frame, with the place of the frame's corner as its `origin`.
 */
export function layout() {
  const { frame, zoom, mode } = state, stage = element("stage").getBoundingClientRect();
  const fitOf = ({ width, height }) => Math.min(width / frame.width, height / frame.height);
  const beside = { width: (stage.width - GAP) / 2, height: stage.height, across: 1, down: 0 };
  const above = { width: stage.width, height: (stage.height - GAP) / 2, across: 0, down: 1 };
  const whole = { width: stage.width, height: stage.height, across: 0, down: 0 };
  const room = mode === "wipe" ? whole : fitOf(beside) >= fitOf(above) ? beside : above;
  const fit = fitOf(room), scale = fit * zoom;
  const width = Math.min(room.width, frame.width * scale);
  const height = Math.min(room.height, frame.height * scale);
  const centre = {
    x: clamp(state.centre.x, width / scale / 2, frame.width - width / scale / 2),
    y: clamp(state.centre.y, height / scale / 2, frame.height - height / scale / 2),
  };
  const panes = [-0.5, 0.5].map(side => {
    const x = (stage.width - width) / 2 + side * room.across * (width + GAP);
    const y = (stage.height - height) / 2 + side * room.down * (height + GAP);
    const origin = { x: x + width / 2 - centre.x * scale, y: y + height / 2 - centre.y * scale };
    return { x, y, width, height, origin };
  });
  return { fit, scale, centre, panes };
}

function paneAt(place, panes) {
  return panes.find(({ x, y, width, height }) =>
    place.x >= x && place.x < x + width && place.y >= y && place.y < y + height);
}

/** Return the frame's pixel at a place on the stage, or null beside the picture. */
export function pixelAt(place) {
  const { scale, panes } = layout(), pane = paneAt(place, panes);
  if (!pane) return null;
  return inFrame((place.x - pane.origin.x) / scale, (place.y - pane.origin.y) / scale);
}

function inFrame(x, y) {
  const { width, height } = state.frame;
  return { x: clamp(Math.floor(x), 0, width - 1), y: clamp(Math.floor(y), 0, height - 1) };
}

/** Zoom about a place on the stage. With none, zoom in on the pinned spot or the middle. */
export function zoomBy(factor, place = null) {
  if (!state.frame) return;
  const { fit, scale, centre, panes } = layout(), pane = place && paneAt(place, panes);
  const zoom = clamp(state.zoom * factor, 1, Math.max(1, LARGEST_PIXEL / fit));
  if (!pane) return update({ zoom, centre: (factor > 1 && state.pinned) || centre });
  const shift = 1 / scale - 1 / (fit * zoom);
  const x = centre.x + (place.x - pane.x - pane.width / 2) * shift;
  const y = centre.y + (place.y - pane.y - pane.height / 2) * shift;
  update({ zoom, centre: { x, y } });
}

/** Drag the picture by so many CSS pixels. */
export function panBy(x, y) {
  const { scale, centre } = layout();
  update({ centre: { x: centre.x - x / scale, y: centre.y - y / scale } });
}

/** Move the pinned spot a step, which is one pixel once those can be seen, and keep it in view. */
export function stepSpot(across, down) {
  const { scale, centre, panes: [pane] } = layout(), step = Math.max(1, Math.round(4 / scale));
  const from = spot(), middle = inFrame(Math.round(centre.x), Math.round(centre.y));
  const pinned = from ? inFrame(from.x + across * step, from.y + down * step) : middle;
  const reach = { x: pane.width / scale / 2 - 1, y: pane.height / scale / 2 - 1 };
  const x = clamp(centre.x, pinned.x - reach.x, pinned.x + reach.x);
  const y = clamp(centre.y, pinned.y - reach.y, pinned.y + reach.y);
  update({ pinned, hover: null, centre: { x, y } });
}

export function moveWipe(share) {
  update({ wipe: clamp(share, 0, 1) });
}
