"""torch = onnxruntime = RKNN simulator, for each registered model but the full `eirsr`."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper

from irsr.export import build, verify
from irsr.export.graph import Graph
from irsr.export.toolkit import Toolkit
from irsr.models.registry import MODELS
from irsr.runtime import Bundle
from irsr.runtime.backends.onnx import OnnxBackend
from irsr.runtime.bundle import ONNX_ENTRY
from irsr.runtime.bundle.selftest import self_test
from tests.conftest import random_weights
from tests.export.graphs import attention_alone, simplified


# `eirsr` is `eirsr-t`'s blocks several times over, and takes minutes to compile.
@pytest.fixture(scope="module", params=[name for name in MODELS if name != "eirsr"])
def bundle(request, tmp_path_factory):
    model = MODELS[request.param]
    weights, size = model.shipped_weights(model.scales[0]).get("default"), "160x120"
    if weights is None:
        small, size = {"width": 10, "blocks": 1, "frames": 3}, "64x64"
        if model.name == "eirsr-t":
            small, size = {"strips": 1}, "32x32"
        path = tmp_path_factory.mktemp("weights") / "random.safetensors"
        weights = random_weights(model.name, path, **small)
    return build(model.name, size=size, weights=weights)


def kernels(bundle):
    graph = Graph(onnx.load_from_string(bundle.entries[ONNX_ENTRY]))
    layers = [node for node in graph.nodes("Conv", "Gemm") if "/taps." not in node.name]
    taps = [node for node in graph.nodes("Conv") if "/taps.12/" in node.name]  # 25 are one layer
    return list(dict.fromkeys(node.input[1] for node in (*taps, *layers)))


def disturbed(bundle, kernel, fraction):
    model = onnx.load_from_string(bundle.entries[ONNX_ENTRY])
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == kernel)
    values = numpy_helper.to_array(tensor)
    noise = np.random.default_rng(0).standard_normal(values.shape, np.float32)
    tensor.CopyFrom(numpy_helper.from_array(values + fraction * values.std() * noise, kernel))
    return replace(bundle, entries={**bundle.entries, ONNX_ENTRY: model.SerializeToString()})


def test_all_three_agree_and_every_layer_is_on_the_npu(bundle):
    exact, simulated = bundle.manifest.parity.checks
    assert exact.error < simulated.error <= simulated.limit
    assert {layer.placement for layer in bundle.manifest.audit.layers} == {"NPU"}
    assert bundle.entries["model.rknn"].startswith(b"RKNN")


def test_disturbing_any_one_layer_by_a_tenth_fails_the_check(bundle):
    for kernel in kernels(bundle):
        wrong = disturbed(bundle, kernel, 0.1)
        assert not self_test(wrong, OnnxBackend(wrong.entries[ONNX_ENTRY])).passed, kernel


def test_attention_alone_agrees_and_spans_rows_and_columns():
    block, shape = attention_alone(), (1, 16, 8, 10)
    tokens = torch.randn(shape, requires_grad=True)
    expected = block(tokens)
    with Toolkit() as toolkit:
        toolkit.compile(simplified(block, shape).serialised())
        (simulated,) = toolkit.run([tokens.detach().numpy()])
    assert np.allclose(simulated, expected.detach(), atol=1e-2)
    expected[0, 0, 0, 0].backward()
    assert tokens.grad[0, :, -1, -1].abs().max() > 1e-5


def test_the_simulators_check_is_tight_too(bundle):
    result = verify(disturbed(bundle, kernels(bundle)[-1], 0.2))
    assert [check.passed for check in result.checks] == [False, False]


def test_verify_passes_the_shipped_bundle_and_fails_a_wrong_one(irsr, small_bundle, tmp_path):
    outcome = irsr("verify", "--size=160x120", "--json")
    assert outcome.status == 0
    assert [check["backend"] for check in json.loads(outcome.out)["checks"]] == [
        "onnx",
        "simulator",
    ]
    disturbed(small_bundle, kernels(small_bundle)[0], 0.02).save(tmp_path / "wrong.irsr")
    outcome = irsr("verify", tmp_path / "wrong.irsr")
    assert (outcome.status, outcome.out.count("FAILED")) == (1, 3)


def test_the_shipped_bundle_is_in_step_with_the_weights(irsr, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert irsr("demo").status == 0
    written = {str(path.relative_to(tmp_path / "demo")) for path in tmp_path.rglob("*.*")}
    assert written == {"eirsr-t-opt.irsr", "before-after.png", "scene.tiff"}

    fresh, shipped = Bundle.load(tmp_path / "demo/eirsr-t-opt.irsr"), Bundle.load()
    for field in ("contract", "size", "precision", "estimate"):
        assert getattr(fresh.manifest, field) == getattr(shipped.manifest, field)
    # The fresh self-test holds what torch computes from today's weights.
    assert self_test(fresh, OnnxBackend(shipped.entries[ONNX_ENTRY])).passed
