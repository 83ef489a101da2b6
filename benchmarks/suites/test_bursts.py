import time
import timeit

import cv2
import numpy as np
import pytest

from irsr.evaluation.video_probes import hand_held, noisy
from irsr.runtime import Upscaler
from irsr.runtime.backends.protocol import Traits
from irsr.runtime.contract import Size
from irsr.runtime.streaming.video import Video
from tests.frames import burst, scene


class Instant:
    """Returns the graph's first answer every time, which leaves only the host's work."""

    traits = Traits("test", every_size=True)

    def __init__(self, bundle):
        self.backend, self.outputs = Upscaler(bundle, "onnx").backend, None

    def run(self, inputs):
        self.outputs = self.outputs or self.backend.run(inputs)
        return self.outputs


def dis_flow_seconds(frames):
    """Of OpenCV's DIS, at its medium preset and finest scale 0."""
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    flow.setFinestScale(0)
    pair = [cv2.normalize(each, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U) for each in frames[:2]]
    return min(timeit.repeat(lambda: flow.calc(*pair, None), number=1, repeat=30))


def test_host_work_for_a_new_320x256_frame_in_a_window_of_nine(benchmark, one_thread):
    frames = burst(320, 256, count=40)[0].astype(np.uint16)
    window = Upscaler("piunet-opt", Instant).window(frames)
    benchmark.pedantic(next, [window], rounds=30, warmup_rounds=9)
    flows = benchmark.stats["min"] / dis_flow_seconds(frames)
    benchmark.extra_info["DIS flows (target 2)"] = round(flows, 2)
    assert flows <= 2


@pytest.mark.parametrize("size", [Size(320, 256), Size(640, 512)], ids=str)
def test_what_the_clean_up_adds_to_a_hand_held_frame(benchmark, one_thread, size):
    wide = scene(size.width + 32, size.height + 32, dtype=np.float32)
    frames = [each.astype(np.uint16) for each in noisy(hand_held(wide, 60))]
    upscaler = Upscaler(backend=Instant)

    def seconds(history):
        video, times = Video(upscaler.contract), []
        for frame in frames:
            start = time.perf_counter()
            upscaler.planes(*video.step(frame, history))
            times.append(time.perf_counter() - start)
        return np.median(times)

    added = benchmark.pedantic(lambda: min(map(seconds, [12] * 3)) - min(map(seconds, [1] * 3)))
    flows = added / dis_flow_seconds(frames)
    benchmark.extra_info["ms a frame"] = round(1000 * added, 1)
    benchmark.extra_info["DIS flows (target 0.2)"] = round(flows, 2)
    assert flows <= 0.2
