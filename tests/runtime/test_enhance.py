"""The range guarantee, what `enhance` keeps and removes, its dials, and choosing a model."""

import functools
import json

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from irsr.evaluation import probes
from irsr.evaluation.bursts import span
from irsr.evaluation.scoring import bicubic
from irsr.runtime import DEFAULT_BUNDLE, IrsrError, Upscaler
from irsr.runtime.backends.protocol import Traits
from irsr.runtime.contract import Contract, Size, StageSpec
from irsr.runtime.io.images import read_frames, write_frames
from irsr.runtime.stages.family import Dials
from irsr.runtime.stages.restoration.noise import noise_level
from irsr.runtime.stages.restoration.stripes import stripe_offsets
from irsr.runtime.upscaler import upscale_planes
from tests.frames import block_means, scene

TYPES = ["u1", "i1", "u2", ">u2", "i2", "u4", "i4", "i8", "f2", "f4", "f8"]
shipped_model = functools.cache(Upscaler)


def random_frame(rng):
    """Of any size and type: a scene, noise over the type's whole range, or both, with holes."""
    dtype, shape = np.dtype(rng.choice(TYPES)), np.exp(rng.uniform(0, 5.3, 2)).astype(int)
    low, high = (-6e3, 6e3) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    low, high = max(low, -9000), min(high, 2**40)
    frame = scene(200, 200, seed=int(rng.integers(3)), level=0, span=1, dtype=float)
    frame = frame[: shape[0], : shape[1]] * rng.choice([1, 0.01]) + rng.normal(0, 0.003, shape)
    frame = np.where(
        rng.random(shape) < rng.choice([0, 0.01, 1]), rng.integers(2, size=shape), frame
    )
    frame = (low + (high - low) * frame.clip(0, 1)).astype(dtype)
    if dtype.kind == "f":
        frame[rng.random(shape) < rng.choice([0, 0.02, 0.7])] = np.nan
    return frame


def assert_within_range(result, frame):
    scale = len(result) // len(frame)
    windows = sliding_window_view(np.pad(frame.astype(float), 2, constant_values=np.nan), (5, 5))
    low, high, missing = (
        plane.repeat(scale, 0).repeat(scale, 1)
        for plane in (
            np.fmin.reduce(windows, (2, 3)),
            np.fmax.reduce(windows, (2, 3)),
            frame != frame,
        )
    )
    assert result.dtype == frame.dtype.newbyteorder("=")
    assert np.array_equal(np.isnan(result), missing)
    assert ((low <= result) & (result <= high))[~missing].all()


class WildGraph:
    """Returns anything at all, as a badly quantised one might."""

    traits = Traits("test")

    def __init__(self, scale):
        self.channels = (2 * scale) ** 2

    def run(self, inputs):
        shape = 1, self.channels, *inputs[0].shape[2:]
        return [np.random.default_rng(0).normal(0, 3, shape).astype(np.float32)]


@pytest.mark.parametrize("seed", range(120))
def test_the_host_keeps_any_graph_within_the_range(seed):
    rng = np.random.default_rng(seed)
    scale, faithful, frame = int(rng.integers(2, 5)), seed % 2, random_frame(rng)
    contract = Contract(scale, StageSpec("faithful" if faithful else "enhance"), Size(16, 16), 16)
    tile = contract.padded(Size(*rng.integers(1, 200, 2).tolist()))
    dials = None if faithful else Dials(*rng.choice([0, 0.5, 1, 2], 2))
    (result,) = upscale_planes(frame, contract, tile, WildGraph(scale), dials)
    assert_within_range(result, frame)
    if faithful and np.isfinite(frame).any():
        values = frame[np.isfinite(frame)]
        rounding = np.spacing(np.abs(values).max()) if frame.dtype.kind == "f" else 0.5
        error = np.abs(block_means(result, scale) - frame)
        assert np.nanmax(error) <= rounding + 1e-5 * np.ptp(values.astype(float))


@pytest.mark.parametrize("scale", [2, 3, 4])
@pytest.mark.parametrize("name", ["enhance", "faithful"])
def test_a_sharp_hot_spot_keeps_its_peak_and_gets_no_halo(name, scale):
    upscaler = shipped_model(name, scale=scale)
    frame = 20 + probes.noise()[:96, :96] / 10
    for place, width in ((15, 1), (40, 2), (71, 3)):
        frame[place : place + width, place : place + width] = 120
    result = upscaler(frame)
    assert result.shape == (96 * scale, 96 * scale)
    assert_within_range(result, frame)
    for place in (15, 40, 71):
        assert result[scale * place : scale * (place + 3)].max() >= 117


