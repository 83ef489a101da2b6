"""The few frames that viewers may still ask about, and the share of the CPU that they get."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import cv2

from irsr.runtime.streaming.controls import Controls
from irsr.runtime.streaming.display import Display
from irsr.runtime.streaming.live_page.shot import Shot
from irsr.runtime.streaming.live_page.values import Values
from irsr.runtime.streaming.sinks import Result

_LONGEST_WAIT = 1.0  # seconds. The page takes a much longer silence for a lost link.
_MOST_SENT, _MOST_HELD = 4, 4
# Of one core, for all viewers together: a twentieth of the machine.
_CPU_SHARE = min(0.05 * cv2.getNumberOfCPUs(), 0.5)


class Shelf:
    """Keeps the newest result, the last few that were sent, and those that viewers have frozen."""

    def __init__(self, values: Values, controls: Controls) -> None:
        self._values, self._controls = values, controls
        # A page outlives a restart of irsr, and must not mistake a new frame for one that it has.
        self._run = secrets.token_hex(4)
        self._changed, self._turn = threading.Condition(), threading.Lock()
        self._newest: Shot | None = None
        self._sent: dict[str, Shot] = {}
        self._held: dict[str, Shot] = {}
        self._rested_at, self._closed = 0.0, False

    @property
    def newest_result(self) -> Result | None:
        return self._newest.result if self._newest else None

    def put(self, result: Result) -> None:
        """Take the stream's next result. This never waits for a viewer."""
        received = time.monotonic() - result.stats.latency_ms / 1000
        id = f"{self._run}-{result.stats.frames}"
        with self._changed:
            self._newest = Shot(id, result, received, self._values, self._controls.mapping)
            self._changed.notify_all()

    def shot_after(self, seen: str, lossless: bool) -> Shot | None:
        """Wait a little for another frame than `seen`, and return it with its picture made."""
        with self._changed:
            if not self._changed.wait_for(
                lambda: self._newest and self._newest.id != seen, _LONGEST_WAIT
            ):
                return None
        with self._turn:
            # One that was just made for another viewer costs nothing.
            last = next(reversed(self._sent.values()), None)
            is_resting = time.monotonic() < self._rested_at
            if is_resting and last and last.id != seen and last.has_picture(lossless):
                return last
            with self._after_a_rest():
                shot = self._newest
                assert shot
                shot.picture(lossless)
            self._remember(self._sent, shot, _MOST_SENT)
            return shot

    def find(self, id: str, or_newest: bool) -> Shot | None:
        with self._changed:
            return self._held.get(id) or self._sent.get(id) or (self._newest if or_newest else None)

    def hold(self, shot: Shot) -> Shot:
        """Keep a frozen frame, and return it in the present mapping with its picture made."""
        with self.working():
            if (mapping := self._controls.mapping) is not shot.mapping:
                table = Display(mapping).follow(shot.result.before, 0)
                result = replace(shot.result, table=table)
                shot = Shot(shot.id, result, shot.received, self._values, mapping)
            shot.picture(lossless=True)
        self._remember(self._held, shot, _MOST_HELD)
        return shot

    def keep_held(self, id: str) -> None:
        """Note that a frozen frame is still being looked at, so that others are dropped first."""
        with self._changed:
            if shot := self._held.get(id):
                self._remember(self._held, shot, _MOST_HELD)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Wait for a turn at heavy work."""
        with self._turn, self._after_a_rest():
            yield

    def close(self) -> None:
        # Exiting while a library is in the middle of a picture would abort the process.
        self._closed = True
        with self._turn:
            pass

    @contextmanager
    def _after_a_rest(self) -> Iterator[None]:
        """Rest between jobs in proportion to their cost, so that viewers keep to their share."""
        if not self._closed:
            time.sleep(max(0, self._rested_at - time.monotonic()))
        if self._closed:
            raise ConnectionAbortedError
        start, cpu_before = time.monotonic(), time.thread_time()
        yield
        self._rested_at = start + min((time.thread_time() - cpu_before) / _CPU_SHARE, _LONGEST_WAIT)

    def _remember(self, shots: dict[str, Shot], shot: Shot, most: int) -> None:
        with self._changed:
            shots.pop(shot.id, None)
            shots[shot.id] = shot
            if len(shots) > most:
                del shots[next(iter(shots))]
