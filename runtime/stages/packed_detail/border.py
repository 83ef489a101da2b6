"""At a frame's border a graph sees zeros where the scene goes on, and an edge there would ring."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, cast_like, exact_float

_NEIGHBOURS = np.ones((3, 3), np.uint8)


def _sides(plane: Frame) -> list[Frame]:
    """Four views, each with one side of the plane as its first row."""
    return [plane, plane[::-1], plane.T, plane.T[::-1]]


class Border:
    """The outermost blocks, gathered from the bands of a frame before they are rounded."""

    def __init__(self, scale: int) -> None:
        self._scale = scale
        self._bands: list[list[Frame]] = []

    def gather(self, band: Frame) -> None:
        """Keep the outermost blocks of the next band."""
        self._bands.append([side[: self._scale].copy() for side in _sides(band)])

    def restrain(self, frame: Frame, result: Frame) -> None:
        """Shrink each one's detail until it is within the range of the source pixels around it."""
        scale, (tops, bottoms, lefts, rights) = self._scale, zip(*self._bands)
        # The four sides end to end, so that one pass does them all: row, column, block.
        blocks = np.hstack([tops[0], bottoms[-1], *lefts, *rights]).reshape(scale, -1, scale)
        detail = np.ascontiguousarray(blocks.transpose(0, 2, 1))
        detail -= detail.mean(axis=(0, 1))
        rims = [side[:2].astype(exact_float(frame), order="C") for side in _sides(frame)]
        source = np.hstack(rims)
        high, low = (
            np.hstack([grow(rim, _NEIGHBOURS)[0] for rim in rims]) - source[0]
            for grow in (cv2.dilate, cv2.erode)
        )
        allowed = np.ones_like(detail)
        np.divide(np.clip(detail, low, high), detail, out=allowed, where=detail != 0)
        restrained = cast_like(source[0] + detail * allowed.min(axis=(0, 1)), frame)
        rest = restrained.transpose(0, 2, 1).reshape(scale, -1)
        for side in _sides(result):
            side[:scale], rest = rest[:, : side.shape[1]], rest[:, side.shape[1] :]
