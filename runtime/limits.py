"""The largest frame that is accepted, far above any thermal sensor."""

from __future__ import annotations

from irsr.runtime.contract import Size
from irsr.runtime.errors import FrameError

MAX_SIDE = 16384
MAX_PIXELS = 8192 * 8192


def check_frame_size(size: Size) -> None:
    if min(size) < 1:
        raise FrameError(f"the frame is empty ({size})")
    if max(size) > MAX_SIDE or size.width * size.height > MAX_PIXELS:
        raise FrameError(
            f"a {size} frame is past the limit of {MAX_SIDE} pixels a side "
            f"and {MAX_PIXELS // 10**6} megapixels"
        )
