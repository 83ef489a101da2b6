"""Frames on their way in. A live source keeps only its newest, and any other loses none."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import FrameError
from irsr.runtime.streaming.protocol import Source
from irsr.runtime.streaming.timeline import Timeline

_RETRY_SECONDS, _LONGEST_GOODBYE, _MOST_CATCHING_UP = 1.0, 1.0, 1.0
_log = logging.getLogger(__name__)


class Arrival(NamedTuple):
    """A frame as it came from the source, with its times."""

    frame: Frame
    #: When irsr got it, by `time.monotonic`.
    received: float
    #: Its place in the video, and how long it lasts if no frame follows.
    seconds: float
    duration: float


class Feed:
    """Reads a source on a thread of its own, one frame ahead.

    `on_arrival` is called on that thread with every frame, even one that is then dropped.
    """

    def __init__(
        self, source: Source, live: bool, on_arrival: Callable[[Arrival], None] | None = None
    ) -> None:
        self.live, self.dropped = live or source.reopen is not None, 0
        self._on_arrival, self._damaged_earlier = on_arrival, 0
        self._source, self._changed = source, threading.Condition()
        self._waiting: Arrival | None = None
        self._ended, self._stopped = False, threading.Event()
        self._error: Exception | None = None
        # A daemon, since nothing can interrupt a read from a pipe or a camera.
        self._reader = threading.Thread(target=self._read, name="irsr-source", daemon=True)
        self._reader.start()

    @property
    def damaged(self) -> int:
        """How many frames the source has skipped, however often it was opened."""
        with self._changed:
            return self._damaged_earlier + self._source.reading.damaged

    def __iter__(self) -> Iterator[Arrival]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._ended)
                arrival, self._waiting = self._waiting, None
                self._changed.notify_all()
            if arrival is None:
                break
            yield arrival
        if self._error:
            raise self._error

    def close(self) -> None:
        self._stopped.set()
        self._end()
        # Exiting while a library is in the middle of a frame would abort the process.
        self._reader.join(_LONGEST_GOODBYE)

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _read(self) -> None:
        start, source = time.monotonic(), self._source
        # A file that stands in for a camera is played at its own rate.
        paced = self.live and is_stored(source)
        timeline, first = Timeline(source, self.live and not paced), None
        try:
            for frame in self._frames(timeline):
                first = frame if first is None else first
                _check(frame, first, source.name)
                seconds, duration = timeline.place(self._source.reading, time.monotonic())
                # After irsr was suspended, a file plays on from there and does not race ahead.
                start = max(start, time.monotonic() - seconds - _MOST_CATCHING_UP)
                if self._stopped.wait(paced * max(0, start + seconds - time.monotonic())):
                    return
                # Copied, because a camera loop often refills one buffer.
                arrival = Arrival(frame.copy(), time.monotonic(), seconds, duration)
                self._offer(arrival)
                if self._on_arrival:
                    self._on_arrival(arrival)
        except Exception as error:  # raised again on the thread that takes the frames
            self._error = error
        finally:
            self._end()

    def _offer(self, arrival: Arrival) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.live or self._ended or not self._waiting)
            self.dropped += bool(self._waiting) and not self._ended
            self._waiting = arrival
            self._changed.notify_all()

    def _frames(self, timeline: Timeline) -> Iterator[Frame]:
        yield from self._source.frames
        while self._source.reopen:
            _log.warning("irsr: lost %s, and waiting for it", self._source.name)
            if (reopened := self._reopened(self._source)) is None:
                return
            with self._changed:
                self._damaged_earlier, self._source = self.damaged, reopened
            timeline.expect_new_clock()
            yield from reopened.frames

    def _reopened(self, source: Source) -> Source | None:
        while source.reopen and not self._stopped.wait(_RETRY_SECONDS):
            try:
                return source.reopen()
            except FrameError:
                continue
        return None


def is_stored(source: Source) -> bool:
    """Return whether a source's frames lie in files, and do not come from a pipe or a device."""
    return bool(source.files) and all(path.is_file() for path in source.files)


def _check(frame: Frame, first: Frame, name: str) -> None:
    if frame.dtype not in (np.uint8, np.uint16):
        raise FrameError(f"{name} holds {frame.dtype} frames: use `irsr upscale` for those")
    if (frame.shape, frame.dtype) != (first.shape, first.dtype):
        raise FrameError(f"the frames of {name} changed from {_kind(first)} to {_kind(frame)}")


def _kind(frame: Frame) -> str:
    return f"{'x'.join(map(str, frame.shape[::-1]))} {frame.dtype}"
