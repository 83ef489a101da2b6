"""Each frame's place in a video, on one clock that starts at zero and never runs backwards."""

from __future__ import annotations

from irsr.runtime.streaming.protocol import Reading, Source

# A network can hold frames back for a few seconds. A step longer than that is the camera's clock.
_LONGEST_DELAY_SECONDS = 10.0


class Timeline:
    """Places frames by their timestamps. Those with none go by arrival if live, or by the rate."""

    def __init__(self, source: Source, real_time: bool) -> None:
        self._has_timestamps, self._period = source.has_timestamps, 1 / source.fps
        self._real_time = real_time
        self._seconds = self._duration = 0.0
        self._timestamp: float | None = None
        self._received: float | None = None

    def expect_new_clock(self) -> None:
        """Note that the source was opened again, so that its timestamps start afresh."""
        self._timestamp = None

    def place(self, reading: Reading, received: float) -> tuple[float, float]:
        """Return the time and the duration of the frame that has just been received."""
        waited = 0.0 if self._received is None else received - self._received
        step = waited if self._real_time else self._duration
        if self._has_timestamps and self._timestamp is not None:
            stated = reading.timestamp - self._timestamp
            is_leap = self._real_time and stated > waited + _LONGEST_DELAY_SECONDS
            step = stated if stated > 0 and not is_leap else step
        self._seconds += step
        self._duration = reading.duration if self._has_timestamps else self._period
        self._timestamp, self._received = reading.timestamp, received
        return self._seconds, self._duration
