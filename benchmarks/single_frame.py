"""eirsr-t-opt at each scale, against a peer with the same training, and on noisy frames."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from irsr.benchmarks.trials import trained
from irsr.evaluation.bursts import span
from irsr.evaluation.clean_up import guided_filter
from irsr.evaluation.degradation import degrade, with_sensor_noise
from irsr.evaluation.metrics import psnr
from irsr.evaluation.scoring import evaluate
from irsr.evaluation.sources import read_measurements
from irsr.export import build
from irsr.models.weights import load_network
from irsr.runtime.images import find_images
from irsr.training.recipe import Recipe

# Deviations of the noise and of the stripes, as fractions of a frame's span.
_SENSORS = [(0.005, 0.005), (0.01, 0.01), (0.03, 0.02)]
_FILTERS = [(strength, radius) for strength in (1, 2, 3, 4) for radius in (1, 2, 3)]


def scales(frames: Path) -> Iterator[tuple[str, str, float, float, float]]:
    for scale in (3, 4):
        for model in ("eirsr-t-opt", "ecbsr-m4c16"):
            network = load_network(model, scale)
            score = evaluate(network.planes, network.contract, frames).overall
            milliseconds = build(model, scale=scale).manifest.estimate["npu_ms"]
            yield model, f"x{scale}", milliseconds, score.gain_db, score.worst_gain_db


def trained_alike(training: Path, frames: Path) -> Iterator[tuple[str, float, float]]:
    """From scratch, on the very same patches. Only the learning rate is each model's own."""
    for model in ("eirsr-t-opt", "abpn"):
        network = trained(model, training, Recipe.for_model(model, steps=6000, patch=32))
        score = evaluate(network.planes, network.contract, frames).overall
        yield model, score.gain_db, score.worst_gain_db


def enhance(frames: Path) -> Iterator[tuple[float, ...]]:
    """Mean PSNR against the clean frame. The filter gets the best of twelve settings."""
    default, cleaning = (load_network("eirsr-t-opt", weights=w) for w in ("default", "enhance"))
    pairs = [degrade(next(read_measurements(p)), 2) for p in find_images(frames, recursive=True)]
    for noise, stripes in _SENSORS:
        rng, scores = np.random.default_rng(0), []
        for low, truth in pairs:
            noisy = with_sensor_noise(low, noise * span(truth), stripes * span(truth), rng)
            plain, cleaned = default.planes(noisy)[0], cleaning.planes(noisy)[0]
            filtered = (guided_filter(plain, k * noise * span(truth), r) for k, r in _FILTERS)
            images = (plain, cleaned, *filtered)
            scores.append([psnr(each[16:-16, 16:-16], truth[16:-16, 16:-16]) for each in images])
        plain_db, cleaned_db, *filtered_db = np.mean(scores, axis=0)
        yield noise, stripes, plain_db, max(filtered_db), cleaned_db
