// The spot, the hottest and coldest points, and the colour bar.

import { thisFrame } from "./frames.js";
import { requestJson } from "./link.js";
import { gradient } from "./palettes.js";
import { isMeasurable, onChange, spot, state, update } from "./state.js";
import { SYMBOLS, element, notify, show, valueText } from "./text.js";

let asked = "", isAsking = false, barPalette;

/** Ask for the spot's values whenever it or the frame has changed, one request at a time. */
async function readSpot() {
  const point = spot(), query = point && isMeasurable() ? { ...thisFrame(), ...point } : null;
  if (isAsking || JSON.stringify(query) === asked) return;
  [asked, isAsking] = [JSON.stringify(query), true];
  let reading = null;
  try {
    if (query) reading = { ...point, ...await requestJson("spot", query) };
  } catch (error) {
    if (state.frozen) notify(error);
  }
  isAsking = false;
  update({ reading });
}

function showColourBar(ticks) {
  const palette = state.server?.settings.palette;
  if (palette !== barPalette) element("bar").style.background = gradient(barPalette = palette);
  show("bar-unit", SYMBOLS[state.frame?.units] ?? "");
  element("ticks").replaceChildren(...ticks.map(value =>
    Object.assign(document.createElement("span"), { textContent: valueText(value).split(" ")[0] })));
}

onChange(() => {
  readSpot();
  const frame = isMeasurable() ? state.frame : null;
  const reading = frame && spot() && state.reading;
  show("spot-place", reading ? `${reading.x}, ${reading.y}` : "");
  for (const whose of ["camera", "irsr"]) {
    show(`spot-${whose}`, valueText(reading?.[whose], 2));
    for (const name of ["hottest", "coldest"]) {
      show(`${name}-${whose}`, valueText(frame?.[whose][name].value, 2));
    }
  }
  showColourBar(frame?.ticks ?? []);
});
