import timeit

import cv2
import numpy as np
import pytest

from irsr.runtime.backends import open_backend
from irsr.runtime.backends.native_tensor import NativeTensor
from irsr.runtime.backends.rknn_api import Layout, TensorAttributes
from irsr.runtime.stages import host_stages
from tests.frames import scene


def native(tensor, precision):
    """The layout that librknnrt gives such a tensor: groups of 16 bytes."""
    code, group = {"fp16": (1, 8), "int8": (2, 16)}[precision]
    _, channels, rows, columns = tensor.shape
    attributes = TensorAttributes(n_dims=5, fmt=Layout.NC1HWC2, type=code, scale=0.01, zp=-3)
    attributes.dims[:5] = dims = 1, -(-channels // group), rows, columns, group
    attributes.size_with_stride = 16 * int(np.prod(dims[:4]))
    return NativeTensor(attributes, list(tensor.shape))


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_all_host_work_around_a_640x512_run(benchmark, one_thread, shipped, precision):
    frame = scene(640, 512)
    stages = host_stages(shipped.manifest.contract)
    (given,) = stages.prepare(frame[None]).inputs
    (returned,) = open_backend(shipped, "onnx").run([given])
    into, out_of = native(given, precision), native(returned, precision)
    result = out_of.encode(returned)

    @benchmark
    def around_the_run():
        prepared = stages.prepare(frame[None])
        into.encode(prepared.inputs[0])
        stages.finish([[out_of.decode(result)]], prepared)

    def bicubic():
        return cv2.resize(frame, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)

    ratio = benchmark.stats["min"] / min(timeit.repeat(bicubic, number=1, repeat=300))
    benchmark.extra_info["times bicubic (target 6)"] = round(ratio, 1)
    assert ratio <= 6
