"""Hand-held video and FLIR's sequences, through the command and through Python."""

import numpy as np
import pytest

from benchmarks.suites.test_commands import run
from irsr.evaluation.video_probes import hand_held, noisy
from irsr.runtime import Upscaler
from irsr.runtime.contract import Size
from irsr.runtime.io.degrees import read_degrees
from irsr.runtime.io.images import write_frames
from tests.frames import scene
from tests.runtime.flir_files import camera_record, fff

SIZES = [Size(206, 156), Size(1024, 768)]


def footage(size):
    """About 40 megapixels, in which no frame repeats."""
    wide = scene(size.width + 32, size.height + 32, dtype=np.float32)
    count = 40_000_000 // (size.width * size.height)
    return [each.astype(np.uint16) for each in noisy(hand_held(wide, count))]


def note_rate(benchmark, frames):
    benchmark.extra_info["frames a second"] = round(len(frames) / benchmark.stats["min"], 1)


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("way", ["python", "upscale", "stream"])
def test_hand_held_video(benchmark, tmp_path, way, size):
    write_frames(tmp_path / "a.tiff", frames := footage(size))
    ways = {
        "python": lambda: sum(1 for _ in Upscaler(backend="onnx").video(frames)),
        "upscale": lambda: run(tmp_path, "upscale", "a.tiff", "-o", "b.tiff", "--video"),
        "stream": lambda: run(tmp_path, "stream", "a.tiff", "-o-"),
    }
    benchmark.pedantic(ways[way])
    note_rate(benchmark, frames)


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("way", ["python", "upscale"])
def test_a_flir_sequence_in_degrees(benchmark, tmp_path, way, size):
    frames, path = footage(size), tmp_path / "a.seq"
    path.write_bytes(b"".join(fff(frame + 10_000, camera=camera_record()) for frame in frames))
    ways = {
        "python": lambda: sum(1 for _ in Upscaler(backend="onnx").map(read_degrees(path))),
        "upscale": lambda: run(tmp_path, "upscale", path, "-o", "b.tiff", "--units=celsius"),
    }
    benchmark.pedantic(ways[way])
    note_rate(benchmark, frames)
