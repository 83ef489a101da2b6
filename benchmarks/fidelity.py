"""Whether the shipped model keeps temperatures, and what tiling costs it."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from irsr.evaluation.scoring import bicubic, score_frame
from irsr.evaluation.sources import read_measurements
from irsr.models.weights import load_network
from irsr.runtime import Upscaler
from irsr.runtime.arrays import average_pool
from irsr.runtime.backends.onnx import OnnxBackend
from irsr.runtime.bundle import ONNX_ENTRY
from irsr.runtime.images import find_images


def fidelity(folder: Path) -> Iterator[tuple[str, str]]:
    upscaler = Upscaler(backend="onnx")
    frames = [next(read_measurements(path)) for path in find_images(folder, recursive=True)]

    blocks, far = 0.0, 0.0
    for frame in frames:
        scene = 7000 + 300 * (frame.astype(np.float32) - frame.min()) / np.ptp(frame)
        hot, result = scene.copy(), upscaler(scene)
        hot[100, 100] = 60_000
        moved = np.abs(upscaler(hot) - result)
        moved[100:302, 100:302] = 0
        far = max(far, moved.max() / scene.std())
        blocks = max(blocks, np.abs(average_pool(result.astype(np.float64), 2) - scene).max())
    yield "Largest error of a block's mean, float32 scenes of 7,000 to 7,300", f"{blocks:.4f}"
    yield (
        "Largest change over 50 pixels from a 60,000-count pixel in them",
        f"{far:.2%} of their deviation",
    )

    step = np.full((96, 96), 20, np.float32)
    step[:, 41:] = 120
    for name, result in (("irsr", upscaler(step)), ("bicubic", bicubic(step, 2))):
        yield f"A 20/120 degree step, {name}", f"{result.min():.1f} to {result.max():.1f}"

    whole = [frame.astype(np.float32) for frame in frames if frame.shape == (512, 640)]
    unit = [(frame - frame.mean()) / frame.std() for frame in whole * 16]
    mosaics = [np.block([unit[row : row + 4] for row in range(i, i + 16, 4)]) for i in (0, 16)]
    network = load_network("eirsr-t-opt")
    one_size = Upscaler(backend=lambda bundle: OnnxBackend(bundle.entries[ONNX_ENTRY]))
    for width, height in ((80, 60), (333, 251), (1280, 1024)):
        crops = [mosaic[: 2 * height, : 2 * width] for mosaic in mosaics]
        pairs = [
            [score_frame(each.planes, each.contract, crop) for each in (one_size, network)]
            for crop in crops
        ]
        worst = max(abs(tiled.gain_db - own.gain_db) for tiled, own in pairs if tiled and own)
        yield (
            f"{width}x{height} through the 640x512 graph, against its own size",
            f"{worst:.3f} dB",
        )
