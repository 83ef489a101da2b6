"""One frame as a viewer gets it: its picture, its measurements and its TIFF."""

from __future__ import annotations

import io
import tempfile
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, resize
from irsr.runtime.io.images import write_frames
from irsr.runtime.io.page import Page
from irsr.runtime.io.writers import write_png
from irsr.runtime.streaming.display import Mapping
from irsr.runtime.streaming.live_page.values import Values
from irsr.runtime.streaming.sinks import Result

_JPEG_QUALITY = 97
# A screen enlarges a result as small as this, and would enlarge a JPEG's errors with it.
_ALWAYS_LOSSLESS_PIXELS = 640 * 512
_TICK_LEVELS = np.linspace(0, 255, 5)


class Shot:
    """A result, and what has been worked out from it so far. Nothing is, until it is asked for."""

    def __init__(
        self, id: str, result: Result, received: float, values: Values, mapping: Mapping
    ) -> None:
        """`received` is when irsr got the frame, by `time.monotonic`. `mapping` gave its table."""
        self.id, self.result, self.received, self.mapping = id, result, received, mapping
        self._values, self._scale = values, len(result.after) // len(result.before)
        self._pictures: dict[str, bytes] = {}

    def has_picture(self, lossless: bool) -> bool:
        return self._media_type(lossless) in self._pictures

    def picture(self, lossless: bool) -> tuple[bytes, str]:
        """Return bicubic's levels above irsr's, and the media type.

        They are one picture, so that the two halves always show the same frame.
        """
        result, media_type = self.result, self._media_type(lossless)
        if media_type not in self._pictures:
            bicubic = resize(result.before, self._scale, cv2.INTER_CUBIC)
            levels = np.vstack([result.levels(bicubic), result.levels(result.after)])
            self._pictures[media_type] = (_png if media_type == "image/png" else _jpeg)(levels)
        return self._pictures[media_type], media_type

    @cached_property
    def facts(self) -> dict[str, object]:
        """All that the page shows of this frame beside its picture."""
        result = self.result
        return {
            "id": self.id,
            "received": self.received,
            "stats": result.stats,
            "units": self._values.name,
            "camera": self._extremes(result.before, self._scale),
            "irsr": self._extremes(result.after, 1),
            "ticks": self._values.listed(_tick_counts(result.table)),
        }

    def spot(self, x: int, y: int) -> dict[str, float]:
        """Return irsr's value at one of its pixels, and that of the camera's pixel there."""
        before = self.result.before[y // self._scale, x // self._scale]
        camera, irsr = self._values.listed([before, self.result.after[y, x]])
        return {"camera": camera, "irsr": irsr}

    def tiff(self) -> bytes:
        """Return irsr's values as a TIFF file."""
        with tempfile.TemporaryDirectory() as scratch:
            write_frames(path := Path(scratch, "a.tiff"), [self._values.of(self.result.after)])
            return path.read_bytes()

    def _media_type(self, lossless: bool) -> str:
        is_small = self.result.after.size <= _ALWAYS_LOSSLESS_PIXELS
        return "image/png" if lossless or is_small else "image/jpeg"

    def _extremes(self, frame: Frame, scale: int) -> dict[str, dict[str, float]]:
        """Find the hottest and coldest pixels, and place their centres in the upscaled frame."""
        points = {}
        for name, index in (("hottest", frame.argmax()), ("coldest", frame.argmin())):
            y, x = divmod(int(index), frame.shape[1])
            (value,) = self._values.listed([frame[y, x]])
            points[name] = {"x": (x + 0.5) * scale, "y": (y + 0.5) * scale, "value": value}
        return points


def _tick_counts(table: Frame | None) -> Frame:
    """Return the counts at evenly spaced levels of the colour bar, or none if all look alike."""
    if table is None:
        return _TICK_LEVELS
    if table[0] == table[-1]:
        return np.empty(0)
    # Where each level gives way to the next. Black and white have no outer edge, so get one here.
    edges = table.searchsorted(np.arange(1, 256, dtype=np.uint8)) - 0.5
    edges = np.r_[2 * edges[0] - edges[1], edges, 2 * edges[-1] - edges[-2]]
    return np.interp(_TICK_LEVELS, np.arange(257) - 0.5, edges).clip(0, len(table) - 1)


def _png(levels: Frame) -> bytes:
    write_png(file := io.BytesIO(), Page(levels))
    return file.getvalue()


def _jpeg(levels: Frame) -> bytes:
    return cv2.imencode(".jpg", levels, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes()
