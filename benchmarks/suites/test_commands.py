"""Each command, on sizes that nothing was tuned to."""

import itertools
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from irsr.export import build
from irsr.runtime import DEFAULT_BUNDLE
from irsr.runtime.io.images import write_frames
from tests.frames import burst, scene

# It reports its own peak memory, since a child's resource usage counts its parent's too.
PEAK = "lambda: open('peak', 'w').write(open('/proc/self/status').read())"
IRSR = [sys.executable, "-c", f"import atexit; atexit.register({PEAK}); import irsr.cli.__main__"]


def run(folder, *arguments):
    """Seconds, and peak megabytes."""
    start, command = time.perf_counter(), [*IRSR, *map(str, arguments)]
    subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
    seconds, status = time.perf_counter() - start, (folder / "peak").read_text()
    return seconds, round(int(status.split("VmHWM:")[1].split()[0]) / 1000)


def test_help(benchmark, tmp_path):
    benchmark.pedantic(run, [tmp_path, "--help"], rounds=5)
    assert benchmark.stats["median"] < 0.3


def test_upscale_one_640x512_frame(benchmark, tmp_path):
    write_frames(tmp_path / "a.png", [scene(640, 512)])
    benchmark.pedantic(run, [tmp_path, "upscale", "a.png", "-o", "b.png"], rounds=5)
    assert benchmark.stats["median"] < 1


@pytest.mark.parametrize("size", [(160, 120), (384, 288)], ids="{0[0]}x{0[1]}".format)
@pytest.mark.parametrize("suffix", ["tiff", "png"])
def test_upscale_1000_files(benchmark, tmp_path, share_of_the_graph, suffix, size):
    write_frames(first := tmp_path / f"a.{suffix}", [scene(*size)])
    for count in (100, 1000):
        (tmp_path / str(count)).mkdir()
        for number in range(count):
            os.link(first, tmp_path / f"{count}/{number}.{suffix}")
    options = "-o", "out"
    few, few_mb = run(tmp_path, "upscale", 100, *options)
    many, many_mb = benchmark.pedantic(run, [tmp_path, "upscale", 1000, *options])
    benchmark.extra_info["times 100 files (target 11)"] = round(many / few, 1)
    benchmark.extra_info["MB for 100 and 1000"] = [few_mb, many_mb]
    share_of_the_graph(many / 1000, scene(*size))
    assert many / few <= 11
    assert many_mb < 1.2 * few_mb


def test_upscale_a_5120x4096_mosaic(benchmark, tmp_path):
    mosaic = np.tile(scene(1024, 1024), (4, 5))
    write_frames(tmp_path / "a.tiff", [mosaic[:1295, :1619]])
    write_frames(tmp_path / "b.tiff", [mosaic])
    tenth, _ = run(tmp_path, "upscale", "a.tiff", "-o", "c.tiff")
    whole, megabytes = benchmark.pedantic(run, [tmp_path, "upscale", "b.tiff", "-o", "c.tiff"])
    benchmark.extra_info["times a tenth of it (target 11)"] = round(whole / tenth, 1)
    benchmark.extra_info["peak memory over the output"] = round(
        megabytes / (4e-6 * mosaic.nbytes), 1
    )
    assert whole / tenth <= 11


def test_upscale_ten_bursts_of_nine_384x288_frames(benchmark, tmp_path):
    build("piunet-opt", tmp_path / "a.irsr", size="384x288")
    for number, (index, frame) in itertools.product(range(10), enumerate(burst(384, 288)[0])):
        write_frames(tmp_path / f"in/{number}/{index}.tiff", [frame])
    benchmark.pedantic(run, [tmp_path, "upscale", "in", "-o", "out", "--model", "a.irsr"])


@pytest.mark.parametrize(
    "options",
    [
        "gray16le",
        "gray --mapping plateau",
        "nv12 --mapping percentile --palette ironbow",
        "rgb24 --range 7000 7300 --palette ironbow",
    ],
)
def test_stream_400_frames_of_384x288(benchmark, tmp_path, share_of_the_graph, options):
    (tmp_path / "raw").write_bytes(scene(384, 288).tobytes() * 400)
    command = "stream", "raw", "--size=384x288", "-o-", "--output-format"
    seconds, _ = benchmark.pedantic(run, [tmp_path, *command, *options.split()])
    share_of_the_graph(seconds / 400, scene(384, 288))


@pytest.mark.parametrize("command", ["audit", "verify", "models"])
def test_other_commands(benchmark, tmp_path, command):
    benchmark.pedantic(run, [tmp_path, command, *[DEFAULT_BUNDLE] * (command != "models")])


def test_eval_of_20_frames_of_640x512(benchmark, tmp_path):
    write_frames(tmp_path / "in/a.tiff", [scene(640, 512)] * 20)
    benchmark.pedantic(run, [tmp_path, "eval", "in"])


def test_train_for_100_steps(benchmark, tmp_path):
    write_frames(tmp_path / "in/a.png", [scene(640, 512)])
    benchmark.pedantic(run, [tmp_path, "train", "eirsr-t-opt", "in", "-o", "run", "--steps=100"])


def test_deploy_again_over_ssh_on_loopback(benchmark, tmp_path, board):
    first, _ = run(tmp_path, "deploy", DEFAULT_BUNDLE, "rock")
    benchmark.pedantic(run, [tmp_path, "deploy", DEFAULT_BUNDLE, "rock"])
    benchmark.extra_info["seconds the first time, with fetching wheels"] = round(first)
