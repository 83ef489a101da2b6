"""Run with `uv run pytest benchmarks/suites`. Each benchmark that has a target fails below it."""

import timeit
from unittest import mock

import cv2
import numpy as np
import pytest

from irsr.runtime import Upscaler
from irsr.runtime.arrays import keep_freed_memory
from tests.board.conftest import board, wheel_cache  # noqa: F401 (fixtures)
from tests.conftest import npu, shipped, sysroot  # noqa: F401 (fixtures)

keep_freed_memory()  # as the command does, and the manual advises


@pytest.fixture
def one_thread():
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    yield
    cv2.setNumThreads(before)


@pytest.fixture
def share_of_the_graph(benchmark):
    """Check our rate against that of the shipped graph alone, on every core."""

    def check(seconds_a_frame, frame):
        with Upscaler(backend="onnx") as upscaler:
            run = upscaler.backend.run
            with mock.patch.object(upscaler.backend, "run", wraps=run) as spy:
                upscaler(frame)
            (call,) = spy.call_args_list
            graph = np.median(timeit.repeat(lambda: run(*call.args), number=1, repeat=40))
        benchmark.extra_info["frames a second"] = round(1 / seconds_a_frame, 1)
        target = 0.8 if frame.size >= 256 * 192 else 0.5  # smaller cameras are slow
        share = graph / seconds_a_frame
        benchmark.extra_info[f"of the graph's rate (target {target:.0%})"] = f"{share:.0%}"
        assert share >= target

    return check
