"""A frame as a file holds it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from irsr.runtime.arrays import Frame, cast_like, exact_float
from irsr.runtime.contract import Size
from irsr.runtime.io.no_data import find_no_data, restore_no_data, step_off_marker
from irsr.runtime.io.tags import Tags


class Page(NamedTuple):
    """One frame of a file, with its tags."""

    frame: Frame
    tags: Tags = Tags()

    def with_no_data(self, marker: float | None) -> Page:
        """Return this page with `marker` standing for missing data too. None changes nothing."""
        if marker is None:
            return self
        if self.tags.no_data is None or not (self.frame == self.tags.no_data).any():
            return Page(self.frame, self.tags.with_no_data(marker))
        frame = self.frame.copy()  # a file can name only one marker
        frame[frame == marker] = self.tags.no_data
        return Page(frame, self.tags)

    def measurements(self) -> Frame:
        """Return the frame, with NaN wherever it holds no data."""
        marker = self.tags.no_data
        masked = (
            self.frame if marker is None else np.ma.array(self.frame, mask=self.frame == marker)
        )
        if (missing := find_no_data(masked)) is None:
            return self.frame
        return np.where(missing, np.nan, self.frame.astype(exact_float(self.frame), copy=False))

    def enlarged(self, result: Frame) -> Page:
        """Give `result`, which came from `measurements`, this page's type, markers and tags."""
        if result.dtype.kind == "f":
            scale = len(result) // len(self.frame)
            missing = np.isnan(result[::scale, ::scale])
            restore_no_data(result, self.frame, missing, scale)
            result = cast_like(result, self.frame)
        if self.tags.no_data is not None:
            step_off_marker(result, self.frame, self.tags.no_data)
        return Page(result, self.tags.resized(Size(*result.shape[::-1])))
