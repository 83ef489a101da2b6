"""Which frames a model takes. A single frame is a burst of one.

A model with a fixed count takes the first frames of a longer burst, and refuses a shorter one.
Only at the start of a video, where every frame must give a result, is the oldest frame repeated.
"""

from __future__ import annotations

import logging
from collections import deque
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Contract
from irsr.runtime.errors import FrameError
from irsr.runtime.limits import as_frame, check_burst_size

Item = TypeVar("Item")
_log = logging.getLogger(__name__)


def as_burst(given: Frame | Sequence[Any], contract: Contract) -> list[Frame]:
    """Check one frame or several, and return those that the model takes."""
    several = np.ndim(given[:1] if isinstance(given, Sequence) else given) == 3 and len(given)
    # Several frames for a single-frame model are usually a colour picture, and are refused as one.
    is_burst = several and (contract.is_burst or len(given) == 1)
    frames = taken([as_frame(each) for each in (given if is_burst else [given])], contract)
    if len(frames) < contract.frames and not contract.any_frames:
        raise FrameError(
            f"the model takes bursts of {contract.frames} frames, and this has {len(frames)}: "
            "add frames, or build it with --frames"
        )
    kinds = dict.fromkeys((frame.shape, frame.dtype) for frame in frames)
    if len(kinds) > 1:
        listed = " and ".join(f"{shape[1]}x{shape[0]} {dtype}" for shape, dtype in kinds)
        raise FrameError(f"a burst's frames must match in size and type, not {listed}")
    check_burst_size(len(frames), frames[0])
    return frames


def taken(frames: list[Item], contract: Contract, which: str | None = "first") -> list[Item]:
    """Drop the frames that the model has no room for. `which` names the rest in a notice."""
    if contract.any_frames or len(frames) <= contract.frames:
        return frames
    if which:
        _log.warning("using the %s %d of %d frames", which, contract.frames, len(frames))
    return frames[: contract.frames]


class Recent:
    """The latest frames of a video, for a model to take as a burst."""

    def __init__(self, contract: Contract, length: int | None = None) -> None:
        self._length, self._fills = length or contract.frames, not contract.any_frames
        self._frames: deque[Frame] = deque(maxlen=self._length)

    def burst(self, frame: Frame) -> list[Frame]:
        """Take in the next frame, and return it with those just before it, newest first."""
        self._frames.appendleft(frame)
        lacking = self._fills * (self._length - len(self._frames))
        return [*self._frames, *[self._frames[-1]] * lacking]
