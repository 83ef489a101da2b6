"""The commands' Python twins, with the shipped bundle and everything already imported."""

import itertools
import timeit
from contextlib import closing

import pytest

from irsr.board.deploy import deploy
from irsr.board.remote import connect
from irsr.evaluation.scoring import evaluate
from irsr.export import audit, build, verify
from irsr.runtime import DEFAULT_BUNDLE, Upscaler
from irsr.runtime.contract import Size
from irsr.runtime.io.images import write_frames
from irsr.runtime.streaming.session import stream
from irsr.runtime.streaming.sources import Source
from irsr.training.loop import train
from irsr.training.recipe import Recipe
from tests.frames import burst, scene

SIZES = [Size(80, 60), Size(256, 192), Size(640, 480), Size(1280, 1024)]


@pytest.fixture
def upscaler():
    with Upscaler(backend="onnx") as opened:
        yield opened


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("way", ["map", "stream"])
def test_many_frames_in_python(benchmark, upscaler, share_of_the_graph, way, size):
    frame, count = scene(*size), min(1000, 40_000_000 // (size.width * size.height))
    frames = itertools.repeat(frame, count)
    results = upscaler.map(frames)
    if way == "stream":
        results = (each.encoded("nv12") for each in stream(upscaler, Source("", frames)))
    assert benchmark.pedantic(lambda: sum(1 for _ in results)) == count
    share_of_the_graph(benchmark.stats["min"] / count, frame)


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_ten_times_the_pixels_in_python(benchmark, upscaler, size):
    frame, larger = scene(*size), scene(*(round(side * 10**0.5) for side in size))
    benchmark.pedantic(upscaler, [larger], rounds=7, warmup_rounds=1)
    ratio = benchmark.stats["min"] / min(timeit.repeat(lambda: upscaler(frame), number=1, repeat=7))
    benchmark.extra_info["times the time (target 11)"] = round(ratio, 1)
    assert ratio <= 11


def test_fuse_nine_384x288_frames_in_python(benchmark):
    with Upscaler(build("piunet-opt", size="384x288"), "onnx") as upscaler:
        benchmark.pedantic(upscaler.fuse, [burst(384, 288)[0]], rounds=5)


@pytest.mark.parametrize("job", [build, audit, verify], ids=lambda job: job.__name__)
def test_at_640x512_in_python(benchmark, job):
    benchmark.pedantic(job, ["eirsr-t-opt" if job is build else DEFAULT_BUNDLE])


def test_eval_of_20_frames_in_python(benchmark, upscaler, tmp_path):
    write_frames(tmp_path / "a.tiff", [scene(640, 512)] * 20)
    benchmark.pedantic(evaluate, [upscaler.planes, upscaler.contract, tmp_path])


def test_100_training_steps_in_python(benchmark, tmp_path):
    write_frames(tmp_path / "in/a.png", [scene(640, 512)])
    benchmark.pedantic(train, ["eirsr-t-opt", tmp_path / "in", tmp_path / "run", Recipe(steps=100)])


def test_deploy_again_in_python(benchmark, board):
    with closing(connect("rock")) as rock:
        benchmark.pedantic(deploy, [DEFAULT_BUNDLE, rock], warmup_rounds=1)
