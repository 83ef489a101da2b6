// Drawing the two halves, with their labels and markers.

import { coloured } from "./palettes.js";
import { isMeasurable, onChange, spot, state, update } from "./state.js";
import { element, show, valueText } from "./text.js";
import { clamp, layout } from "./view.js";

const canvas = element("picture"), context = canvas.getContext("2d");
const [WHITE, BLUE, RED] = ["--text", "--cold", "--bad"].map(name => getComputedStyle(canvas).getPropertyValue(name));
const LABEL_HEIGHT = 20, MARGIN = 8;
// Paths around a point. They leave the point itself to be seen.
const RING = "m-9 0a9 9 0 0 0 18 0a9 9 0 0 0 -18 0", CROSS = "m-11 0h7m8 0h7m-11 -11v7m0 8v7";

function draw() {
  const { width, height } = element("stage").getBoundingClientRect();
  const size = { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) };
  if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = "600 12px system-ui, sans-serif";
  context.textBaseline = "middle";

  const { scale, panes: [left, right] } = layout(), isWipe = state.mode === "wipe";
  const split = Math.round(left.x + state.wipe * left.width);
  drawHalf(0, isWipe ? { ...left, width: split - left.x } : left, scale);
  drawHalf(1, isWipe ? { ...right, x: split, width: right.x + right.width - split } : right, scale);
  if (isMeasurable()) {
    if (!isWipe) drawMarkers("camera", left, scale);
    drawMarkers("irsr", right, scale);
  }

  Object.assign(element("wipe").style, { left: `${split}px`, top: `${left.y}px`, height: `${left.height}px` });
  element("wipe").setAttribute("aria-valuenow", Math.round(100 * state.wipe));
  show("zoom-fit", state.zoom > 1 ? `${state.zoom.toFixed(1)}×` : "Fit");
  show("quality", state.frame.lossless ? "Lossless" : "JPEG");
}

function drawHalf(half, pane, scale) {
  const { frame, zoom, mode } = state, { x, y } = pane.origin;
  context.save();
  context.beginPath();
  context.rect(pane.x, pane.y, pane.width, pane.height);
  context.clip();
  context.imageSmoothingEnabled = zoom === 1 || scale < 2;
  context.imageSmoothingQuality = scale * devicePixelRatio < 1 ? "medium" : "low";
  context.drawImage(coloured(frame, half), x, y, frame.width * scale, frame.height * scale);
  drawLabel(["Bicubic", "irsr"][half], WHITE, half && mode === "wipe" ? Infinity : 0, 0, pane);
  context.restore();
}

/** Draw text on a dark plate, as near to (x, y) as fits in the pane. */
function drawLabel(text, ink, x, y, pane) {
  const width = context.measureText(text).width + 12;
  x = clamp(x, pane.x + MARGIN, pane.x + pane.width - width - MARGIN);
  y = clamp(y, pane.y + MARGIN, pane.y + pane.height - LABEL_HEIGHT - MARGIN);
  context.fillStyle = "#0b0d10e0";
  context.fillRect(x, y, width, LABEL_HEIGHT);
  context.fillStyle = ink;
  context.fillText(text, x + 6, y + LABEL_HEIGHT / 2 + 1);
}

/** `whose` is "camera" or "irsr". */
function drawMarkers(whose, pane, scale) {
  const mark = (point, path, ink, value) => {
    const x = pane.origin.x + point.x * scale, y = pane.origin.y + point.y * scale;
    if (x !== clamp(x, pane.x, pane.x + pane.width) || y !== clamp(y, pane.y, pane.y + pane.height)) return;
    const shape = new Path2D(`M${x} ${y}${path}`);
    for (const [strokeStyle, lineWidth] of [["#000b", 3.5], [ink, 1.5]]) {
      Object.assign(context, { strokeStyle, lineWidth, lineJoin: "round", lineCap: "round" });
      context.stroke(shape);
    }
    if (value === undefined) return;
    const text = valueText(value), isNearEdge = x > pane.x + pane.width - 90;
    const top = Math.max(y - 28, pane.y + 2 * MARGIN + LABEL_HEIGHT);  // below the half's name
    drawLabel(text, ink, isNearEdge ? x - 24 - context.measureText(text).width : x + 12, top, pane);
  };
  const { hottest, coldest } = state.frame[whose], point = spot();
  if (state.markers) {
    mark(coldest, RING, BLUE, coldest.value);
    mark(hottest, RING, RED, hottest.value);
  }
  if (point) mark({ x: point.x + 0.5, y: point.y + 0.5 }, CROSS, WHITE, state.reading?.[whose]);
}

onChange(() => {
  const isReady = Boolean(state.frame && state.server);
  element("stage").dataset.mode = state.mode;
  element("wipe").hidden = !isReady || state.mode !== "wipe";
  if (isReady) draw();
});
new ResizeObserver(() => update()).observe(element("stage"));
