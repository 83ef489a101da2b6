import cv2
import numpy as np
import pytest

from irsr.runtime.streaming.display import Display, Mapping
from irsr.runtime.streaming.pixels import Palette
from tests.frames import scene

ROOM = scene()


def shown(frames, **choices):
    display = Display(Mapping(**choices))
    return np.array([display.follow(f, i / 30)[f] for i, f in enumerate(frames)], float)


@pytest.mark.parametrize("side", [1, 12, 30])
def test_a_hot_object_does_not_make_the_picture_pump(side):
    hot = ROOM.copy()
    hot[:side, :side] = np.random.default_rng(0).integers(12_000, 20_000, (side, side))
    pictures = shown([ROOM] * 5 + [hot] * 120 + [ROOM] * 60)
    room = pictures[:, 40:]
    assert np.abs(np.diff(room.mean((1, 2)))).max() < 1
    assert room.std((1, 2)).min() > 0.8 * room[0].std() > 30
    assert pictures[5:125, 0, 0].min() >= room[5:125].max() - 25


@pytest.mark.parametrize("method", ["plateau", "percentile"])
def test_shutter_frames_leave_the_mapping_as_it_was(method):
    blank = np.zeros_like(ROOM)
    pictures = shown([blank, ROOM, *[blank + 9000] * 50, ROOM], method=method)
    assert np.array_equal(pictures[1], pictures[-1])
    assert pictures[1].std() > 30


@pytest.mark.parametrize("method", ["plateau", "percentile"])
def test_the_gain_is_capped_on_a_blank_wall(method):
    wall = np.random.default_rng(0).normal(7000, 2, ROOM.shape).round().astype(np.uint16)
    picture = shown([wall], method=method)[0]
    assert 2 < picture.std() < 4.3
    assert abs(picture.mean() - 128) < 4


@pytest.mark.parametrize("seed", range(20))
def test_warmer_is_never_darker(seed):
    rng = np.random.default_rng(seed)
    frame = rng.choice(rng.integers(0, 1 << 16, rng.integers(2, 50)), (9, 9)).astype(np.uint16)
    table = Display(Mapping(rng.choice(["plateau", "percentile"]))).follow(frame, 0)
    assert (np.diff(table.astype(int)) >= 0).all()


@pytest.mark.parametrize("method", ["plateau", "percentile"])
@pytest.mark.parametrize("shutter", [0, 10])
@pytest.mark.parametrize(
    "after", [ROOM + 15, ROOM - 900, 2 * ROOM - 7150, scene(seed=3, level=9000, span=2000)]
)
def test_a_jump_a_cut_or_a_change_of_gain_leaves_no_trace(method, shutter, after):
    closed = np.random.default_rng(0).normal(7400, 2, (shutter, *ROOM.shape)).astype(np.uint16)
    picture = shown([*[ROOM] * 5, *closed, after], method=method)[-1]
    assert np.abs(picture - shown([after], method=method)[0]).max() <= 1


def test_ranges_and_damping():
    locked = Display(Mapping("locked", (7000, 7255))).follow(ROOM, 0)
    assert locked[[0, 7000, 7100, 7255, 9000]].tolist() == [0, 0, 100, 255, 255]
    picture = shown([ROOM], method="percentile", range=(10, 90), max_gain=99)[0]
    assert [np.mean(picture == 0), np.mean(picture == 255)] == pytest.approx([0.1, 0.1], abs=0.03)
    frames = [ROOM] + [ROOM + 2] * 30
    settled, damped = (shown(frames, damping=seconds).mean((1, 2)) for seconds in (0, 1))
    assert np.ptp(settled) < 0.01
    assert (damped[-1] - damped[0]) / (damped[1] - damped[0]) == pytest.approx(1 / np.e, abs=0.05)
    assert Display(Mapping()).follow(ROOM.astype(np.uint8), 0) is None


@pytest.mark.parametrize("name", ["white-hot", "black-hot", "ironbow"])
def test_each_format_shows_the_same_colours(name):
    levels, palette = (
        np.arange(256, dtype=np.uint8).reshape(16, 16).repeat(2, 0).repeat(2, 1),
        Palette(name),
    )
    rgb = palette.rgb24(levels).astype(int)
    assert np.abs(cv2.cvtColor(palette.nv12(levels), cv2.COLOR_YUV2RGB_NV12) - rgb).max() <= 2
    assert np.array_equal(palette.bgr24(levels), rgb[..., ::-1])
    brightness = rgb[::2, ::2].reshape(256, 3) @ [0.299, 0.587, 0.114]
    assert (np.diff(brightness[::4]) * (-1 if name == "black-hot" else 1) > 0).all()
