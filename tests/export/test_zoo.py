"""The networks that people bring, against the real compiler and its simulator."""

import numpy as np
import onnxruntime
import pytest

from irsr.benchmarks.zoo_networks import ZOO, export_network
from irsr.export.auditing import examine
from irsr.export.auditing.finding import Subject
from irsr.export.from_onnx import OwnGraph
from irsr.export.passes import optimise
from irsr.export.quantisation import compiler_options
from irsr.export.toolkit import Toolkit
from irsr.runtime.contract import Size
from irsr.runtime.stages import host_stages
from irsr.runtime.upscaler import upscale
from tests.frames import scene

SIZE = Size(160, 120)


@pytest.fixture(scope="module")
def toolkit():
    """One for all of the graphs: a whole build of each would spend most of its time starting it."""
    with Toolkit() as toolkit:
        yield toolkit


def check(path, toolkit):
    source = OwnGraph(path, None, None).source(SIZE)
    _, contract = optimise(source.graph, source.contract)
    frame = scene(*SIZE, level=0, span=1, dtype=np.float32)
    report = toolkit.compile(source.graph.serialised(), [], compiler_options("fp16")).report
    inputs = host_stages(contract).prepare(frame[None]).inputs
    assert examine(Subject(source.graph, report, [inputs])).errors == []

    session = onnxruntime.InferenceSession(path)
    (given,) = session.get_inputs()
    due = session.run(None, {given.name: np.tile(frame, (1, given.shape[1], 1, 1))})[0][0].mean(0)
    assert due.std() > 0.01
    error = np.abs(upscale(frame, contract, SIZE, toolkit) - due).max()
    assert error < max(1, np.ptp(due)) / 255


@pytest.mark.parametrize("name", ZOO)
def test_a_published_network_is_all_on_the_npu_and_within_a_level(name, toolkit, tmp_path):
    check(export_network(name, tmp_path), toolkit)


def test_so_is_each_reported_graph(shared, toolkit):
    paths = sorted((shared / "data/reported/graphs").glob("*.onnx"))
    assert paths
    for path in paths:
        check(path, toolkit)
