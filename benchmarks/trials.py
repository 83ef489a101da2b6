"""Short training runs whose weights are scored and thrown away."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

from irsr.evaluation.scoring import Score, score_frame
from irsr.evaluation.sources import read_measurements
from irsr.models.network import Network
from irsr.models.weights import Weights
from irsr.runtime.io.images import find_images
from irsr.training.loop import train
from irsr.training.recipe import Recipe


def trained(model: str, training: Path, recipe: Recipe, **choices: Any) -> Network:
    """Train a model in a scratch folder, and return the network."""
    with tempfile.TemporaryDirectory() as run:
        return Weights.load(train(model, training, Path(run), recipe, **choices)).network()


def score_middles(network: Network, frames: Path, side: int) -> Score:
    """Score the middle `side` input pixels of each frame. Whole ones would take many minutes."""
    half, scores = side * network.contract.scale // 2, []
    for path in find_images(frames, recursive=True):
        frame = next(read_measurements(path))
        top, left = (max(0, length // 2 - half) for length in frame.shape)
        middle = frame[top : top + 2 * half, left : left + 2 * half]
        scores.append(score_frame(network.planes, network.contract, middle))
    return Score.combine(list(filter(None, scores)))