@pytest.mark.parametrize("blur", [0.6, 0.8, 1.0])
def test_a_faint_point_is_kept(upscaler, blur):
    assert probes.point_kept(upscaler, 6, blur) >= 0.7
    assert probes.point_kept(upscaler, 100, blur) >= 0.97


@pytest.mark.parametrize("contrast", [0, 100, 500])
@pytest.mark.parametrize("value", [-7000, 60_000])
def test_a_dead_pixel_moves_only_its_neighbours(upscaler, contrast, value):
    background = scene(320, 256, level=0, span=contrast, dtype=np.float32)
    assert 4 <= probes.moved_by_a_dead_pixel(upscaler, background, value) <= 100


def test_a_flat_frame_loses_its_noise_and_keeps_its_level(upscaler):
    assert probes.noise_left(upscaler) <= 0.4
    for frame in (probes.noise(), scene(dtype=np.float32)):
        assert abs(upscaler(frame).mean(dtype=float) - frame.mean(dtype=float)) < 0.002 * span(
            frame
        )


@pytest.mark.parametrize("axis", [0, 1])
def test_stripes_go_and_poles_and_horizons_stay(upscaler, axis):
    assert max(probes.stripes_left(upscaler, axis, each) for each in (0.3, 1, 20)) <= 0.3
    assert min(probes.line_kept(upscaler, axis, width) for width in (1, 2, 4, 1000)) >= 0.9


def test_a_fence_is_not_taken_for_stripes():
    for pitch in (3, 4, 7):
        fence = np.float32(5) * (np.arange(320) % pitch == 0)
        assert stripe_offsets(probes.noise() + fence)[1].std() < 0.05 * fence.std()


@pytest.mark.parametrize("blank", [np.nan, 0])
def test_the_noise_is_measured_past_holes_and_saturation(blank):
    frame = 3 * probes.noise()
    frame[:170] = blank
    assert noise_level(frame) == pytest.approx(3, rel=0.1)


def test_each_dial_does_its_own_job():
    def slope_and_noise(**dials):
        upscaler = shipped_model(**dials)
        return probes.edge_steepness(upscaler), probes.noise_left(upscaler)

    slopes, noises = zip(*(slope_and_noise(sharpen=amount) for amount in (0, 1, 2)))
    assert slopes[0] == pytest.approx(1, abs=0.05)
    assert min(np.diff(slopes)) > 0.1
    assert max(noises) < 0.4
    slopes, noises = zip(*(slope_and_noise(denoise=amount) for amount in (0, 0.5, 1, 2)))
    assert noises[0] > 0.8
    assert noises[0] > 1.4 * noises[1] > 2 * noises[2] > 2 * noises[3]
    assert min(slopes) > 1.1


def test_with_both_dials_off_it_is_bicubic_within_the_range():
    frame = scene(dtype=np.float32)
    differs = np.abs(shipped_model(sharpen=0, denoise=0)(frame) - bicubic(frame, 2)) > 0.01
    assert differs.mean() < 0.15


def test_the_command_and_python_choose_alike(irsr, tmp_path):
    frame, output = scene(64, 48), tmp_path / "b.png"
    write_frames(tmp_path / "a.png", [frame])
    for options, upscaler in (
        (["--scale=3"], Upscaler(scale=3)),
        (["--model=faithful", "--scale=4"], Upscaler("faithful", scale=4)),
        (["--sharpen=0.5", "--denoise=2"], Upscaler(sharpen=0.5, denoise=2)),
    ):
        assert irsr("upscale", tmp_path / "a.png", "-o", output, *options).status == 0
        assert np.array_equal(read_frames(output), [upscaler(frame)])


@pytest.mark.parametrize(
    ("options", "degradation"),
    [
        ([], "camera"),
        (["--degradation=pool"], "pool"),
        (["--model=faithful", "--scale=3"], "pool"),
        (["--model=piunet-opt"], "pool"),
    ],
)
def test_eval_judges_each_model_on_what_it_is_for(irsr, tmp_path, options, degradation):
    write_frames(tmp_path / "a.png", [scene()])
    report = json.loads(irsr("eval", tmp_path, *options, "--json").out)
    assert report["degradation"] == degradation


@pytest.mark.parametrize(
    ("choices", "words"),
    [
        ({"scale": 5}, "x2, x3, x4"),
        ({"bundle": "piunet-opt", "scale": 3}, "ships at x2"),
        ({"bundle": DEFAULT_BUNDLE, "scale": 3}, "is x2"),
        ({"bundle": "faithful", "denoise": 0}, "enhance"),
        ({"sharpen": 2.1}, "from 0 to 2"),
        ({"denoise": np.nan}, "from 0 to 2"),
    ],
)
def test_a_choice_that_does_not_exist_is_refused(choices, words):
    with pytest.raises(IrsrError, match=words):
        Upscaler(**choices)
