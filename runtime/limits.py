"""What is accepted as a frame or a burst. The limits are far above any thermal sensor."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Size
from irsr.runtime.errors import FrameError

MAX_SIDE = 16384
MAX_PIXELS = 8192 * 8192
MAX_BURST_PIXELS = 4 * MAX_PIXELS
MAX_FILE_PAGES, MAX_FILE_PIXELS = 30_000, 8 * MAX_PIXELS
MAX_TEXT_BYTES = 128 << 20


def check_frame_size(size: Size) -> None:
    """Refuse a frame that is empty or past the limit."""
    if min(size) < 1:
        raise FrameError(f"the frame is empty ({size})")
    if max(size) > MAX_SIDE or size.width * size.height > MAX_PIXELS:
        raise FrameError(
            f"a {size} frame is past the limit of {MAX_SIDE} pixels a side "
            f"and {MAX_PIXELS // 10**6} megapixels"
        )


def check_file_size(pages: int, pixels: int) -> None:
    """Refuse a file whose pages together are past the limit."""
    if pages > MAX_FILE_PAGES or pixels > MAX_FILE_PIXELS:
        raise FrameError(
            f"it is past the limit of {MAX_FILE_PAGES} pages and {MAX_FILE_PIXELS // 10**6} "
            "megapixels for one file"
        )


def check_burst_size(count: int, frame: Frame) -> None:
    """Refuse `count` frames like `frame` if together they are past the limit."""
    if count * frame.size > MAX_BURST_PIXELS:
        raise FrameError(f"the burst is past the limit of {MAX_BURST_PIXELS // 10**6} megapixels")


def as_frame(given: Frame | Sequence[Frame]) -> Frame:
    """Check a frame, and return it in this machine's byte order, with any mask that it has."""
    frame = np.asarray(given)
    if frame.ndim != 2 or frame.dtype.kind not in "uif":
        raise FrameError(
            f"a frame is a 2-D array of numbers, not {frame.dtype} of shape {frame.shape}"
        )
    check_frame_size(Size(frame.shape[1], frame.shape[0]))
    frame = np.ascontiguousarray(frame, frame.dtype.newbyteorder("="))
    return np.ma.MaskedArray(frame, given.mask) if isinstance(given, np.ma.MaskedArray) else frame
