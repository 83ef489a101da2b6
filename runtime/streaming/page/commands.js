// The buttons around the picture, and the keys.

import { toggleFreeze } from "./frames.js";
import { nextPalette } from "./settings.js";
import { savePicture, saveValues } from "./snapshots.js";
import { onChange, state, update } from "./state.js";
import { element, show } from "./text.js";
import { moveWipe, panBy, stepSpot, zoomBy } from "./view.js";

const ZOOM_STEP = 1.5, PAN_STEP = 60, WIPE_STEP = 0.05;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const BUTTONS = {
  "show-sides": () => update({ mode: "sides" }),
  "show-wipe": () => update({ mode: "wipe" }),
  "zoom-out": () => zoomBy(1 / ZOOM_STEP),
  "zoom-fit": () => zoomBy(0),
  "zoom-in": () => zoomBy(ZOOM_STEP),
  "freeze": toggleFreeze,
  "markers": () => update({ markers: !state.markers }),
  "save-picture": savePicture,
  "save-values": saveValues,
};

const KEYS = {
  "f": toggleFreeze,
  " ": toggleFreeze,
  "w": () => update({ mode: state.mode === "wipe" ? "sides" : "wipe" }),
  "[": () => moveWipe(state.wipe - WIPE_STEP),
  "]": () => moveWipe(state.wipe + WIPE_STEP),
  "-": BUTTONS["zoom-out"],
  "0": BUTTONS["zoom-fit"],
  "+": BUTTONS["zoom-in"],
  "=": BUTTONS["zoom-in"],
  "escape": () => update({ pinned: null, hover: null }),
  "m": BUTTONS.markers,
  "p": nextPalette,
  "s": savePicture,
  "t": saveValues,
  "?": () => { element("keys").open = !element("keys").open; },
};

for (const [id, command] of Object.entries(BUTTONS)) element(id).addEventListener("click", command);

function commandFor({ key, shiftKey, target }) {
  // A field, a slider and a button keep the keys that are their own.
  if (target.matches("input:not([type=range])")) return null;
  if (key === " " && target.matches("button, summary")) return null;
  if (!(key in ARROWS)) return KEYS[key.toLowerCase()];
  if (target.matches("input") || !state.frame) return null;
  const [across, down] = ARROWS[key];
  if (target === element("wipe")) return () => moveWipe(state.wipe + (across - down) * WIPE_STEP);
  return shiftKey ? () => panBy(-across * PAN_STEP, -down * PAN_STEP) : () => stepSpot(across, down);
}

addEventListener("keydown", event => {
  // Many keyboards need AltGr for a bracket, and Windows reports that as Control and Alt.
  const isTheBrowsers = event.metaKey || event.ctrlKey !== event.altKey;
  const command = !isTheBrowsers && commandFor(event);
  if (!command) return;
  event.preventDefault();
  command();
});

onChange(() => {
  const isHeld = state.frozen || state.freezing;
  const pressed = {
    "show-sides": state.mode === "sides",
    "show-wipe": state.mode === "wipe",
    "freeze": isHeld,
    "markers": state.markers,
  };
  for (const [id, isOn] of Object.entries(pressed)) element(id).setAttribute("aria-pressed", isOn);
  show("freeze", isHeld ? "Resume" : "Freeze");
  for (const id of ["freeze", "save-picture", "save-values"]) element(id).disabled = !state.frame;
});
