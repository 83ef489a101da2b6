import sys
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from msgspec import structs

from irsr.cli import options
from irsr.runtime import Upscaler
from irsr.runtime.backends.protocol import Traits
from irsr.runtime.contract import Size
from tests.streaming.pages import Served

STREAM = [sys.executable, "-m", "irsr.cli", "stream"]


class NoDetail:
    traits = Traits("test")

    def run(self, inputs):
        return [np.zeros((1, 16, *inputs[0].shape[2:]), np.float32)]

    def close(self):
        pass


@pytest.fixture
def instant(shipped):
    """The real host stages around a graph that takes no time, for tests of the frames' flow."""
    small = replace(shipped, manifest=structs.replace(shipped.manifest, padded_size=Size(64, 64)))
    return Upscaler(small, lambda _: NoDetail())


@pytest.fixture
def run_stream(irsr, instant, tmp_path, monkeypatch):
    """`irsr stream` in this process and in `tmp_path`, with the graph that takes no time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(options, "load_bundle", lambda *_, **__: instant.bundle)
    monkeypatch.setattr(options, "open_upscaler", lambda *_, **__: instant)
    return partial(irsr, "stream")


@pytest.fixture
def serve(instant):
    """Starts streams with a live page, as `Served` does, and ends them after the test."""
    with ExitStack() as stack:

        def start(*arguments, upscaler=instant, **options):
            return stack.enter_context(closing(Served(upscaler, *arguments, **options)))

        yield start


@pytest.fixture(scope="session")
def quick_bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("quick") / "a.irsr"
    pytest.importorskip("irsr.export").build("eirsr-t-opt", path, size="320x256")
    return path
