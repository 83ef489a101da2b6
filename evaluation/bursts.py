"""Bursts made from one frame taken as the truth: the camera moves, pools and adds noise."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.evaluation.degradation import degrade
from irsr.runtime.arrays import Frame, average_pool, less_level
from irsr.runtime.contract import Contract
from irsr.runtime.stages.registration import sample

#: In the truth's pixels. A model with no reference gets frames that are registered to a pixel.
_HAND_HELD_SHIFT, _REGISTERED_SHIFT = 4.0, 1.0
_SCORING_NOISE = 0.01


def displaced(truth: Frame, rng: np.random.Generator, shift: float, warp: float = 1.0) -> Frame:
    """Shift a frame. Each unit of `warp` also turns it up to half a degree and bends it a pixel."""
    rows, columns = truth.shape
    knots = rng.uniform(-warp, warp, (2 + rows // 200, 2 + columns // 200, 2)).astype(np.float32)
    positions: Frame = cv2.resize(knots, (columns, rows), interpolation=cv2.INTER_CUBIC)
    x, y = np.arange(columns), np.arange(rows)[:, None]
    turn, (dx, dy) = np.deg2rad(rng.uniform(-0.5, 0.5) * warp), rng.uniform(-shift, shift, 2)
    positions[..., 0] += (x + dx).astype("f4") - (turn * (y - rows / 2)).astype("f4")
    positions[..., 1] += (y + dy).astype("f4") + (turn * (x - columns / 2)).astype("f4")
    return sample(truth, positions, cv2.INTER_LANCZOS4)


def span(frame: Frame) -> float:
    """Measure the distance from a frame's 1st percentile to its 99th."""
    low, high = np.nanpercentile(frame[::2, ::2], [1, 99])
    return float(high - low)


def camera_shift(contract: Contract) -> tuple[float, float]:
    """Return the `shift` and `warp` that a model is meant to cope with."""
    return (_HAND_HELD_SHIFT, 1.0) if contract.reference else (_REGISTERED_SHIFT, 0.0)


def observe(frame: Frame, contract: Contract) -> tuple[Frame, Frame]:
    """Return the burst that scores a model on `frame`, and its truth. It is the same each time."""
    low, truth = degrade(frame, contract.scale)
    if not contract.is_burst:
        return low[None], truth
    rng, level = np.random.default_rng(0), float(np.nanmean(truth))
    centred = less_level(truth, level)
    views = [displaced(centred, rng, *camera_shift(contract)) for _ in range(contract.frames - 1)]
    burst = np.stack([average_pool(view, contract.scale) for view in (centred, *views)])
    noise = rng.normal(level, _SCORING_NOISE * span(truth), burst.shape)
    return (burst + noise).astype(truth.dtype), truth
