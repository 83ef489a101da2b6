"""Missing data stays where it is, however it is marked, and no measurement turns into it."""

import numpy as np
import pytest
from PIL import Image

from irsr.runtime import Upscaler
from irsr.runtime.io.images import read_frames, read_pages, write_frames
from irsr.runtime.io.no_data import find_no_data
from tests.frames import scene
from tests.runtime.test_files import save

NO_DATA, RPC = 42113, 50844
BORDER = np.pad(np.zeros((36, 52), bool), 6, constant_values=True)


def doubled(mask):
    return mask.repeat(2, 0).repeat(2, 1)


def with_nan(upscaler, frame, missing):
    return upscaler(np.where(missing, np.nan, frame).astype(np.float32))


@pytest.mark.parametrize("holes", [True, False])
@pytest.mark.parametrize("marker", [0, 128, 255])
def test_no_measurement_rounds_onto_the_marker(irsr, upscaler, tmp_path, marker, holes):
    frame = scene(64, 48, level=-100, span=450, dtype=float).clip(1, 254).astype(np.uint8)
    frame[frame == marker] += 1
    missing = BORDER & holes
    frame[missing] = marker
    save(tmp_path / "a.tiff", frame, tiffinfo={NO_DATA: str(marker)})
    assert irsr("upscale", tmp_path / "a.tiff", "-o", tmp_path / "b.tiff").status == 0
    (result,) = read_frames(tmp_path / "b.tiff")
    assert np.array_equal(result == marker, doubled(missing))
    assert np.nanmax(np.abs(result - with_nan(upscaler, frame, missing).clip(0, 255))) <= 1.5


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
@pytest.mark.parametrize("marker", [-9999, -10000, -32767, -32768])
def test_a_usual_marker_needs_no_tag(irsr, upscaler, tmp_path, marker, dtype):
    frame = np.where(BORDER, marker, scene(64, 48, level=-20, span=300, dtype="i2")).astype(dtype)
    write_frames(tmp_path / "a.tiff", [frame])
    assert irsr("upscale", tmp_path / "a.tiff", "-o", tmp_path / "b.tiff").status == 0
    for result in (upscaler(frame), *read_frames(tmp_path / "b.tiff")):
        assert result.dtype == dtype
        assert np.array_equal(result == marker, doubled(BORDER))
        assert np.nanmax(np.abs(result - with_nan(upscaler, frame, BORDER))) <= 0.51


def test_a_usual_marker_among_like_values_is_a_measurement():
    ramp = np.arange(-10_100, -9900, dtype=np.int16).reshape(10, 20)
    assert find_no_data(ramp) is None
    ramp[0, 0] = -32768
    assert np.argwhere(find_no_data(ramp)).tolist() == [[0, 0]]


def test_any_other_marker_can_be_named(irsr, upscaler, tmp_path):
    frame = np.where(BORDER, -273.15, scene(64, 48, level=10, span=9, dtype="f4")).astype("f4")
    write_frames(tmp_path / "a.tiff", [frame])
    command = "upscale", tmp_path / "a.tiff", "-o", tmp_path / "b.tiff", "--no-data", -273.15
    assert irsr(*command).status == 0
    (page,) = read_pages(tmp_path / "b.tiff")
    assert page.tags.no_data == -273.15
    assert np.array_equal(page.measurements(), with_nan(upscaler, frame, BORDER), equal_nan=True)


def test_a_masked_array_keeps_its_mask_on_every_path(upscaler):
    frame = scene(64, 48)
    masked, fuser = np.ma.masked_array(np.where(BORDER, 0, frame), BORDER), Upscaler("piunet-opt")
    single = [upscaler(masked), *upscaler.map([masked]), *upscaler.map(np.ma.stack([masked]))]
    for result in single:
        assert np.nanmax(np.abs(result.data - with_nan(upscaler, frame, BORDER))) <= 0.51
    for result in (*single, *next(fuser.window([masked])), *fuser.fuse([masked] * 2)):
        assert np.array_equal(result.mask, doubled(BORDER))
    assert next(fuser.window([masked])).image.min() > 6900


def test_an_uncertainty_of_0_is_not_missing(irsr, tmp_path):
    save(tmp_path / "a.tiff", np.where(BORDER, 0, 90).astype("u1"), tiffinfo={NO_DATA: "0"})
    command = "upscale", tmp_path / "a.tiff", "-o", tmp_path / "b.tiff", "--model=piunet-opt"
    assert irsr(*command).status == 0
    (page,) = read_pages(tmp_path / "b_uncertainty.tiff")
    assert np.array_equal(np.isnan(page.measurements()), doubled(BORDER))


def test_rpcs_still_point_at_the_same_ground(irsr, tmp_path):
    model = np.random.default_rng(0).random(92)
    model[[2, 3, 7, 8]] = 23.5, 31.5, 24, 32  # the frame's middle, and half its sides
    save(tmp_path / "a.tiff", tiffinfo={RPC: tuple(model.tolist())})
    assert irsr("upscale", tmp_path / "a.tiff", "-o", tmp_path / "b.tiff").status == 0
    model[[2, 3, 7, 8]] = 47.5, 63.5, 48, 64
    with Image.open(tmp_path / "b.tiff") as image:
        assert list(image.tag_v2[RPC]) == model.tolist()
