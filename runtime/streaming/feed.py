"""Frames on their way in. A live source keeps only its newest, and any other loses none."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import FrameError
from irsr.runtime.streaming.sources import Source

_RETRY_SECONDS, _LONGEST_GOODBYE = 1.0, 1.0
_log = logging.getLogger(__name__)


class Arrival(NamedTuple):
    frame: Frame
    #: When irsr got it, by `time.monotonic`.
    received: float
    #: Its place in the video.
    seconds: float


class Feed:
    """Reads a source on a thread of its own, one frame ahead."""

    def __init__(self, source: Source, live: bool) -> None:
        self.live, self.dropped = live or source.reopen is not None, 0
        self._source, self._changed = source, threading.Condition()
        self._waiting: Arrival | None = None
        self._ended, self._stopped = False, threading.Event()
        self._error: Exception | None = None
        # A daemon, since nothing can interrupt a read from a pipe or a camera.
        self._reader = threading.Thread(target=self._read, name="irsr-source", daemon=True)
        self._reader.start()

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
        # Exiting while OpenCV is in the middle of a frame would abort the process.
        self._reader.join(_LONGEST_GOODBYE)

    def _end(self) -> None:
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _read(self) -> None:
        start, source = time.monotonic(), self._source
        # A file that stands in for a camera is played at its own rate.
        paced = self.live and bool(source.files) and all(path.is_file() for path in source.files)
        try:
            for number, frame in enumerate(self._frames()):
                due = start + number / source.fps
                if self._stopped.wait(paced * max(0, due - time.monotonic())):
                    return
                now = time.monotonic()
                # Copied, because a camera loop often refills one buffer.
                self._offer(Arrival(frame.copy(), now, (now if self.live else due) - start))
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

    def _frames(self) -> Iterator[Frame]:
        source = self._source
        yield from source.frames
        while source.reopen:
            _log.warning("irsr: lost %s, and waiting for it", source.name)
            if (reopened := self._reopened(source)) is None:
                return
            source = reopened
            yield from source.frames

    def _reopened(self, source: Source) -> Source | None:
        while source.reopen and not self._stopped.wait(_RETRY_SECONDS):
            try:
                return source.reopen()
            except FrameError:
                continue
        return None
