"""Random square crops of real and generated frames, to be taken as the truth."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from irsr.evaluation.scenes import clutter, straight_edges
from irsr.evaluation.sources import find_sources, read_measurements
from irsr.runtime.arrays import Frame, average_pool, less_level
from irsr.runtime.errors import FrameError, IrsrError
from irsr.runtime.progress import Bar
from irsr.training.recipe import Recipe

_ZOOM_RANGE, _GRAIN_RANGE = (1.2, 2.4), (0.01, 0.1)  # the grain, of the crop's deviation
_IDEAL_FRACTION = 0.25  # of the generated crops
_GENERATED_SCENES = 2000  # of each kind
_ATTEMPTS, _FULL_SIZE_ATTEMPTS = 1000, 5  # missing data may leave room only for a small crop


class Crops:
    """A source of random crops, from a folder's frames and from generated scenes."""

    def __init__(
        self, folder: Path, recipe: Recipe, side: int, scale: int, least: int | None = None
    ) -> None:
        """Read the frames. Crops are `side` pixels square, or `least` if a frame is small."""
        self._recipe, self._side, self._scale, self._least = recipe, side, scale, least or side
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
        """Return `summarise` of each source's frames."""
        return {name: summarise(frames) for name, frames in self._frames.items()}

    def draw(self, rng: np.random.Generator) -> Frame:
        """Draw a crop that has contrast and no missing data."""
        for attempt in range(_ATTEMPTS):
            side = self._side if attempt < _FULL_SIZE_ATTEMPTS else self._least
            truth = _turned(self._any_crop(side, rng), rng)
            # False for missing data too. A crop that pools to a flat frame teaches nothing.
            if np.ptp(average_pool(truth, self._scale)) > 0:
                return self._with_grain(truth, rng)
        raise FrameError("the frames are flat, or so full of missing data that no patch fits")

    def _with_grain(self, truth: Frame, rng: np.random.Generator) -> Frame:
        if not self._recipe.grainy or rng.random() >= self._recipe.grainy:
            return truth
        strength = truth.std() * np.exp(rng.uniform(*np.log(_GRAIN_RANGE)))
        return truth + np.float32(strength) * rng.standard_normal(truth.shape, np.float32)

    def _load(self, name: str, paths: list[Path]) -> list[Frame]:
        frames = []
        for path in Bar(paths, f"reading {name}", unit="file"):
            for frame in read_measurements(path):
                if min(frame.shape) < self._least:
                    raise FrameError(
                        f"{path} is smaller than the {self._least} pixels a side "
                        "that a patch is cut from: choose a smaller --patch"
                    )
                frames.append(frame)
        return frames

    def _generate(self, index: int, ideal: bool) -> Frame:
        rng = np.random.default_rng([self._recipe.seed, index, ideal, 1])
        side = max(self._side, 2 * self._recipe.patch * self._scale)
        return clutter(rng, side, side, ideal=ideal)

    def _any_crop(self, side: int, rng: np.random.Generator) -> Frame:
        if self._recipe.edges and rng.random() < self._recipe.edges:
            return straight_edges(rng, side, self._scale)
        if rng.random() < self._recipe.generated:
            # A short run would spend its time making scenes that it sees once.
            index = int(rng.integers(min(_GENERATED_SCENES, self._recipe.steps // 5 + 20)))
            return _crop(self._scene(index, rng.random() < _IDEAL_FRACTION), side, rng)
        frames = list(self._frames.values())[rng.choice(len(self._chances), p=self._chances)]
        frame = frames[rng.integers(len(frames))]
        if min(frame.shape) < side:
            side = self._least
        # Shrinking a wider crop imitates a sharper lens, and averages JPEG's artefacts away.
        zoom = rng.uniform(*_ZOOM_RANGE) if rng.random() < self._recipe.zoomed else 1
        crop = _crop(frame, min(round(zoom * side), *frame.shape), rng)
        return cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA)


def summarise(frames: Sequence[Frame]) -> dict[str, int]:
    """Count and checksum frames, to tell whether a run is being resumed on the same ones."""
    checksum = functools.reduce(lambda crc, frame: zlib.crc32(frame.tobytes(), crc), frames, 0)
    return {"frames": len(frames), "crc32": checksum}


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
