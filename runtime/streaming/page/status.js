// Whether the picture is live, the stream's figures, and what is running.

import { ageOf, rates } from "./frames.js";
import { link } from "./link.js";
import { onChange, state } from "./state.js";
import { BLANK, element, show } from "./text.js";

const LONGEST_QUIET_MS = 1800;
const isLinked = () => performance.now() - link.heardAt < LONGEST_QUIET_MS && !link.refusal;
const figure = (value, decimals, unit) => Number.isFinite(value) ? value.toFixed(decimals) + unit : BLANK;

function ageText(frame) {
  const seconds = Math.max(0, Math.floor(ageOf(frame) / 1000));
  if (seconds < 120) return `${seconds} s`;
  return seconds < 7200 ? `${Math.floor(seconds / 60)} min` : `${Math.floor(seconds / 3600)} h`;
}

function showLiveness() {
  const { frame, frozen } = state, isStale = state.stale && !frozen;
  const kind = frozen ? "frozen" : isStale ? "stale" : "live";
  const word = { frozen: "Frozen", stale: "Not live", live: "Live" }[kind];
  element("status").dataset.kind = kind;
  show("status", word);

  element("picture").classList.toggle("stale", isStale);
  element("stale").hidden = !isStale;
  element("frozen").hidden = !frozen;
  show("stale-title", frame ? `Not live: ${ageText(frame)} old` : "No picture yet");
  const reason = isLinked() ? "Waiting for a new frame." : "irsr does not answer. Reconnecting…";
  show("stale-reason", link.refusal || reason);
  if (frozen) show("frozen", `Frozen: ${ageText(frame)} old`);
}

function showFigures() {
  const isLive = !state.stale && !state.frozen;
  const { page, stream, latency_ms, dropped } = isLive ? { ...rates(), ...state.frame.stats } : {};
  show("page-fps", figure(page, 1, " fps"));
  show("stream-fps", figure(stream, 1, " fps"));
  show("latency", figure(latency_ms, 0, " ms"));
  show("dropped", figure(dropped, 0, ""));

  const npu = state.server?.npu, isKnown = npu && isLinked();
  for (const part of document.querySelectorAll(".npu")) part.hidden = !npu;
  const load = npu?.load_percent?.map(core => `${core}%`).join(" · ") ?? "needs root";
  show("npu-load", isKnown ? load : BLANK);
  show("npu-temperature", isKnown ? figure(npu.celsius, 1, " °C") : BLANK);
}

onChange(() => {
  showLiveness();
  if (!state.server) return;
  const { source, size, scale, model, precision, backend } = state.server.description;
  const facts = { source, size, enlargement: `at ${scale}`, model, backend, precision: `in ${precision}` };
  for (const [id, text] of Object.entries(facts)) show(id, text);
  show("summary", `${backend} · ${source}`);
  if (state.stale || state.frozen) showFigures();
});

// On a timer, since time passes with no news, and figures that changed every frame could not be read.
setInterval(() => {
  showLiveness();
  showFigures();
}, 400);
