"""Training batches: random patches of real and generated frames, pooled and prepared."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from irsr.evaluation.scenes import clutter
from irsr.evaluation.sources import find_sources, read_measurements
from irsr.runtime.arrays import Frame, average_pool, less_level
from irsr.runtime.contract import Contract
from irsr.runtime.errors import FrameError, IrsrError
from irsr.runtime.stages import host_stages
from irsr.runtime.stages.protocol import Example
from irsr.training.recipe import Recipe

_ZOOM_CHANCE, _ZOOM_RANGE = 0.5, (1.2, 2.4)
_IDEAL_FRACTION = 0.25  # of the generated patches
_GENERATED_SCENES = 2000  # of each kind
_ATTEMPTS = 1000


class Patches:
    """A batch depends only on the recipe, the frames and its step, so a resumed run is the same."""

    def __init__(self, folder: Path, contract: Contract, recipe: Recipe) -> None:
        if recipe.patch % contract.grid:
            raise IrsrError(f"this model needs a patch size that is a multiple of {contract.grid}")
        self._recipe, self._scale, self._stages = recipe, contract.scale, host_stages(contract)
        self._side = recipe.patch * contract.scale
        sources = find_sources(folder)
        if unknown := set(recipe.shares) - set(sources):
            raise IrsrError(f"{folder} has no source {min(unknown)!r}, only {', '.join(sources)}")
        shares = {name: recipe.shares.get(name, 1.0) for name in sources}
        self._frames = {name: self._load(name, sources[name]) for name in sources if shares[name]}
        if not self._frames:
            raise IrsrError("every source has a share of 0")
        self._chances = np.array([shares[name] for name in self._frames]) / sum(shares.values())
        self._scene = functools.cache(self._generate)

    def summary(self) -> dict[str, dict[str, int]]:
        """Enough about the frames to tell whether a run is being resumed on the same ones."""
        return {
            name: {"frames": len(frames), "crc32": _checksum(frames)}
            for name, frames in self._frames.items()
        }

    def batch(self, step: int) -> Example:
        rng = np.random.default_rng([self._recipe.seed, step])
        examples = [self._example(rng) for _ in range(self._recipe.batch)]
        return Example(*map(np.concatenate, zip(*examples)))

    def _load(self, name: str, paths: list[Path]) -> list[Frame]:
        progress = tqdm(paths, f"reading {name}", unit="file", disable=None, leave=False)
        frames = []
        for path in progress:
            for frame in read_measurements(path):
                if min(frame.shape) < self._side:
                    raise FrameError(
                        f"{path} is smaller than the {self._side} pixels a side "
                        "that a patch takes: choose a smaller --patch"
                    )
                frames.append(frame)
        return frames

    def _generate(self, index: int, ideal: bool) -> Frame:
        rng = np.random.default_rng([self._recipe.seed, index, ideal, 1])
        return clutter(rng, 2 * self._side, 2 * self._side, ideal=ideal)

    def _example(self, rng: np.random.Generator) -> Example:
        for _ in range(_ATTEMPTS):
            truth = _turned(self._draw(rng), rng)
            low = average_pool(truth, self._scale)
            if np.ptp(low) > 0:  # false for missing data too; a flat patch teaches nothing
                return self._stages.example(low, truth, rng)
        raise FrameError("the frames are flat, or so full of missing data that no patch fits")

    def _draw(self, rng: np.random.Generator) -> Frame:
        if rng.random() < self._recipe.generated:
            # A short run would spend its time making scenes that it sees once.
            index = int(rng.integers(min(_GENERATED_SCENES, self._recipe.steps // 5 + 20)))
            return _crop(self._scene(index, rng.random() < _IDEAL_FRACTION), self._side, rng)
        frames = list(self._frames.values())[rng.choice(len(self._chances), p=self._chances)]
        frame = frames[rng.integers(len(frames))]
        # Shrinking a wider crop imitates a sharper lens, and averages JPEG's artefacts away.
        zoom = rng.uniform(*_ZOOM_RANGE) if rng.random() < _ZOOM_CHANCE else 1
        crop = _crop(frame, min(round(zoom * self._side), *frame.shape), rng)
        return cv2.resize(crop, (self._side, self._side), interpolation=cv2.INTER_AREA)


def _crop(frame: Frame, side: int, rng: np.random.Generator) -> Frame:
    """A float32 square with its level taken out."""
    top, left = (rng.integers(length - side + 1) for length in frame.shape)
    crop = frame[top : top + side, left : left + side]
    return less_level(crop, float(crop[0, 0]))


def _turned(patch: Frame, rng: np.random.Generator) -> Frame:
    """One of the eight flips and turns, white-hot or black-hot."""
    down, across, transposed, polarity = rng.choice([-1, 1], 4).tolist()
    flipped = patch[::down, ::across]
    return np.ascontiguousarray(polarity * (flipped.T if transposed < 0 else flipped))


def _checksum(frames: Sequence[Frame]) -> int:
    return functools.reduce(lambda crc, frame: zlib.crc32(frame.tobytes(), crc), frames, 0)
