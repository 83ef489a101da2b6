"""What is accepted as a frame or a burst. The limits are far above any thermal sensor."""

from __future__ import annotations

import logging
from collections.abc import Sequence

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Contract, Size
from irsr.runtime.errors import FrameError

MAX_SIDE = 16384
MAX_PIXELS = 8192 * 8192
MAX_BURST_PIXELS = 4 * MAX_PIXELS
MAX_FILE_PAGES, MAX_FILE_PIXELS = 30_000, 8 * MAX_PIXELS
MAX_TEXT_BYTES = 128 << 20

_log = logging.getLogger(__name__)


def check_frame_size(size: Size) -> None:
    if min(size) < 1:
        raise FrameError(f"the frame is empty ({size})")
    if max(size) > MAX_SIDE or size.width * size.height > MAX_PIXELS:
        raise FrameError(
            f"a {size} frame is past the limit of {MAX_SIDE} pixels a side "
            f"and {MAX_PIXELS // 10**6} megapixels"
        )


def check_file_size(pages: int, pixels: int) -> None:
    if pages > MAX_FILE_PAGES or pixels > MAX_FILE_PIXELS:
        raise FrameError(
            f"it is past the limit of {MAX_FILE_PAGES} pages and {MAX_FILE_PIXELS // 10**6} "
            "megapixels for one file"
        )


def check_burst_size(count: int, frame: Frame) -> None:
    if count * frame.size > MAX_BURST_PIXELS:
        raise FrameError(f"the burst is past the limit of {MAX_BURST_PIXELS // 10**6} megapixels")


def as_frame(given: Frame | Sequence[Frame]) -> Frame:
    """The frame in this machine's byte order, with its mask if it has one."""
    frame = np.asarray(given)
    if frame.ndim != 2 or frame.dtype.kind not in "uif":
        raise FrameError(
            f"a frame is a 2-D array of numbers, not {frame.dtype} of shape {frame.shape}"
        )
    check_frame_size(Size(frame.shape[1], frame.shape[0]))
    frame = np.ascontiguousarray(frame, frame.dtype.newbyteorder("="))
    return np.ma.MaskedArray(frame, given.mask) if isinstance(given, np.ma.MaskedArray) else frame


def as_burst(given: Frame | Sequence[Frame], contract: Contract) -> list[Frame]:
    alone = isinstance(given, np.ndarray) and given.ndim == 2
    frames = [as_frame(each) for each in ([given] if alone else given)]
    least = 1 if contract.any_frames else contract.frames
    if len(frames) < least:
        raise FrameError(
            f"the model takes bursts of {least} frames, and this has {len(frames)}: "
            "add frames, or build it with --frames"
        )
    if len(frames) > contract.frames and not contract.any_frames:
        _log.warning("using the first %d of %d frames", contract.frames, len(frames))
        frames = frames[: contract.frames]
    kinds = dict.fromkeys(f"{f.shape[1]}x{f.shape[0]} {f.dtype}" for f in frames)
    if len(kinds) > 1:
        raise FrameError(f"a burst's frames must match in size and type, not {' and '.join(kinds)}")
    check_burst_size(len(frames), frames[0])
    return frames
