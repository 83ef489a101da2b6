"""A frame as a file holds it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from irsr.runtime.arrays import Frame, cast_like, exact_float
from irsr.runtime.contract import Size
from irsr.runtime.formats.tags import Tags
from irsr.runtime.no_data import find_no_data, restore_no_data


class Page(NamedTuple):
    frame: Frame
    tags: Tags = Tags()

    def measurements(self) -> Frame:
        """The frame, with NaN wherever it holds no data."""
        missing, marker = find_no_data(self.frame), self.tags.no_data
        if marker is not None and (marked := self.frame == marker).any():
            missing = marked if missing is None else missing | marked
        if missing is None:
            return self.frame
        return np.where(missing, np.nan, self.frame.astype(exact_float(self.frame), copy=False))

    def enlarged(self, result: Frame) -> Page:
        """`result`, which came from `measurements`, with this page's type, markers and tags."""
        if result.dtype.kind == "f":
            scale = len(result) // len(self.frame)
            missing = np.isnan(result[::scale, ::scale])
            restore_no_data(result, self.frame, missing, scale)
            result = cast_like(result, self.frame)
        return Page(result, self.tags.resized(Size(*result.shape[::-1])))
