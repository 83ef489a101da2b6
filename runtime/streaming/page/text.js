// Putting words and figures on the page. They are only ever text, never markup.

import { state } from "./state.js";

export const BLANK = "–";
export const SYMBOLS = { celsius: "°C", fahrenheit: "°F", kelvin: "K", counts: "counts" };
const NOTICE_MS = 5000;
let noticeTimer;

export const element = id => document.getElementById(id);

export function show(id, text) {
  // Only if it differs, so that a selection survives and a screen reader does not repeat itself.
  if (element(id).textContent !== text) element(id).textContent = text;
}

/** Write a value of the frame on show. */
export function valueText(value, decimals = 1) {
  if (!Number.isFinite(value)) return BLANK;
  const { units } = state.frame;
  return units === "counts" ? value.toFixed(0) : `${value.toFixed(decimals)} ${SYMBOLS[units]}`;
}

/** Say for a few seconds why something could not be done. */
export function notify(error) {
  show("notice", error.message);
  element("notice").hidden = false;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => { element("notice").hidden = true; }, NOTICE_MS);
}
