"""What the shipped models keep and remove, what the dials do, and what tiling costs."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from irsr.evaluation import probes
from irsr.evaluation.bursts import span
from irsr.evaluation.degradation import CAMERA
from irsr.evaluation.scoring import bicubic, evaluate, score_frame
from irsr.evaluation.sources import read_measurements
from irsr.models.weights import load_network
from irsr.runtime import Upscaler
from irsr.runtime.arrays import Frame, average_pool
from irsr.runtime.backends.onnx import OnnxBackend
from irsr.runtime.bundle import ONNX_ENTRY
from irsr.runtime.io.images import find_images

_DIALS = [(1, 1), (0, 1), (2, 1), (1, 0), (1, 2), (0, 0)]


def fidelity(folder: Path) -> Iterator[tuple[str, str]]:
    """Yield each check of what the shipped models keep and remove, with its result."""
    paths = find_images(folder, recursive=True)
    frames = [next(read_measurements(path)).astype(np.float32) for path in paths]
    enhance = Upscaler(backend="onnx")
    yield from _on_simple_scenes(enhance)
    yield from _on_real_frames(enhance, frames)
    yield from _tiling(frames)


def dials(folder: Path) -> Iterator[tuple[float, ...]]:
    """Yield the edge slope, the noise left and the gain at several settings of the dials."""
    for sharpen, denoise in _DIALS:
        upscaler = Upscaler(backend="onnx", sharpen=sharpen, denoise=denoise)
        gain = evaluate(upscaler.planes, upscaler.contract, folder).overall.gain_db
        yield sharpen, denoise, probes.edge_steepness(upscaler), probes.noise_left(upscaler), gain


def _on_simple_scenes(enhance: Upscaler) -> Iterator[tuple[str, str]]:
    shares = {
        "Column stripes left on a flat frame": probes.stripes_left(enhance, 0),
        "Row stripes left": probes.stripes_left(enhance, 1),
        "Kept of a one-pixel pole of 10 noise deviations": probes.line_kept(enhance, 0, 1),
        "Kept of such a horizon": probes.line_kept(enhance, 1, 1000),
        "Kept of a point of 6 deviations, blurred by 0.6 pixels": probes.point_kept(
            enhance, 6, 0.6
        ),
        "Kept of a one-pixel hot spot of 100 deviations": probes.point_kept(enhance, 100, 0),
    }
    yield from ((name, f"{share:.0%}") for name, share in shares.items())
    spot = np.full((96, 96), 20, np.float32)
    spot[41:43, 41:43] = 120
    for name, result in (("`enhance`", enhance(spot)), ("bicubic", bicubic(spot, 2))):
        yield f"A sharp 120-degree spot on 20, {name}", f"{result.min():.1f} to {result.max():.1f}"


def _on_real_frames(enhance: Upscaler, frames: list[Frame]) -> Iterator[tuple[str, str]]:
    faithful, rows = Upscaler("faithful", "onnx"), []
    for frame in frames:
        scene = 7000 + 300 * (frame - frame.min()) / np.ptp(frame)
        hot, result = scene.copy(), enhance(scene)
        hot[100, 100] = 60_000
        moved = np.abs(enhance(hot) - result)
        moved[100:302, 100:302] = 0
        in_deviations = 200 * (frame - frame.mean()) / span(frame)  # for noise of 0.5%
        dead = probes.moved_by_a_dead_pixel(enhance, in_deviations, -5000)
        shift = abs(result.mean(dtype=float) - scene.mean(dtype=float)) / span(scene)
        blocks = np.abs(average_pool(faithful(scene).astype(float), 2) - scene).max()
        rows.append((dead, moved.max() / scene.std(), shift, blocks))
    dead, far, shift, blocks = np.max(rows, axis=0)
    yield "Most output pixels that a dead pixel moves by over 5 deviations", f"{dead:.0f}"
    yield "Largest change over 50 pixels from a 60,000-count pixel", f"{far:.2%} of the deviation"
    yield "Largest shift of a frame's mean", f"{shift:.3%} of its span"
    yield "Largest error of a block's mean, `faithful`", f"{blocks:.4f} counts"


def _tiling(frames: list[Frame]) -> Iterator[tuple[str, str]]:
    whole = [frame for frame in frames if frame.shape == (512, 640)]
    unit = [(frame - frame.mean()) / frame.std() for frame in whole * 16]
    mosaics = [np.block([unit[row : row + 4] for row in range(i, i + 16, 4)]) for i in (0, 16)]
    network = load_network("eirsr-t-opt")
    one_size = Upscaler(backend=lambda bundle: OnnxBackend(bundle.entries[ONNX_ENTRY]))
    for width, height in ((80, 60), (333, 251), (1280, 1024)):
        crops = [mosaic[: 2 * height, : 2 * width] for mosaic in mosaics]
        pairs = [
            [score_frame(each.planes, each.contract, crop, CAMERA) for each in (one_size, network)]
            for crop in crops
        ]
        worst = max(abs(tiled.gain_db - own.gain_db) for tiled, own in pairs if tiled and own)
        label = f"{width}x{height} through the 640x512 graph, against its own size"
        yield label, f"{worst:.3f} dB"
