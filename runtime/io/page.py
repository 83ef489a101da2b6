"""A frame as a file holds it."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np

from irsr.runtime.arrays import Frame, cast_like, exact_float
from irsr.runtime.contract import Size
from irsr.runtime.io.no_data import find_no_data, restore_no_data, step_off_marker
from irsr.runtime.io.tags import Tags
from irsr.runtime.io.units import Calibration, Conversion


class Mask(NamedTuple):
    """A plane that is 0 wherever its frame holds no data."""

    values: Frame
    #: An alpha band, which has the frame's type, or a TIFF's page of single bits.
    form: Literal["alpha", "page"]


class Page(NamedTuple):
    """One frame of a file, with its tags."""

    frame: Frame
    tags: Tags = Tags()
    mask: Mask | None = None
    calibration: Calibration | None = None
    #: How many pages its file has, and the rate that the file states for them, or 0.
    file_pages: int = 1
    fps: float = 0

    def crop(self, rows: slice, columns: slice) -> Page:
        """Return a part of the frame and its mask. The tags still describe the whole."""
        mask = self.mask and self.mask._replace(values=self.mask.values[rows, columns])
        return self._replace(frame=self.frame[rows, columns], mask=mask)

    @property
    def uses_marker(self) -> bool:
        """Whether any pixel has the value that the tags name for missing data."""
        return self.tags.no_data is not None and bool((self.frame == self.tags.no_data).any())

    def with_no_data(self, marker: float | None, keep_tag: bool = False) -> Page:
        """Return this page with `marker` standing for missing data too. None changes nothing.

        A file can name only one marker. The tags' stays if it is in use, or with `keep_tag`.
        """
        if marker is None:
            return self
        if not (keep_tag or self.uses_marker):
            return self._replace(tags=self.tags.with_no_data(marker))
        frame = self.frame.copy()
        frame[frame == marker] = self.tags.no_data
        return self._replace(frame=frame)

    def in_degrees(self, conversion: Conversion | None) -> Page:
        """Return this page in degrees, with NaN for missing data. None changes nothing."""
        if conversion is None:
            return self
        degrees = conversion.adjusted(self.calibration).degrees
        tags = self.tags if self.tags.no_data is None else self.tags.with_no_data(np.nan)
        frame = degrees(self.measurements(), conversion.units)
        return self._replace(frame=frame, tags=tags.with_units(conversion.units), calibration=None)

    def measurements(self) -> Frame:
        """Return the frame, with NaN wherever it holds no data."""
        frame = self.for_upscaler()
        return frame if (missing := find_no_data(frame)) is None else _blanked(frame, missing)

    def for_upscaler(self) -> Frame:
        """Return the frame, with NaN for the gaps that only the tags or the mask show."""
        marker = self.tags.no_data
        missing = np.False_ if marker is None else self.frame == marker
        if self.mask:
            missing = missing | (self.mask.values == 0)
        return _blanked(self.frame, np.asarray(missing)) if missing.any() else self.frame

    def enlarged(self, result: Frame) -> Page:
        """Give `result`, which came from this page, its type, markers, mask and tags."""
        scale = len(result) // len(self.frame)
        if result.dtype.kind == "f":
            if (missing := np.isnan(result[::scale, ::scale])).any():
                restore_no_data(result, self.frame, missing, scale)
            result = cast_like(result, self.frame)
        if self.tags.no_data is not None:
            step_off_marker(result, self.frame, self.tags.no_data)
        mask = self.mask and Mask(
            self.mask.values.repeat(scale, 1).repeat(scale, 0), self.mask.form
        )
        tags = self.tags.resized(Size(*result.shape[::-1]))
        return self._replace(frame=result, tags=tags, mask=mask)


def _blanked(frame: Frame, missing: Frame) -> Frame:
    return np.where(missing, np.nan, frame.astype(exact_float(frame), copy=False))
