import timeit

import cv2
import pytest

from irsr.runtime.backends import open_backend
from irsr.runtime.stages import host_stages
from tests.frames import scene


@pytest.mark.parametrize("dtype", ["uint16", "uint8", "float32"])
def test_prepare_and_finish_at_640x512(benchmark, one_thread, shipped, dtype):
    frame = scene(640, 512, level=0, span=250, dtype=dtype)
    stages = host_stages(shipped.manifest.contract)
    outputs = open_backend(shipped, "onnx").run(stages.prepare(frame).inputs)
    benchmark(lambda: stages.finish([outputs], stages.prepare(frame)))

    def bicubic():
        return cv2.resize(frame, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)

    ratio = benchmark.stats["min"] / min(timeit.repeat(bicubic, number=1, repeat=300))
    benchmark.extra_info["times bicubic (target 6 for uint16)"] = round(ratio, 1)
    assert dtype != "uint16" or ratio <= 6
