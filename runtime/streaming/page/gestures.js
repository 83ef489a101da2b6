// The mouse and fingers on the picture.

import { state, update } from "./state.js";
import { element } from "./text.js";
import { layout, moveWipe, panBy, pixelAt, zoomBy } from "./view.js";

const canvas = element("picture"), wipe = element("wipe");
const LONGEST_TAP = 6;  // CSS pixels
const pressed = new Map();  // each pointer's place
let travelled = 0;

function placeOf(event) {
  const { left, top } = canvas.getBoundingClientRect();
  return { x: event.clientX - left, y: event.clientY - top };
}

const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);

function on(name, handler) {
  canvas.addEventListener(name, event => state.frame && handler(event, placeOf(event)), { passive: false });
}

on("pointerdown", (event, place) => {
  if (event.button) return;
  canvas.setPointerCapture(event.pointerId);
  pressed.set(event.pointerId, place);
  travelled = pressed.size > 1 ? Infinity : 0;
});

on("pointermove", (event, place) => {
  const earlier = pressed.get(event.pointerId);
  if (earlier) {
    pressed.set(event.pointerId, place);
    travelled += distance(earlier, place);
    const other = [...pressed.values()].find(each => each !== place);
    if (other) pinch(earlier, place, other);
    else if (state.zoom > 1) panBy(place.x - earlier.x, place.y - earlier.y);
    else update({ pinned: pixelAt(place) });
  }
  if (event.pointerType === "mouse") update({ hover: pixelAt(place) });
});

function pinch(earlier, place, other) {
  const middle = { x: (place.x + other.x) / 2, y: (place.y + other.y) / 2 };
  panBy((place.x - earlier.x) / 2, (place.y - earlier.y) / 2);
  zoomBy(Math.max(1, distance(place, other)) / Math.max(1, distance(earlier, other)), middle);
}

on("pointerup", (event, place) => {
  if (pressed.delete(event.pointerId) && travelled < LONGEST_TAP) update({ pinned: pixelAt(place) });
});
on("pointercancel", event => pressed.delete(event.pointerId));
on("pointerleave", () => update({ hover: null }));
on("dblclick", (_, place) => zoomBy(state.zoom > 1 ? 0 : 4, place));

function turnWheel(event, place) {
  event.preventDefault();
  // A touchpad's pinch comes as small steps with the control key, and some wheels count lines.
  const pixels = event.deltaY * (event.deltaMode ? 33 : event.ctrlKey ? 5 : 1);
  zoomBy(Math.exp(-pixels / 400), place);
}
on("wheel", turnWheel);
wipe.addEventListener("wheel", event => turnWheel(event, placeOf(event)), { passive: false });

wipe.addEventListener("pointerdown", event => wipe.setPointerCapture(event.pointerId));
wipe.addEventListener("pointermove", event => {
  const [pane] = layout().panes;
  if (wipe.hasPointerCapture(event.pointerId)) moveWipe((placeOf(event).x - pane.x) / pane.width);
});

// Otherwise Chromium starts an unseen fling after a quick drag, and the next tap only stops that.
for (const each of [canvas, wipe]) {
  each.addEventListener("touchmove", event => event.cancelable && event.preventDefault(), { passive: false });
}
