"""Where frames go: a pipe, or a video file."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import IrsrError
from irsr.runtime.records import Record
from irsr.runtime.streaming.pixels import Palette
from irsr.runtime.streaming.recording import Recording


class StreamStats(Record):
    """How a stream has gone so far."""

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
    """One frame of a stream, before and after upscaling."""

    before: Frame
    after: Frame
    #: Its place in the video, and how long it lasts if no frame follows.
    seconds: float
    duration: float
    #: From counts to the 256 levels that are shown, or None if they are levels already.
    table: Frame | None
    palette: Palette
    stats: StreamStats

    def levels(self, frame: Frame) -> Frame:
        """Map `before`, `after` or any frame in their units to the display's levels."""
        return frame if self.table is None else self.table.take(frame, mode="clip")

    def encoded(self, pixel_format: str) -> Frame:
        """Return `after` as "gray16le" (its counts), or as "gray", "rgb24", "bgr24" or "nv12"."""
        if pixel_format == "gray16le":
            return self.after.astype("<u2", copy=False)
        return getattr(self.palette, pixel_format)(self.levels(self.after))


class Sink(Protocol):
    """Somewhere that a stream's results go."""

    def write(self, result: Result) -> None: ...

    def close(self) -> None: ...


def _require_even(frame: Frame, what: str) -> None:
    if len(frame) % 2 or frame.shape[1] % 2:
        raise IrsrError(f"{what} needs even sides, not {frame.shape[1]}x{len(frame)}")


@dataclass
class Pipe:
    """Writes whole raw frames to a file descriptor."""

    descriptor: int
    pixel_format: str

    def write(self, result: Result) -> None:
        if self.pixel_format == "nv12":
            _require_even(result.after, "nv12")
        rest = np.ascontiguousarray(result.encoded(self.pixel_format)).data.cast("B")
        while rest:
            rest = rest[os.write(self.descriptor, rest) :]

    def close(self) -> None:
        """Do nothing: the descriptor is its owner's to close."""


@dataclass
class Recorder:
    """Writes results to a recording. `pixel_format` chooses counts or the mapped picture."""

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
