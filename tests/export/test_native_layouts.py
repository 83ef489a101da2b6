"""Bundles whose tensors need every kind of padding, through the stand-in library."""

from contextlib import closing

import numpy as np
import pytest

from irsr.export import build
from irsr.runtime.backends import open_backend
from irsr.runtime.bundle.selftest import self_test, self_test_inputs
from tests.export.graphs import export, small_upscaler


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("model", ["eirsr-t-opt", "rgb"])
def test_the_npu_matches_onnxruntime(npu, tmp_path, model, precision):
    if model == "rgb":  # rows of 75 pixels, planes of 75x51 and 27 channels: none is aligned
        bundle = build(
            export(small_upscaler(3, 3), (1, 3, 51, 75), tmp_path / "a.onnx"), precision=precision
        )
    else:  # 40 packed pixels a row, which INT8 pads to 48
        bundle = build(model, size="80x60", precision=precision)
    inputs = self_test_inputs(bundle)
    (expected,) = open_backend(bundle, "onnx").run(inputs)
    with closing(open_backend(npu.register(bundle), "npu")) as backend:
        (actual,) = backend.run(inputs)
        assert precision == "int8" or self_test(bundle, backend).passed
    step = 1.5 * np.ptp(expected) / 255 if precision == "int8" else np.ptp(expected) / 2048
    assert 0 < np.sqrt(np.mean((actual - expected) ** 2)) < step
    assert np.abs(actual - expected).max() < 5 * step
