"""Run with `uv run pytest benchmarks/suites`. Each benchmark that has a target fails below it."""

import cv2
import pytest

from tests.board.conftest import board, wheel_cache  # noqa: F401 (fixtures)
from tests.conftest import npu, shipped, sysroot  # noqa: F401 (fixtures)


@pytest.fixture
def one_thread():
    before = cv2.getNumThreads()
    cv2.setNumThreads(1)
    yield
    cv2.setNumThreads(before)
