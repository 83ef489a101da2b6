"""Frames to try a graph on: the self-test, INT8 calibration, the quality check and the audit."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from irsr.evaluation.bursts import observe
from irsr.evaluation.degradation import degrade
from irsr.evaluation.scenes import clutter
from irsr.evaluation.sources import read_measurements
from irsr.runtime.arrays import Frame, Tensor, cast_like
from irsr.runtime.contract import Contract, Size
from irsr.runtime.errors import FrameError
from irsr.runtime.io.images import find_images
from irsr.runtime.io.no_data import fill_no_data
from irsr.runtime.stages import host_stages

_GENERATED = "generated scenes"
_SCENE = Size(320, 256)
_CALIBRATION_FRAMES, _SCORED_FRAMES = 16, 4
_CALIBRATION_PIXELS = 6 * 640 * 512  # calibration time and the bundle's size grow with this


@dataclass(frozen=True)
class Samples:
    """The frames that one build calibrates on and is scored on."""

    origin: str
    calibration: list[Frame]
    #: Other frames than those, if there are enough.
    scored: list[Frame]

    @property
    def are_generated(self) -> bool:
        return self.origin == _GENERATED

    def checksum(self) -> str:
        """Digest the calibration frames, which identifies them and shows nothing of them."""
        digest = hashlib.sha256()
        for frame in self.calibration:
            digest.update(frame.tobytes())
        return digest.hexdigest()

    @classmethod
    def load(cls, folder: Path | None, contract: Contract) -> Samples:
        """Take frames from across a folder, or with none generate scenes."""
        count = _CALIBRATION_FRAMES + _SCORED_FRAMES
        if folder is None:
            scenes = [_at_levels(generated_frame(seed), contract) for seed in range(count)]
            # Pooled, as the frames that a network is scored on are: they hold the sharpest edges.
            pooled = [degrade(scene, contract.scale)[0] for scene in scenes[_SCORED_FRAMES::2]]
            return cls(
                _GENERATED,
                pooled + scenes[_SCORED_FRAMES + 1 :: 2],
                scenes[:_SCORED_FRAMES],
            )
        paths = find_images(folder, recursive=True)
        spread = np.unique(np.linspace(0, len(paths) - 1, count).round().astype(int))
        frames = [_measured(next(read_measurements(paths[index]))) for index in spread]
        if not (frames := [frame for frame in frames if frame.min() < frame.max()]):
            raise FrameError(f"the frames in {folder} have no contrast to calibrate on")
        step = count // _SCORED_FRAMES
        rest = [frame for index, frame in enumerate(frames) if index % step]
        return cls("the calibration folder", rest or frames, frames[::step])

    def graph_inputs(self, contract: Contract, tile: Size) -> list[list[Tensor]]:
        """Prepare inputs that hold a band of every calibration frame, and are exact in FP16."""
        stages = host_stages(contract)
        count = min(
            len(self.calibration), max(1, _CALIBRATION_PIXELS // (tile.width * tile.height))
        )
        samples = []
        for group in (self.calibration[start::count] for start in range(count)):
            given = [_fitted(_as_given(frame, contract), tile) for frame in group]
            prepared = [stages.prepare(each).inputs for each in given]
            samples.append([_banded(tensors) for tensors in zip(*prepared)])
        return samples


def generated_frame(seed: int) -> Frame:
    return clutter(np.random.default_rng([seed, 77]), *_SCENE)


def scene_mosaic(size: Size) -> Frame:
    """Put generated scenes side by side, as floats with 256 levels so that they pack small."""
    across, down = -(-size.width // _SCENE.width), -(-size.height // _SCENE.height)
    scenes = [generated_frame(100 + seed) for seed in range(min(5, across * down))]
    grid = [[scenes[(y * across + x) % len(scenes)] for x in range(across)] for y in range(down)]
    frame: Frame = np.block(grid)[: size.height, : size.width]
    levels = 255 * (frame - frame.min()) / np.ptp(frame)
    return cast_like(levels, np.empty(0, np.uint8)).astype(np.float32)


def _at_levels(scene: Frame, contract: Contract) -> Frame:
    """In the units of the only data that a model suits, if it has such."""
    if not contract.levels:
        return scene
    mean, deviation = contract.levels
    return (mean + 0.3 * deviation * (scene - scene.mean()) / scene.std()).astype(np.float32)


def _as_given(frame: Frame, contract: Contract) -> Frame:
    return observe(frame, contract)[0] if contract.is_burst else frame[None]


def _measured(frame: Frame) -> Frame:
    missing = np.isnan(frame)
    return fill_no_data(frame, missing) if missing.any() else frame


def _fitted(frame: Frame, tile: Size) -> Frame:
    """The frame's middle, mirrored outwards if it is smaller than the tile."""
    rows, columns = frame.shape[-2:]
    top, left = max(0, rows - tile.height) // 2, max(0, columns - tile.width) // 2
    middle = frame[..., top : top + tile.height, left : left + tile.width]
    padding = [(0, max(0, tile.height - rows)), (0, max(0, tile.width - columns))]
    return np.ascontiguousarray(np.pad(middle, [(0, 0)] * (frame.ndim - 2) + padding, "symmetric"))


def _banded(tensors: tuple[Tensor, ...]) -> Tensor:
    bands = [np.array_split(each, len(tensors), axis=2)[i] for i, each in enumerate(tensors)]
    return np.concatenate(bands, axis=2).astype(np.float16).astype(np.float32)
