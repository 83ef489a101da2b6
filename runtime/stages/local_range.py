"""The range guarantee: each output pixel lies within the 5x5 source pixels around its own."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, average_pool, cast_like, opencv_values, store_sum

_NEIGHBOURS = np.ones((5, 5), np.uint8)
_TINY = np.float32(1e-37)


class LocalRange(NamedTuple):
    """The least and the greatest value around each source pixel."""

    low: Frame
    high: Frame

    @classmethod
    def of(cls, frame: Frame, missing: Frame | None = None) -> LocalRange:
        """Find a frame's local range. Pixels that are `missing` widen none but their own."""
        values = opencv_values(frame)
        if missing is None:
            return cls(cv2.erode(values, _NEIGHBOURS), cv2.dilate(values, _NEIGHBOURS))
        low = cv2.erode(np.where(missing, values.max(), values), _NEIGHBOURS)
        high = cv2.dilate(np.where(missing, values.min(), values), _NEIGHBOURS)
        return cls(np.minimum(low, values), np.maximum(high, values))

    def rows(self, which: slice) -> LocalRange:
        return LocalRange(self.low[which], self.high[which])

    def clip(self, fine: Frame) -> None:
        """Clip the enlarged frame `fine`, in place. It has the range's own type."""
        scale = len(fine) // len(self.low)
        low, high = (along_rows(limit, scale)[:, 0] for limit in self)
        for row in range(scale):
            lines = fine[row::scale]
            cv2.min(cv2.max(lines, low, lines), high, lines)

    def store(self, fine: Frame, offset: Frame | float, result: Frame) -> None:
        """Put `fine + offset` in `result`. The clip comes after rounding, so nothing undoes it."""
        values = result if result.dtype == self.low.dtype else np.empty(result.shape)
        store_sum(fine, offset, values)
        self.clip(values)
        if values is not result:
            result[...] = cast_like(values, result)

    def centred_detail(self, fine: Frame, source: Frame) -> Frame:
        """Return what each block of `fine` adds to its source, made to sum to zero in range.

        The block is centred and clipped. Whatever that did to its mean is then undone by moving
        every pixel the same share of its way to the limit on the other side.
        """
        scale = len(fine) // len(source)
        below, above = (np.subtract(limit, source, dtype=np.float64) for limit in self)
        room = LocalRange(below.astype(np.float32), above.astype(np.float32))
        detail = fine.reshape(len(source), scale, -1) - along_rows(average_pool(fine, scale), scale)
        room.clip(detail.reshape(fine.shape))
        drift = average_pool(detail.reshape(fine.shape), scale)
        limit = np.where(drift > 0, room.low, room.high)
        share = np.abs(drift) / (np.abs(drift - limit) + _TINY)
        detail *= along_rows(1 - share, scale)
        detail += along_rows(share * limit, scale)
        return detail


def along_rows(plane: Frame, scale: int) -> Frame:
    """Repeat each value across its block, shaped to broadcast down rows x scale x columns."""
    return cv2.merge([plane] * scale).reshape(len(plane), 1, -1)
