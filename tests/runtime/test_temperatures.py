import numpy as np
import pytest

from irsr.evaluation.scoring import bicubic
from irsr.runtime import IrsrError
from tests.frames import block_means, scene

KINDS = [
    ("uint8", 60, 120),
    ("int8", -50, 100),
    ("uint16", 60_000, 300),
    (">u2", 7000, 300),
    ("int16", -200, 300),
    ("int32", 2**30, 300),
    ("float32", 293.15, 20),
    ("float32", 0, 1e-9),
    ("float64", 1e9, 2),
]


@pytest.mark.parametrize(("dtype", "level", "span"), KINDS)
def test_faithful_blocks_average_to_their_source(faithful, dtype, level, span):
    frame = scene(level=level, span=span, dtype=dtype)
    result = faithful(frame)
    assert result.dtype == frame.dtype.newbyteorder("=")
    rounding = 0.5 if frame.dtype.kind != "f" else np.spacing(frame.max()) + 1e-6 * span
    assert np.abs(block_means(result) - frame).max() <= rounding
    assert np.ptp(result[::2, ::2] - result[1::2, 1::2].astype(float)) > span / 10


def test_values_stop_at_the_limits_of_the_type(upscaler):
    frame = np.random.default_rng(0).choice([0, 255], (40, 40)).astype(np.uint8)
    expected = np.clip(upscaler(frame.astype(np.float32)), 0, 255)
    assert np.abs(upscaler(frame) - expected).max() <= 0.501


@pytest.mark.parametrize("constant", [1, 1234, 58_000])
def test_adding_a_constant_adds_it_to_the_output(upscaler, constant):
    frame = scene()
    difference = upscaler(frame + constant).astype(int) - upscaler(frame) - constant
    assert np.abs(difference).max() <= 1  # a value on a half can round either way
    assert np.count_nonzero(difference) < 0.005 * difference.size


def test_changing_the_units_changes_nothing_else(upscaler):
    celsius = scene(level=15, span=20, dtype=np.float32)
    fahrenheit = upscaler(celsius * 1.8 + 32)
    assert np.allclose(fahrenheit, upscaler(celsius) * 1.8 + 32, atol=2e-3, rtol=0)


@pytest.mark.parametrize(("width", "height", "seed"), [(640, 512, 0), (320, 256, 1), (160, 120, 2)])
def test_a_hot_pixel_stays_local(upscaler, width, height, seed):
    frame = scene(width, height, seed=seed, dtype=np.float32)
    hot = frame.copy()
    hot[50, 50] = 60_000
    result = upscaler(hot)
    assert [index // 2 for index in np.unravel_index(result.argmax(), result.shape)] == [50, 50]
    moved = np.abs(result - upscaler(frame))
    moved[:200, :200] = 0
    assert moved.max() < (0.003 if width > 160 else 0.01) * frame.std()  # it sways the noise level


@pytest.mark.parametrize("turns", range(4))
def test_a_hot_corner_leaves_the_other_corners_alone(upscaler, turns):
    rows, columns = np.indices((512, 640), np.float32)
    frame = np.cos(rows / 9) + np.cos(columns / 11)
    frame[[0, 0, -1, -1], [0, -1, 0, -1]] += 5  # their blocks would overshoot if they were let
    hot = frame.copy()
    np.rot90(hot, turns)[0, 0] = 1000
    moved = np.abs(upscaler(hot) - upscaler(frame))
    np.rot90(moved, turns)[:200, :200] = 0
    assert moved.max() < 0.01


@pytest.mark.parametrize(
    "value", [np.uint8(0), np.uint16(65_535), np.float32(-40.1), np.float64(0.1)]
)
def test_a_constant_frame_returns_that_constant(upscaler, value):
    assert (upscaler(np.full((33, 47), value)) == value).all()


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("edge", [40, 41])
def test_a_step_overshoots_half_as_much_as_with_bicubic(upscaler, edge, turns):
    frame = np.full((96, 96), 20, np.float32)
    frame[:, edge:] = 120
    frame = np.rot90(frame, turns).copy()
    ours, theirs = upscaler(frame), bicubic(frame, 2)
    assert 20 - ours.min() <= (20 - theirs.min()) / 2
    assert ours.max() - 120 <= (theirs.max() - 120) / 2


@pytest.mark.parametrize("marker", [np.nan, np.inf, np.finfo(np.float32).min])
def test_missing_data_stays_put(upscaler, marker):
    frame = scene(level=20, span=10, dtype=np.float32)
    holed = frame.copy()
    holed[30:34, 40:44] = holed[0, 0] = marker
    missing = (holed != frame).repeat(2, 0).repeat(2, 1)
    result = upscaler(holed)
    assert np.array_equal(result[missing], np.full(missing.sum(), marker), equal_nan=True)
    assert np.abs(result - upscaler(frame))[~missing].max() < 2
    assert np.isnan(upscaler(np.full((4, 4), np.nan))).all()


@pytest.mark.parametrize(
    "array",
    [
        np.zeros((4, 4, 3)),
        np.zeros((0, 4)),
        np.zeros((4, 4), bool),
        np.zeros((1, 20_000)),
    ],
)
def test_what_is_no_frame_is_refused(upscaler, array):
    with pytest.raises(IrsrError):
        upscaler(array)


def test_map_keeps_the_order_when_one_buffer_is_refilled(upscaler):
    def camera():
        buffer = scene(40, 30)
        for _ in range(5):
            buffer += 100
            yield buffer

    means = [result.mean() for result in upscaler.map(camera())]
    assert np.allclose(np.diff(means), 100, atol=0.1)
