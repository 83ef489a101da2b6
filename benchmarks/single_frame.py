"""eirsr-t-opt at each scale, without its gate, and beside the simpler things that one could do."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from irsr.benchmarks.trials import trained
from irsr.evaluation.degradation import CAMERA, POOL, through_camera
from irsr.evaluation.metrics import psnr
from irsr.evaluation.scoring import bicubic, camera_seed, evaluate
from irsr.evaluation.sources import read_measurements
from irsr.export import build
from irsr.models.weights import load_network
from irsr.runtime import Upscaler
from irsr.runtime.arrays import Frame
from irsr.runtime.io.images import find_images
from irsr.training.recipe import Recipe

# In output pixels: the smoothing's deviation, the mask's deviation, and how much of it is added.
_UNSHARP_SETTINGS = list(product((0.3, 0.7, 1.0, 1.3), (1.5, 2.5), (0.5, 1, 2, 3)))
_TRIALS: dict[str, dict[str, bool]] = {
    "eirsr-t-opt": {},
    "Without the attention": {"attention": False},
    "Without the gate or the attention": {"gate": False},
}


def scales(frames: Path) -> Iterator[tuple[str | float | None, ...]]:
    """Yield each model's estimated time, and its mean and worst gain under each degradation."""
    for scale in (2, 3, 4):
        for name in ("enhance", "faithful"):
            upscaler = Upscaler(name, "onnx", scale=scale)
            score = partial(evaluate, upscaler.planes, upscaler.contract, frames)
            gains = [
                (s.gain_db, s.worst_gain_db) for s in (score(d).overall for d in (CAMERA, POOL))
            ]
            yield name, f"x{scale}", upscaler.bundle.manifest.estimate.npu_ms, *sum(gains, ())
        if scale > 2:
            peer = load_network("ecbsr-m4c16", scale)
            pooled = evaluate(peer.planes, peer.contract, frames, POOL).overall
            milliseconds = build("ecbsr-m4c16", scale=scale).manifest.estimate.npu_ms
            gain, worst = pooled.gain_db, pooled.worst_gain_db
            yield "ecbsr-m4c16", f"x{scale}", milliseconds, None, None, gain, worst


def trained_alike(training: Path, frames: Path) -> Iterator[tuple[str, float, float]]:
    """Train and score it with and without its gate and attention, on the same patches."""
    recipe = Recipe.for_model("eirsr-t-opt", steps=3000, batch=8, patch=64, bfloat16=True)
    for name, settings in _TRIALS.items():
        network = trained("eirsr-t-opt", training, recipe, settings=settings)
        score = partial(evaluate, network.planes, network.contract, frames)
        yield name, score(CAMERA).overall.gain_db, score(POOL).overall.gain_db


def unsharp_mask(frames: Path) -> tuple[float, float]:
    """Return the mean and worst gain of smoothing and an unsharp mask, at its best setting."""
    gains, inner = [], np.s_[16:-16, 16:-16]
    for path in find_images(frames, recursive=True):
        rng = np.random.default_rng(camera_seed(path))
        low, truth = through_camera(next(read_measurements(path)), 2, rng)
        plain = bicubic(low, 2)
        images = [plain, *(_unsharp(plain, *setting) for setting in _UNSHARP_SETTINGS)]
        baseline, *scores = (psnr(image[inner], truth[inner]) for image in images)
        gains.append(np.subtract(scores, baseline))
    best = np.array(gains)[:, np.mean(gains, axis=0).argmax()]
    return float(best.mean()), float(best.min())


def _unsharp(image: Frame, smoothing: float, radius: float, amount: float) -> Frame:
    smooth: Frame = cv2.GaussianBlur(image, (0, 0), smoothing)
    return smooth + amount * (smooth - cv2.GaussianBlur(smooth, (0, 0), radius))
