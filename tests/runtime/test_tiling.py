import threading
from dataclasses import replace

import cv2
import numpy as np
import pytest

from irsr.runtime import Upscaler
from irsr.runtime.arrays import pack, unpack
from irsr.runtime.bundle.archive import ANY_SIZE_ENTRY
from irsr.runtime.contract import Contract, Size, StageSpec
from irsr.runtime.stages.family import whole_outputs
from irsr.runtime.tiling import Tiling, fitted_tile
from tests.frames import block_means, scene


@pytest.mark.parametrize("seed", range(40))
def test_tiles_reproduce_a_filter_that_reaches_as_far_as_the_overlap(seed):
    rng = np.random.default_rng(seed)
    grid, overlap = int(rng.choice([2, 4, 16])), int(rng.integers(1, 20))
    contract = Contract(2, StageSpec("unit-range"), Size(grid, 4 * grid), overlap)
    tile = contract.padded(Size(*rng.integers(1, 150, 2).tolist()))
    size = Size(*rng.integers(1, 400, 2).tolist())
    tiling = Tiling(size, tile, contract)

    def graph(packed):
        blurred = cv2.blur(
            unpack(packed, 2), (2 * overlap + 1,) * 2, borderType=cv2.BORDER_CONSTANT
        )
        return blurred.repeat(3, 0).repeat(3, 1)[None, None]

    whole = pack(tiling.pad(rng.random(size[::-1], np.float32)), 2)
    tiles = [tiling.cut([whole], index)[0] for index in range(len(tiling))]
    assert {each.shape for each in tiles} == {(1, 4, tile.height // 2, tile.width // 2)}
    (joined,) = whole_outputs(tiling.strips([graph(each)] for each in tiles))
    assert np.allclose(joined, graph(whole), atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (3, 2), (251, 333), (513, 641)])
def test_any_size_works(faithful, shape):
    frame = scene(700, 520)[: shape[0], : shape[1]]
    assert np.abs(block_means(faithful(frame)) - frame).max() <= 0.5


def test_a_frame_of_the_bundles_size_is_one_run(upscaler):
    manifest = upscaler.bundle.manifest
    assert len(Tiling(manifest.size, manifest.padded_size, manifest.contract)) == 1


@pytest.mark.parametrize("seed", range(200))
def test_fitted_tiles_cover_little_more_than_the_frame(shipped, seed):
    contract, built = shipped.manifest.contract, shipped.manifest.padded_size
    size = Size(*np.exp(np.random.default_rng(seed).uniform(0, 9.7, 2)).astype(int).tolist())
    tile = fitted_tile(size, built, contract)
    assert all(side <= 2 * most for side, most in zip(tile, built))
    work = len(Tiling(size, tile, contract)) * tile.width * tile.height
    assert work <= 1.12 * (size.width + 64) * (size.height + 64)


@pytest.mark.parametrize("size", [(80, 60), (333, 251), (630, 500), (650, 100), (1300, 520)])
def test_fitted_tiles_give_what_the_npus_would(shipped, upscaler, size):
    static = {name: data for name, data in shipped.entries.items() if name != ANY_SIZE_ENTRY}
    fixed = Upscaler(replace(shipped, entries=static))
    assert upscaler.backend.traits.any_size
    assert not fixed.backend.traits.any_size
    frame = scene(*size, level=0, span=300, dtype=np.float32)
    difference = upscaler(frame) - fixed(frame)  # the gate sees each tile, with its padding
    assert np.abs(difference).max() < 5
    assert difference.std() < 0.3


@pytest.mark.parametrize("size", [(97, 71), (333, 251), (640, 512)])
def test_runs_that_overlap_give_what_a_lone_one_does(upscaler, size):
    frames = [scene(*size, dtype=np.float32) * gain for gain in range(1, 7)]
    assert np.array_equal(list(upscaler.map(frames)), list(map(upscaler, frames)))


def test_small_frames_take_turns_on_the_host_but_not_in_the_graph(monkeypatch):
    upscaler, both = Upscaler(backend="onnx"), threading.Barrier(2, timeout=30)
    run, frame = upscaler.backend.run, scene(80, 60)
    expected = upscaler(frame)

    def run_together(inputs):
        both.wait()
        return run(inputs)

    monkeypatch.setattr(upscaler.backend, "run", run_together)
    assert np.array_equal(list(upscaler.map([frame] * 4)), [expected] * 4)
