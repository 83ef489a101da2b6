"""Measuring a bundle where it runs: the time of each stage, frames a second, and the sensors."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from irsr.board.sampling import Histogram, Sampler
from irsr.board.sensors import Sensor, discover
from irsr.evaluation.video_probes import hand_held, noisy
from irsr.runtime.arrays import Frame, Output, Tensor
from irsr.runtime.backends.npu import CORES, NpuBackend
from irsr.runtime.backends.protocol import Backend
from irsr.runtime.bundle import Bundle
from irsr.runtime.bundle.selftest import self_test_frame, self_test_inputs
from irsr.runtime.progress import Bar
from irsr.runtime.streaming.video import Video, checked_history
from irsr.runtime.upscaler import Upscaler, upscale

_WARM_UP_SECONDS = 1.0  # the NPU's load is averaged over this long, and clocks take time to rise
_SHAKE = 8  # pixels
_LONGEST_IDLE_SECONDS, _LONGEST_RATE_SECONDS = 60.0, 20.0


@dataclass
class Timings:
    """The times of frames that ran one at a time, from one thread."""

    #: For "prepare", "graph", "finish" and "total"; on the NPU also "npu" and "copies".
    #: For a model that has a clean-up over time, also "clean_up".
    milliseconds: dict[str, Histogram] = field(default_factory=lambda: defaultdict(Histogram))
    frames: int = 0
    seconds: float = 0.0


@dataclass(frozen=True)
class Profile:
    """Everything that was measured of one bundle on a board."""

    timings: Timings
    #: By the number of cores, with the host stages overlapped.
    frames_a_second: dict[int, float]
    allocated_bytes: int
    versions: dict[str, str]
    sensors: dict[str, Sensor]
    missing_sensors: dict[str, str]
    idle: Sampler
    loaded: Sampler


class Stopwatch:
    """Runs a bundle's own frame through a back end, and times each stage of the real path."""

    def __init__(self, bundle: Bundle, backend: Backend) -> None:
        self._manifest, self._backend, self._frame = bundle.manifest, backend, raw_burst(bundle)
        self.traits, self.timings = backend.traits, Timings()
        self._graph_began = self._graph_ended = 0.0

    def warm_up(self, seconds: float) -> None:
        self.repeat(min(seconds, _WARM_UP_SECONDS))
        self.timings = Timings()

    def repeat(self, seconds: float, enough: Callable[[], bool] = lambda: True) -> Timings:
        """Time frames for `seconds`, and then until `enough` agrees."""
        start, manifest = time.perf_counter(), self._manifest
        for _ in _ticks(seconds, f"timing {manifest.size}", enough):
            began = time.perf_counter()
            upscale(self._frame, manifest.contract, manifest.padded_size, self)
            ended = time.perf_counter()
            self.record(
                prepare=self._graph_began - began,
                graph=self._graph_ended - self._graph_began,
                finish=ended - self._graph_ended,
                total=ended - began,
            )
            self.timings.frames += 1
        self.timings.seconds += time.perf_counter() - start
        return self.timings

    def time_clean_up(self) -> None:
        """Time the clean-up over time on a hand-held video, if the model has one."""
        contract = self._manifest.contract
        if (history := checked_history(None, contract)) > 1:
            video, scene = Video(contract), np.pad(self._frame[0], _SHAKE, "reflect").astype("f4")
            for frame in noisy(hand_held(scene, history, _SHAKE)):
                counts, began = frame.astype(np.uint16), time.perf_counter()
                video.step(counts, history)
                self.record(clean_up=time.perf_counter() - began)

    def run(self, inputs: list[Tensor]) -> Sequence[Output]:
        self._graph_began = time.perf_counter()
        outputs = self._backend.run(inputs)
        self._graph_ended = time.perf_counter()
        return outputs

    def close(self) -> None:
        self._backend.close()

    def record(self, **seconds: float) -> None:
        """Add one run's seconds to the times of the stages that are named."""
        for stage, value in seconds.items():
            self.timings.milliseconds[stage].add(1000 * value)


def profile(bundle: Bundle, seconds: float) -> Profile:
    """Measure as the paper does, on one core for `seconds`, and then the rate on more cores."""
    sensors, missing = discover()
    with Sampler(sensors) as idle:
        for _ in _ticks(min(seconds / 2, _LONGEST_IDLE_SECONDS), "idle", idle.heard_from_all):
            time.sleep(0.05)
    with closing(NpuBackend(bundle, cores=1)) as backend:
        stopwatch = Stopwatch(bundle, backend)
        backend.observer = lambda npu, copies: stopwatch.record(npu=npu, copies=copies)
        stopwatch.warm_up(seconds)
        with Sampler(sensors) as loaded:
            timings = stopwatch.repeat(seconds, loaded.heard_from_all)
        stopwatch.time_clean_up()
        allocated = backend.allocated_bytes()
    rates = {
        cores: frame_rate(bundle, cores, min(seconds / 2, _LONGEST_RATE_SECONDS))
        for cores in range(1, CORES + 1)
    }
    return Profile(timings, rates, allocated, backend.versions, sensors, missing, idle, loaded)


def frame_rate(bundle: Bundle, cores: int, seconds: float) -> float:
    """Measure frames a second on that many NPU cores, with the host's work overlapped."""
    frame = raw_burst(bundle)
    with Upscaler(bundle, "npu", cores) as upscaler:
        # Frames finish in bunches of one a core, so whole bunches of a full pipeline are timed.
        lead = upscaler.frames_in_flight
        count, first, last = 0, 0.0, 0.0
        frames = (frame for _ in _ticks(seconds, f"{cores} cores", lambda: count >= lead + cores))
        for count, _ in enumerate(upscaler.map(frames), 1):
            if count == lead:
                first = time.perf_counter()
            elif count % cores == 0:
                last, counted = time.perf_counter(), count - lead
    return counted / (last - first)


def layer_table(bundle: Bundle) -> str:
    """Return librknnrt's time for each layer, from a run of its own, since that is slower."""
    inputs = self_test_inputs(bundle)
    with closing(NpuBackend(bundle, cores=1, layer_times=True)) as backend:
        backend.run(inputs)
        return backend.layer_table(inputs)


def raw_burst(bundle: Bundle) -> Frame:
    """Make a drifting burst of raw counts, with the bundle's size and number of frames."""
    (width, height), contract = bundle.manifest.size, bundle.manifest.contract
    frame = (7000 + self_test_frame(bundle)[:height, :width]).astype("uint16")
    return np.stack([np.roll(frame, shift, axis=1) for shift in range(contract.frames)])


def _ticks(seconds: float, label: str, enough: Callable[[], bool]) -> Iterator[None]:
    """Yields at least once, and then until the time is up and `enough` agrees."""
    start, shape = time.perf_counter(), "{l_bar}{bar}| {elapsed}<{remaining}"
    with Bar(desc=label, total=seconds, bar_format=shape) as progress:
        while True:
            yield
            elapsed = time.perf_counter() - start
            progress.update(min(elapsed, seconds) - progress.n)
            if elapsed >= seconds and enough():
                return
