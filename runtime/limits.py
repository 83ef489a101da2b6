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
#: Of a map that is read a window at a time.
MAX_MAP_SIDE, MAX_MAP_PIXELS = 100_000, 64 * MAX_PIXELS
#: No measurements compress as well as this. A large file that does is taken for a bomb.
MAX_PIXELS_PER_BYTE = 100
PAST_FRAME_LIMIT = (
    f"past the limit of {MAX_SIDE} pixels a side and {MAX_PIXELS // 10**6} megapixels: "
    "a larger map must go from one tiled TIFF to another, through `irsr upscale`"
)


def is_frame_size(size: Size) -> bool:
    """Return whether a picture is small enough to be held whole."""
    return max(size) <= MAX_SIDE and size.width * size.height <= MAX_PIXELS


def check_frame_size(size: Size) -> None:
    """Refuse a frame that is empty or past the limit."""
    if min(size) < 1:
        raise FrameError(f"the frame is empty ({size})")
    if not is_frame_size(size):
        raise FrameError(f"a {size} frame is {PAST_FRAME_LIMIT}")


def check_map_size(size: Size) -> None:
    """Refuse a map that is past the limit even for windows."""
    if max(size) > MAX_MAP_SIDE or size.width * size.height > MAX_MAP_PIXELS:
        raise FrameError(
            f"a {size} map is past the limit of {MAX_MAP_SIDE} pixels a side "
            f"and {MAX_MAP_PIXELS // 10**6} megapixels: cut it into parts"
        )


def check_page_count(pages: int) -> None:
    """Refuse a file that has too many pages."""
    if pages > MAX_FILE_PAGES:
        raise FrameError(f"it is past the limit of {MAX_FILE_PAGES} pages: split it")


def check_file_size(pixels: int, stored_bytes: int, allowed: int = MAX_FILE_PIXELS) -> None:
    """Refuse a file that claims more than `allowed` pixels, and is too small to hold them."""
    if pixels > max(allowed, MAX_PIXELS_PER_BYTE * stored_bytes):
        raise FrameError(
            f"it is past the limit of {allowed // 10**6} megapixels for a file with over "
            f"{MAX_PIXELS_PER_BYTE} pixels to a byte: crop it, split it or save it uncompressed"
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
