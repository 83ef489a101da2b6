import itertools

import pytest

from irsr.board.profiler import frame_rate, raw_burst
from irsr.board.sensors import Memory
from irsr.export import simulate
from irsr.runtime import Upscaler
from irsr.runtime.streaming.session import stream
from irsr.runtime.streaming.sources import Source
from tests.standin.sysfs import SENSORS, write_tree


@pytest.mark.parametrize("backend", ["onnx", "simulator"])
def test_one_640x512_frame(benchmark, shipped, backend):
    with Upscaler(shipped, simulate if backend == "simulator" else backend) as upscaler:
        benchmark.pedantic(upscaler, [raw_burst(shipped)], rounds=8, warmup_rounds=1)


def test_three_cores_of_a_stand_in_that_takes_18_ms(benchmark, npu, shipped):
    npu.register(shipped)
    npu.set(replay=1, delay=18)
    rates = benchmark.pedantic(lambda: [frame_rate(shipped, cores, 4) for cores in (1, 3)])
    benchmark.extra_info["frames a second on 1 and 3 cores"] = [round(rate, 1) for rate in rates]
    benchmark.extra_info["ratio (target 2.7)"] = round(rates[1] / rates[0], 2)
    assert rates[1] >= 2.7 * rates[0]


def test_10000_frames_streamed_through_the_stand_in(benchmark, npu, shipped, sysroot):
    write_tree(sysroot, SENSORS)
    npu.register(shipped)
    npu.set(replay=1)

    def resident_mb():
        with Upscaler(shipped, "npu") as upscaler:
            source = Source("", itertools.repeat(raw_burst(shipped)[0], 10_000))
            results = (each.encoded("gray") for each in stream(upscaler, source))
            return [Memory().read()["rss_mb"] for i, _ in enumerate(results) if i % 100 == 0]

    sizes = benchmark.pedantic(resident_mb)
    growth = max(sizes[-20:]) - max(sizes[:20])
    benchmark.extra_info["MB more in the last fifth than the first"] = round(growth, 1)
    assert growth < 20  # the allocator's own ebb and flow; a leaked frame is 2.6 MB
