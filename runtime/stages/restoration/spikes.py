"""Lone pixels that are far from all their neighbours, as dead and hot ones are.

One would set the local contrast, and so disturb the picture around it. It goes round the graph
instead, and is put back as it was measured.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike

from irsr.runtime.arrays import Frame

_ABOVE_NEARBY_CELLS, _ABOVE_NOISE, _ABOVE_NEIGHBOURS = 3, 15, 6
_AROUND = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if y or x]).T[..., None]


class Spikes(NamedTuple):
    """The places and heights of a frame's lone outliers."""

    rows: Frame
    columns: Frame
    #: How far each is from its neighbours' mean.
    heights: Frame

    @classmethod
    def find(cls, frame: Frame, detail: Frame, peaks: Frame, noise: float) -> Spikes | None:
        """Find at most one in each cell. `peaks` is each cell's largest magnitude of `detail`."""
        nearby = cv2.medianBlur(cv2.medianBlur(peaks, 3), 3)
        usual = np.maximum(_ABOVE_NEARBY_CELLS * nearby, _ABOVE_NOISE * noise)
        down, across = np.nonzero(peaks > usual)
        if not len(down):
            return None
        side = len(frame) // len(peaks)
        cells = detail.reshape(len(peaks), side, -1, side)[down, :, across]
        row, column = divmod(np.abs(cells).reshape(-1, side**2).argmax(axis=1), side)
        places = np.array([down * side + row, across * side + column])
        around = neighbours(frame, places)
        heights = frame[tuple(places)] - around.mean(axis=0)
        alone = np.abs(heights) > _ABOVE_NEIGHBOURS * np.ptp(around, axis=0)
        return cls(places[0, alone], places[1, alone], heights[alone]) if alone.any() else None

    def put_back(self, fine: Frame, rows: slice) -> None:
        """Add those that lie in the source's `rows` to the same rows of the enlarged frame."""
        inside = (rows.start <= self.rows) & (self.rows < rows.stop)
        scale = len(fine) // (rows.stop - rows.start)
        blocks = fine.reshape(rows.stop - rows.start, scale, -1, scale)
        places = self.rows[inside] - rows.start, slice(None), self.columns[inside]
        blocks[places] += self.heights[inside, None, None]


def neighbours(frame: Frame, places: ArrayLike) -> Frame:
    """Return the 8 x N values around 2 x N rows and columns, mirrored at the frame's edges."""
    last = np.reshape(frame.shape, (2, 1, 1)) - 1
    return frame[tuple(last - np.abs(last - np.abs(np.asarray(places)[:, None] + _AROUND)))]
