// Colouring. Pictures come as grey levels, which are smaller and have no colour for JPEG to blur.

import { state } from "./state.js";

const coloursOf = name => Uint8Array.from(atob(state.server.colours[name]), c => c.charCodeAt(0));

/** Return a palette as a CSS gradient, from cold to hot. */
export function gradient(name) {
  const colours = coloursOf(name), stops = [];
  for (let level = 0; level < 256; level += 5) {
    stops.push(`rgb(${colours.subarray(3 * level, 3 * level + 3)})`);
  }
  return `linear-gradient(to right, ${stops})`;
}

const easels = [0, 1].map(() => ({
  context: document.createElement("canvas").getContext("2d", { willReadFrequently: true }),
}));

/** Return one half of a frame in the stream's palette. The next call may paint over it. */
export function coloured(frame, half) {
  const name = state.server.settings.palette, levels = frame.halves[half], easel = easels[half];
  if (name === "white-hot") return levels;
  if (easel.levels !== levels || easel.name !== name) paint(easel.context, levels, coloursOf(name));
  Object.assign(easel, { levels, name });
  return easel.context.canvas;
}

function paint(context, levels, colours) {
  const { width, height } = levels, opaque = new Uint8Array(4 * 256).fill(255);
  for (let level = 0; level < 256; level++) {
    opaque.set(colours.subarray(3 * level, 3 * level + 3), 4 * level);
  }
  if (context.canvas.width !== width || context.canvas.height !== height) {
    Object.assign(context.canvas, { width, height });
  }
  context.drawImage(levels, 0, 0);
  const image = context.getImageData(0, 0, width, height);
  const pixels = new Uint32Array(image.data.buffer), table = new Uint32Array(opaque.buffer);
  for (let index = 0; index < pixels.length; index++) pixels[index] = table[pixels[index] & 255];
  context.putImageData(image, 0, 0);
}
