// Saving irsr's result for the frame on show.

import { ageOf, discard, fetchFrame, thisFrame } from "./frames.js";
import { request } from "./link.js";
import { coloured } from "./palettes.js";
import { state } from "./state.js";
import { notify } from "./text.js";

/** The name holds the local time at which irsr got the frame. */
function download(file, frame, ending) {
  const taken = new Date(Date.now() - ageOf(frame));
  const local = new Date(taken - 60_000 * taken.getTimezoneOffset()).toISOString();
  const name = `irsr-${local.slice(0, 19).replace(/[-:]/g, "").replace("T", "-")}${ending}`;
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const saving = save => () => state.frame && state.server && save(state.frame).catch(notify);

export const savePicture = saving(async shown => {
  const frame = shown.lossless ? shown : await fetchFrame("still", thisFrame());
  const { width, height } = frame;
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  canvas.getContext("2d").drawImage(coloured(frame, 1), 0, 0);
  if (frame !== shown) discard(frame);
  download(await new Promise(done => canvas.toBlob(done)), frame, ".png");
});

export const saveValues = saving(async shown => {
  download((await request("tiff", thisFrame())).body, shown, `-${shown.units}.tiff`);
});
