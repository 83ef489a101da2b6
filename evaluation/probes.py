"""What a model does to simple scenes: noise, stripes, small targets, poles and dead pixels.

Each probe takes a function that enlarges a float32 frame. The noise has a deviation of 1.
"""

from __future__ import annotations

from collections.abc import Callable

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, average_pool

Enlarge = Callable[[Frame], Frame]

_SHAPE = 256, 320
_TARGETS = np.s_[16::32, 16::32]


def noise(seed: int = 0) -> Frame:
    """Make a flat frame of white noise."""
    return np.random.default_rng(seed).standard_normal(_SHAPE, np.float32)


def noise_left(enlarge: Enlarge) -> float:
    """Measure the share of a flat frame's white noise that is left."""
    return float(enlarge(noise()).std())


def stripes_left(enlarge: Enlarge, axis: int, strength: float = 0.5) -> float:
    """Measure the share that is left of stripes down the columns (`axis` 0) or the rows (1)."""
    offsets = np.random.default_rng(1).standard_normal(_SHAPE[1 - axis], np.float32) * strength
    result = enlarge(noise() + np.expand_dims(offsets, axis))
    return float(result.mean(axis=axis).std() / offsets.std())


def point_kept(enlarge: Enlarge, peak: float, blur: float) -> float:
    """Measure the share of its middle pixel that a point keeps, over many points."""
    points: Frame = np.zeros(_SHAPE, np.float32)
    points[_TARGETS] = 1
    points = cv2.GaussianBlur(points, (0, 0), blur) if blur else points
    frame = noise() + points * np.float32(peak / points.max())
    return float(_blocks(enlarge, frame)[_TARGETS].mean() / frame[_TARGETS].mean())


def line_kept(enlarge: Enlarge, axis: int, width: int) -> float:
    """Measure what is kept of a band 10 deviations high and `width` pixels wide, among stripes.

    It runs the whole way down (`axis` 0) or across (1). A wide one has a horizon at its edge.
    """
    profile = np.random.default_rng(1).normal(0, 0.4, _SHAPE[1 - axis]).astype(np.float32)
    inside, beside = slice(100, 100 + min(width, 3)), slice(97, 100)
    profile[inside] = profile[beside] = 0
    profile[100 : 100 + width] += 10
    result = _blocks(enlarge, noise() + np.expand_dims(profile, axis)).mean(axis=axis)
    return float(result[inside].mean() - result[beside].mean()) / 10


def moved_by_a_dead_pixel(enlarge: Enlarge, scene: Frame, value: float) -> int:
    """Count the output pixels that move by over 5 deviations. `scene` is in noise units."""
    frame = scene + np.random.default_rng(0).standard_normal(scene.shape, np.float32)
    damaged = frame.copy()
    damaged[len(frame) // 2, frame.shape[1] // 2] = value
    return int(np.count_nonzero(np.abs(enlarge(damaged) - enlarge(frame)) > 5))


def edge_steepness(enlarge: Enlarge) -> float:
    """Measure the steepest slope of a soft, slanted edge, over that of bicubic."""
    rows, columns = np.indices(_SHAPE)
    edge = (columns + 0.3 * rows) % 80 < 40
    frame = cv2.GaussianBlur(60 * edge.astype(np.float32), (0, 0), 1.1) + noise()
    result = enlarge(frame)
    plain = cv2.resize(frame, result.shape[::-1], interpolation=cv2.INTER_CUBIC)
    ours, theirs = (np.abs(np.diff(each)).max(axis=1).mean() for each in (result, plain))
    return float(ours / theirs)


def _blocks(enlarge: Enlarge, frame: Frame) -> Frame:
    result = enlarge(frame)
    return average_pool(result, len(result) // len(frame))
