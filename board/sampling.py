"""Statistics over a run of any length, in bounded memory."""

from __future__ import annotations

import math
import threading
import time
from collections import Counter
from dataclasses import dataclass

from irsr.board.sensors import Sensor, UnavailableError

_INTERVAL_SECONDS = 0.1


class Histogram:
    """Counts values to four significant digits: at most 9,000 bins for each power of ten."""

    def __init__(self) -> None:
        self._counts: Counter[float] = Counter()

    def add(self, value: float) -> None:
        self._counts[float(f"{value:.4g}")] += 1

    def percentile(self, percent: float) -> float:
        rank = math.ceil(percent / 100 * sum(self._counts.values()))
        for value in sorted(self._counts):
            rank -= self._counts[value]
            if rank <= 0:
                return value
        raise ValueError("the histogram is empty")


@dataclass
class Summary:
    """The lowest, mean and highest of a sensor's readings."""

    count: int = 0
    mean: float = 0.0
    lowest: float = math.inf
    highest: float = -math.inf

    def add(self, value: float) -> None:
        self.count += 1
        self.mean += (value - self.mean) / self.count
        self.lowest, self.highest = min(self.lowest, value), max(self.highest, value)


class Sampler:
    """Reads sensors for as long as it is entered. Each has a thread, as some take half a second."""

    def __init__(self, sensors: dict[str, Sensor]) -> None:
        self.readings: dict[str, dict[str, Summary]] = {kind: {} for kind in sensors}
        #: The last error of each sensor that gave one.
        self.failures: dict[str, str] = {}
        #: When it was entered and left, in seconds since 1970.
        self.window = [0.0, 0.0]
        self._stop = threading.Event()
        # Daemons: after Ctrl-C in the middle of `__enter__`, nothing would stop them.
        self._threads = [
            threading.Thread(target=self._watch, args=item, daemon=True) for item in sensors.items()
        ]

    def heard_from_all(self) -> bool:
        """Return whether each sensor has given a reading or failed."""
        return all(values or kind in self.failures for kind, values in self.readings.items())

    def __enter__(self) -> Sampler:
        self.window[0] = time.time()
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.window[1] = time.time()
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _watch(self, kind: str, sensor: Sensor) -> None:
        while not self._stop.wait(_INTERVAL_SECONDS):
            try:
                values = sensor.read()
            except UnavailableError as reason:
                self.failures[kind] = str(reason)
                continue
            if not self._stop.is_set():  # or the reading ran past the end of the load
                for name, value in values.items():
                    self.readings[kind].setdefault(name, Summary()).add(value)
