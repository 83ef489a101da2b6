"""At a frame's border a graph sees zeros where the scene goes on, and an edge there would ring."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, cast_like, exact_float

_NEIGHBOURS = np.ones((3, 3), np.uint8)


def restrain_border(result: Frame, frame: Frame) -> None:
    """Shrink each outermost block towards its source pixel, until it is within its neighbours' range.

    The block's mean does not change.
    """
    scale, kind = len(result) // len(frame), exact_float(frame)
    # The four sides end to end, each with its outer row first, so that one pass does them all.
    sides = [(result, frame), (result[::-1], frame[::-1])]
    sides += [(result.T, frame.T), (result.T[::-1], frame.T[::-1])]
    source = np.concatenate([coarse[:2] for _, coarse in sides], axis=1, dtype=kind)
    blocks = np.concatenate([fine[:scale] for fine, _ in sides], axis=1, dtype=kind)
    centre = source[0].repeat(scale)
    detail = blocks - centre
    above, below = (
        grow(source, _NEIGHBOURS)[0].repeat(scale) - centre for grow in (cv2.dilate, cv2.erode)
    )
    allowed = np.ones_like(detail)
    np.divide(np.clip(detail, below, above), detail, out=allowed, where=detail != 0)
    by_column = allowed.min(axis=0)
    share = np.minimum.reduce([by_column[phase::scale] for phase in range(scale)])
    blocks, start = cast_like(centre + detail * share.repeat(scale), frame), 0
    for fine, _ in sides:
        fine[:scale] = blocks[:, start : start + fine.shape[1]]
        start += fine.shape[1]
