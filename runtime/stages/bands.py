"""Finishing a frame a few rows at a time, so that they stay in the cache."""

from __future__ import annotations

from collections.abc import Iterator

import cv2

from irsr.runtime.arrays import Frame, Output, resize
from irsr.runtime.stages.family import Strips


def bands(strips: Strips, packing: int, height: int) -> Iterator[tuple[slice, Output]]:
    """Yield the graph's output `height` rows at a time, with the source rows that they cover."""
    top = 0
    for (strip,) in strips:
        for row in range(0, strip.shape[2], height):
            band = strip[..., row : row + height, :]
            bottom = top + packing * band.shape[2]
            yield slice(top, bottom), band
            top = bottom


def enlarged_rows(
    frame: Frame, rows: slice, scale: int, interpolation: int = cv2.INTER_LINEAR, margin: int = 2
) -> Frame:
    """Enlarge some of a frame's rows, using `margin` more rows on either side.

    At x3 the margin changes how positions round, so it is part of a stage's arithmetic.
    """
    above = min(margin, rows.start)
    enlarged = resize(frame[rows.start - above : rows.stop + margin], scale, interpolation)
    return enlarged[above * scale :][: (rows.stop - rows.start) * scale]
