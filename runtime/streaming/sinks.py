"""Where frames go: a pipe, or a video file."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import IrsrError
from irsr.runtime.streaming.display import Display
from irsr.runtime.streaming.pixels import Palette
from irsr.runtime.streaming.recording import Recording


@dataclass(frozen=True)
class Tally:
    frames: int = 0
    dropped: int = 0
    fps: float = 0.0
    #: From when irsr got the frame until its result was ready to go out.
    latency_ms: float = 0.0
    #: Frames that came short or damaged, and were skipped.
    damaged: int = 0

    def __str__(self) -> str:
        lost = f"{self.dropped} dropped" + f", {self.damaged} damaged" * bool(self.damaged)
        return f"{self.frames} frames, {lost}, {self.fps:.1f} a second at the end"


@dataclass(frozen=True)
class Result:
    before: Frame
    after: Frame
    #: Its place in the video, and how long it lasts if no frame follows.
    seconds: float
    duration: float
    display: Display
    palette: Palette
    tally: Tally

    @cached_property
    def table(self) -> Frame | None:
        """From counts to levels, or None if they are levels already. Raw output never needs it."""
        return self.display.table(self.before, self.seconds)

    def levels(self, frame: Frame) -> Frame:
        return frame if self.table is None else self.table.take(frame, mode="clip")

    def encoded(self, pixel_format: str) -> Frame:
        if pixel_format == "gray16le":
            return self.after.astype("<u2", copy=False)
        return getattr(self.palette, pixel_format)(self.levels(self.after))


class Sink(Protocol):
    def write(self, result: Result) -> None: ...

    def close(self) -> None: ...


def _require_even(frame: Frame, what: str) -> None:
    if len(frame) % 2 or frame.shape[1] % 2:
        raise IrsrError(f"{what} needs even sides, not {frame.shape[1]}x{len(frame)}")


@dataclass
class Pipe:
    """Whole raw frames on a file descriptor."""

    descriptor: int
    pixel_format: str

    def write(self, result: Result) -> None:
        if self.pixel_format == "nv12":
            _require_even(result.after, "nv12")
        rest = np.ascontiguousarray(result.encoded(self.pixel_format)).data.cast("B")
        while rest:
            rest = rest[os.write(self.descriptor, rest) :]

    def close(self) -> None:
        """The descriptor is its owner's to close."""


@dataclass
class Recorder:
    """Results in a recording. `pixel_format` says what is kept: counts, or the mapped picture."""

    recording: Recording
    pixel_format: str

    def write(self, result: Result) -> None:
        pixel_format = self.recording.format.pixel_format_for(self.pixel_format)
        if pixel_format == "nv12":
            _require_even(result.after, "H.264")
        picture = result.encoded(pixel_format)
        self.recording.write(picture, pixel_format, result.seconds, result.duration)

    def close(self) -> None:
        self.recording.close()
