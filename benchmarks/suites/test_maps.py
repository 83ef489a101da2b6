"""Maps that go a window at a time."""

import subprocess
import sys

import numpy as np
import tifffile

from benchmarks.suites.test_commands import run
from tests.frames import scene

TILE = 512


def write_map(path, side):
    """Tiled and compressed degrees, as OpenDroneMap's are, with noise so that they stay large."""
    rng, ground = np.random.default_rng(0), scene(TILE, TILE, level=10, span=25, dtype=np.float32)
    count = (-(-side // TILE)) ** 2
    tiles = (ground + 0.05 * rng.standard_normal(ground.shape, np.float32) for _ in range(count))
    options = {"tile": (TILE, TILE), "compression": "zlib", "compressionargs": {"level": 1}}
    tifffile.imwrite(path, tiles, shape=(side, side), dtype=np.float32, **options)


def test_upscale_a_tiled_12000x12000_map(benchmark, tmp_path):
    write_map(tmp_path / "a.tif", 4000)
    write_map(tmp_path / "b.tif", 12_000)
    ninth, _ = run(tmp_path, "upscale", "a.tif", "-o", "c.tif")
    whole, megabytes = benchmark.pedantic(run, [tmp_path, "upscale", "b.tif", "-o", "c.tif"])
    benchmark.extra_info["time a pixel over 4000x4000's (target 1.2)"] = round(whole / ninth / 9, 2)
    benchmark.extra_info["peak MB (target 1000)"] = megabytes
    for path in tmp_path.glob("*.tif"):
        path.unlink()
    assert whole / ninth / 9 <= 1.2
    assert megabytes < 1000


def test_refuse_a_bomb(benchmark, tmp_path):
    side, tile = 60_000, 4096
    empty = (b"" for _ in range((-(-side // tile)) ** 2))
    options = {"tile": (tile, tile), "compression": "zlib"}
    tifffile.imwrite(tmp_path / "a.tif", empty, shape=(side, side), dtype=np.float32, **options)
    command = [sys.executable, "-m", "irsr.cli", "upscale", "a.tif", "-o", "b.tif"]
    options = {"cwd": tmp_path, "capture_output": True, "text": True}
    done = benchmark.pedantic(subprocess.run, [command], options, rounds=5)
    assert "limit" in done.stderr
    assert benchmark.stats["median"] < 1
