"""A recording: one video file or a series of them, under names that no other file has."""

from __future__ import annotations

import itertools
import logging
import math
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import IrsrError
from irsr.runtime.streaming.encoding import FORMATS, VideoFile
from irsr.runtime.streaming.urls import may_be_url

# A live source's true rate is not known, so a format with a fixed rate gets one above any camera's.
_LIVE_FIXED_RATE = 120.0
_ROUNDING_SECONDS = 1e-6
_log = logging.getLogger(__name__)


class Recording:
    """Writes frames at their own times. No file is made before the first, and none is replaced.

    `name` may hold `strftime` codes, for the time at which each file starts. A new file starts
    every `segment_seconds`. One thread may close it while another writes.
    """

    def __init__(
        self, name: str, fps: float, *, live: bool = False, segment_seconds: float | None = None
    ) -> None:
        if may_be_url(name):
            raise IrsrError("an output cannot be a URL: pipe `-o -` into ffmpeg for that")
        suffix = Path(name).suffix.lower()
        if suffix not in FORMATS:
            raise IrsrError(
                f"{name}: the output is `-`, or a video that ends in {', '.join(FORMATS)}"
            )
        self.name, self.format = name, FORMATS[suffix]
        self._fps = _LIVE_FIXED_RATE if live and not self.format.ticks_per_second else fps
        self._segment_seconds, self._segment = segment_seconds or math.inf, 0
        self._start: float | None = None
        self._file: VideoFile | None = None
        self._file_start = 0.0
        self._wanted, self._numbers = Path(), itertools.count()
        self._lock, self._closed = threading.Lock(), False

    def write(self, picture: Frame, pixel_format: str, seconds: float, duration: float) -> None:
        """Add a picture whose place in the video is `seconds`."""
        with self._lock:
            if not self._closed:
                file = self._file_for(seconds)
                file.write(picture, pixel_format, seconds - self._file_start, duration)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._finish_file()

    def _file_for(self, seconds: float) -> VideoFile:
        self._start = seconds if self._start is None else self._start
        segment = int((seconds - self._start + _ROUNDING_SECONDS) / self._segment_seconds)
        file = self._file
        if not (file and segment == self._segment and file.can_reach(seconds - self._file_start)):
            self._finish_file()
            self._segment, self._file_start = segment, seconds
            self._file = file = VideoFile(self._create(), self.format, self._fps)
        return file

    def _finish_file(self) -> None:
        file, self._file = self._file, None
        if file:
            file.close()

    def _create(self) -> BinaryIO:
        """Create the file under its name, or else under the first free one of NAME-1, NAME-2..."""
        wanted = Path(time.strftime(self.name))
        if wanted != self._wanted:  # otherwise count on, or each segment would try all before it
            self._wanted, self._numbers = wanted, itertools.count()
        with suppress(FileExistsError):  # it is a file, which opening then says more clearly
            wanted.parent.mkdir(parents=True)
        while True:
            number = next(self._numbers)
            path = wanted.with_stem(f"{wanted.stem}-{number}") if number else wanted
            try:
                file = path.open("x+b", buffering=0)  # fails if another program was quicker
            except FileExistsError:
                continue
            _log.info("%srecording to %s", f"{wanted} exists, so " * bool(number), path)
            return file
