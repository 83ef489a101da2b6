// The stream's settings. They live in irsr, so every viewer sees the same ones.

import { link, pause, requestJson, setToken, whenVisible } from "./link.js";
import { gradient } from "./palettes.js";
import { onChange, state, update } from "./state.js";
import { BLANK, SYMBOLS, element, notify, show } from "./text.js";

const POLL_MS = 700;
const DISPLAY = ["palette", "mapping", "range"], CLEAN_UP = ["sharpen", "denoise", "history"];
let waiting = null, isSending = false, changesSent = 0;

export async function followSettings() {
  for (;; await pause(POLL_MS)) {
    await whenVisible();
    const earlierChanges = isSending ? NaN : changesSent;
    // Naming a frozen frame tells irsr to keep it.
    const server = await requestJson("state", state.frozen ? { frame: state.frame.id } : {}).catch(() => null);
    // An answer that crossed with a change may be from before it.
    update(server && changesSent === earlierChanges ? { server } : {});
  }
}

/** Send a change. Those that come meanwhile, as from a slider, are merged and sent after it. */
async function change(settings) {
  waiting = { ...waiting, ...settings };
  if ("mapping" in settings) waiting.range = settings.range;
  if (isSending) return;
  isSending = true;
  while (waiting) {
    const sent = waiting;
    waiting = null;
    changesSent++;
    await requestJson("settings", {}, sent).then(server => update({ server }), notify);
  }
  isSending = false;
  update();
}

export function nextPalette() {
  const names = Object.keys(state.server?.colours ?? {});
  if (names.length) change({ palette: names[(names.indexOf(state.server.settings.palette) + 1) % names.length] });
}

/** A locked range starts as that of the frame on show. */
function sceneRange() {
  if (!state.frame) return undefined;
  const { coldest, hottest } = state.frame.camera, low = Math.floor(coldest.value);
  return [low, Math.max(Math.ceil(hottest.value), low + 1)];
}

function onChoice(id, choose) {
  element(id).addEventListener("click", ({ target }) => target.matches("button") && choose(target.value));
}
onChoice("palette", palette => change({ palette }));
onChoice("mapping", mapping => change({ mapping, range: mapping === "locked" ? sceneRange() : undefined }));

element("range").addEventListener("change", () => {
  const range = [element("low").valueAsNumber, element("high").valueAsNumber];
  if (range.every(Number.isFinite)) change({ range });
});
element("range").addEventListener("focusout", () => update());

for (const name of CLEAN_UP) {
  element(name).addEventListener("input", ({ target }) => change({ [name]: target.valueAsNumber }));
}

element("unlock").addEventListener("submit", event => {
  event.preventDefault();
  setToken(element("token").value);
  element("token").value = "";
  change({});  // which irsr refuses if the token is wrong
});

function showChoice(id, chosen) {
  for (const button of element(id).children) button.setAttribute("aria-pressed", button.value === chosen);
}

function addPalettes() {
  for (const name of Object.keys(state.server.colours)) {
    const textContent = name[0].toUpperCase() + name.slice(1).replace("-", " ");
    const button = Object.assign(document.createElement("button"), { value: name, textContent });
    button.style.setProperty("--colours", gradient(name));
    element("palette").append(button);
  }
}

function showRange({ settings: { mapping, range }, units }) {
  element("range").hidden = !range;
  show("range-unit", mapping === "locked" ? SYMBOLS[units] : "%");
  if (!range || isSending || element("range").matches(":focus-within")) return;
  const decimals = mapping === "locked" && units === "counts" ? 0 : 2;
  [element("low").value, element("high").value] = range.map(end => end === null ? "" : Number(end.toFixed(decimals)));
}

function showDial(name, value) {
  if (!isSending && value !== null) element(name).value = value;
  const frames = value === 1 ? "off" : `${value} frames`;
  show(`${name}-value`, value === null ? BLANK : name === "history" ? frames : value.toFixed(2));
}

onChange(() => {
  const { server } = state;
  element("unlock").hidden = !link.refusal && (server?.may_change ?? true);
  if (!server) return;
  if (!element("palette").children.length) addPalettes();
  showChoice("palette", server.settings.palette);
  showChoice("mapping", server.settings.mapping);
  showRange(server);
  for (const name of CLEAN_UP) showDial(name, server.settings[name]);

  const whileFrozen = CLEAN_UP.map(name => [name, "These apply to new frames: resume to change them."]);
  const locks = { ...Object.fromEntries(state.frozen ? whileFrozen : []), ...server.locks };
  for (const [note, names] of [["display-note", DISPLAY], ["clean-up-note", CLEAN_UP]]) {
    for (const name of names) element(name).disabled = name in locks || !server.may_change;
    show(note, [...new Set(names.map(name => locks[name]).filter(Boolean))].join(" "));
  }
});
