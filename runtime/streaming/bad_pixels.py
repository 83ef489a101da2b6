"""Repairing a sensor's known bad pixels. A filter would also erase a distant, one-pixel target."""

from __future__ import annotations

import numpy as np

from irsr.runtime.arrays import Frame, cast_like
from irsr.runtime.errors import FrameError
from irsr.runtime.io.no_data import fill_no_data


class BadPixels:
    """Replaces a sensor's bad pixels with the mean of their good neighbours."""

    def __init__(self, mask: Frame) -> None:
        """Take a `mask` that is not zero at each bad pixel."""
        bad, self._shape = mask != 0, mask.shape
        if bad.mean() > 0.5:
            raise FrameError(
                "the bad-pixel mask marks most of the frame: good pixels are its zeros"
            )
        nearest_good = fill_no_data(np.arange(mask.size).reshape(mask.shape), bad)
        rows, columns = self._bad = np.nonzero(bad)
        around = np.pad(nearest_good, 1, "reflect")
        sides = (0, 1), (2, 1), (1, 0), (1, 2)
        self._neighbours = np.stack([around[rows + y, columns + x] for y, x in sides])

    def repaired(self, frame: Frame) -> Frame:
        if frame.shape != self._shape:
            sizes = ("{1}x{0}".format(*shape) for shape in (self._shape, frame.shape))
            raise FrameError("the bad-pixel mask is {}, and the picture is {}".format(*sizes))
        frame = frame.copy()
        frame[self._bad] = cast_like(frame.take(self._neighbours).mean(axis=0), frame)
        return frame
