"""What a model is given for each frame of a video."""

from __future__ import annotations

from typing import Optional

from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Contract
from irsr.runtime.errors import IrsrError
from irsr.runtime.limits import as_frame
from irsr.runtime.stages import host_stages
from irsr.runtime.stages.bursts import Recent
from irsr.runtime.stages.family import Cleaned
from irsr.runtime.streaming.clean_up import CleanUp
from irsr.runtime.threads import in_turn

DEFAULT_HISTORY, MAX_HISTORY = 12, 32
#: The first arguments of `Upscaler.planes`.
Step = tuple[list[Frame], Optional[Cleaned]]


def check_history_range(history: int | None) -> None:
    """Refuse a history that no model takes."""
    if history is not None and history not in range(1, MAX_HISTORY + 1):
        raise IrsrError(f"history goes from 1 (off) to {MAX_HISTORY} frames, not {history}")


def checked_history(history: int | None, contract: Contract) -> int:
    """Check and return the most frames that the clean-up averages, or else the model's default."""
    cleans = host_stages(contract).restores
    if history is None:
        return DEFAULT_HISTORY if cleans else 1
    check_history_range(history)
    if history > 1 and not cleans:
        raise IrsrError(
            "the clean-up over time is for the `enhance` weights: "
            "choose that model, or leave out --video and --history"
        )
    return history


class Video:
    """Takes a video's frames in order. The model's runs can then overlap."""

    def __init__(self, contract: Contract) -> None:
        self._recent, self._clean_up = Recent(contract), CleanUp()

    def step(self, frame: Frame, history: int) -> Step:
        """Take in the next frame, and return what `Upscaler.planes` takes for it."""
        burst = self._recent.burst(frame := as_frame(frame))
        if history > 1:
            with in_turn(frame.size):
                return burst, self._clean_up.cleaned(frame, history)
        self._clean_up = CleanUp()  # what it knew would be stale once it is turned on again
        return burst, None
