import timeit

import cv2
import numpy as np

from irsr.export import build
from irsr.runtime import Upscaler
from irsr.runtime.backends.protocol import Traits
from tests.frames import burst


class Instant:
    """Returns the graph's first answer every time, which leaves only the host's work."""

    traits = Traits("test")

    def __init__(self, bundle):
        self.backend, self.outputs = Upscaler(bundle, "onnx").backend, None

    def run(self, inputs):
        self.outputs = self.outputs or self.backend.run(inputs)
        return self.outputs


def test_host_work_for_a_new_320x256_frame_in_a_window_of_nine(benchmark, one_thread):
    frames = burst(320, 256, count=40)[0].astype(np.uint16)
    window = Upscaler(build("piunet-opt"), Instant).window(frames)
    benchmark.pedantic(next, [window], rounds=30, warmup_rounds=9)

    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow.setFinestScale(0)
    pair = [cv2.normalize(each, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U) for each in frames[:2]]
    flows = benchmark.stats["min"] / min(
        timeit.repeat(lambda: flow.calc(*pair, None), number=1, repeat=30)
    )
    benchmark.extra_info["DIS flows (medium, finest scale 0; target 2)"] = round(flows, 2)
    assert flows <= 2
