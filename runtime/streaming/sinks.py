"""Where frames go: a pipe, or a video file."""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import IrsrError
from irsr.runtime.streaming.display import Display
from irsr.runtime.streaming.pixels import Palette

#: Each container's codec. Only FFV1 is lossless, and holds 16 bits.
CODECS = {".mkv": "FFV1", ".mp4": "mp4v", ".avi": "MJPG"}


@dataclass(frozen=True)
class Tally:
    frames: int = 0
    dropped: int = 0
    fps: float = 0.0
    #: From when irsr got the frame until its result was ready to go out.
    latency_ms: float = 0.0

    def __str__(self) -> str:
        return f"{self.frames} frames, {self.dropped} dropped, {self.fps:.1f} a second at the end"


@dataclass(frozen=True)
class Result:
    before: Frame
    after: Frame
    #: Its place in the video.
    seconds: float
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


class VideoFile:
    """Written in place, so that a recording outlives a crash as far as its container allows."""

    def __init__(self, path: Path, pixel_format: str, fps: float) -> None:
        if path.suffix.lower() not in CODECS:
            raise IrsrError(
                f"{path}: the output is `-`, or a video that ends in {', '.join(CODECS)}"
            )
        self._path, self._codec, self._fps = path.absolute(), CODECS[path.suffix.lower()], fps
        if pixel_format == "gray16le" and self._codec != "FFV1":
            raise IrsrError(f"{path} cannot hold 16 bits: write a .mkv")
        self._format = "bgr24" if pixel_format in ("nv12", "rgb24") else pixel_format
        self._writer: cv2.VideoWriter | None = None
        self._frames = 0

    def write(self, result: Result) -> None:
        picture = result.encoded(self._format)
        self._writer = self._writer or self._open(picture)
        self._writer.write(picture)
        self._frames += 1

    def _open(self, picture: Frame) -> cv2.VideoWriter:
        _require_even(picture, "a video file")  # OpenCV would crop it
        self._path.parent.mkdir(parents=True, exist_ok=True)
        options = [cv2.VIDEOWRITER_PROP_IS_COLOR, int(picture.ndim == 3)]
        options += [cv2.VIDEOWRITER_PROP_DEPTH, cv2.CV_16U if picture.itemsize == 2 else cv2.CV_8U]
        codec, size = cv2.VideoWriter.fourcc(*self._codec), picture.shape[1::-1]
        writer = cv2.VideoWriter(str(self._path), cv2.CAP_FFMPEG, codec, self._fps, size, options)
        if not writer.isOpened():
            raise IrsrError(f"cannot write {self._path}")
        return writer

    def close(self) -> None:
        if self._writer:
            self._writer.release()
            # OpenCV reports no failure to write, so the file's own index has to show it.
            written = cv2.VideoCapture(str(self._path), cv2.CAP_FFMPEG)
            if written.get(cv2.CAP_PROP_FRAME_COUNT) < 0.99 * self._frames:
                raise IrsrError(f"{self._path} is incomplete: is the disk full?")
