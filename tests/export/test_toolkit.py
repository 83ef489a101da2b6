import os
import signal
import threading
from importlib.metadata import requires
from importlib.util import find_spec

import numpy as np
import pytest
from torch import nn

from irsr.export.errors import CompilerError
from irsr.export.layers import CompilerReport
from irsr.export.toolkit import Toolkit
from irsr.export.toolkit_python import toolkit_python
from tests.export.graphs import conv, export, simplified


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    yield
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("blow", "words"),
    [(signal.SIGSEGV, "crashed .Segmentation fault"), (signal.SIGSTOP, "after 2 s")],
)
def test_a_compiler_that_crashes_or_hangs(scratch, blow, words):
    graph = export(conv(8, 8)).SerializeToString()
    with pytest.raises(CompilerError, match=words), Toolkit(timeout=2) as toolkit:
        threading.Timer(0.2, os.kill, [toolkit.process.pid, blow]).start()
        toolkit.compile(graph)
    assert toolkit.process.poll() is not None


def test_a_graph_that_the_compiler_refuses(scratch):
    with pytest.raises(CompilerError, match="rknn-toolkit2 failed"), Toolkit() as toolkit:
        toolkit.compile(b"not a graph")


def test_a_log_without_a_table_is_never_taken_for_a_clean_one():
    with pytest.raises(CompilerError, match="no layer table"):
        CompilerReport.parse("I rknn building done.")


def test_the_simulator_has_real_fp16(scratch):
    with Toolkit() as toolkit:
        toolkit.compile(export(nn.ReLU()).SerializeToString())
        (output,) = toolkit.run([np.full((1, 8, 16, 24), 2049, np.float32)])
    assert (output == 2048).all()


def test_int8_stores_a_shared_kernel_once():
    shared = conv(64, 64)
    graph = simplified(nn.Sequential(*[shared, nn.ReLU()] * 3), (1, 64, 16, 16))
    sample = np.random.default_rng(0).random((1, 64, 16, 16), np.float32)
    with Toolkit() as toolkit:
        report = toolkit.compile(graph.serialised(), [[sample]]).report
    assert 1 <= report.weight_bytes / shared.weight.numel() < 1.5


def test_the_toolkits_own_environment_has_the_release_that_the_extra_names():
    (pin,) = [each for each in requires("irsr") if each.startswith("rknn-toolkit2==")]
    with Toolkit() as toolkit:
        assert pin.startswith(f"rknn-toolkit2=={toolkit.version()};")


@pytest.mark.skipif(bool(find_spec("rknn")), reason="this Python has the toolkit itself")
def test_only_the_first_build_needs_a_network(irsr, tmp_path, monkeypatch):
    ready = toolkit_python()
    monkeypatch.setenv("UV_OFFLINE", "1")
    toolkit_python.cache_clear()
    assert toolkit_python() == ready

    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "empty"))
    toolkit_python.cache_clear()
    outcome = irsr("build", "abpn", "-o", tmp_path / "a.irsr")
    assert outcome.refused("could not be set up", "needs a network")
