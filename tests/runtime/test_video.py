"""The clean-up over time. The noise has a deviation of 1, unless a test says otherwise."""

import itertools
import threading

import cv2
import numpy as np
import pytest

from irsr.evaluation.scoring import bicubic
from irsr.evaluation.video_probes import flicker, hand_held, moving_point_kept, noisy
from irsr.runtime import IrsrError, Upscaler
from irsr.runtime.io.images import read_frames, write_frames
from irsr.runtime.streaming.clean_up import CleanUp
from irsr.runtime.streaming.session import stream
from irsr.runtime.streaming.sources import Source
from tests.frames import scene
from tests.runtime.test_enhance import TYPES

WIDE = cv2.GaussianBlur(scene(192, 152, span=150, dtype=np.float32), (0, 0), 0.6)
ROOM = WIDE[16:-16, 16:-16].copy()
INNER = np.s_[8:-8, 8:-8]


def cleaned(frames):
    clean_up = CleanUp()
    return [each.values + each.level for each in (clean_up.cleaned(f, 12) for f in frames)]


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=float)))


def test_a_hand_held_camera_loses_its_pattern_and_its_bad_pixels():
    rng, truths = np.random.default_rng(2), list(hand_held(WIDE, 300))
    pattern = rng.normal(0, 1, ROOM.shape) + rng.normal(0, 0.5, ROOM.shape[1])
    video = np.array(list(noisy(truths))) + pattern
    rows, columns = rng.permutation(np.arange(8, 112, 5))[:20], rng.integers(8, 152, 20)
    video[:, rows[:7], columns[:7]] += 40 * rng.choice([-1, 1], 7)
    video[:, rows[7:14], columns[7:14]] = [6000, 6900, 7300, 9000, 0, 16383, 65535]
    video[:, rows[14:], columns[14:]] += 30 * (rng.random((300, 6)) < 0.3)
    errors = (np.array(cleaned(video.astype(np.float32))) - truths)[-60:]
    assert np.abs(errors[:, rows, columns]).max() < 8
    assert np.abs(errors[:, rows, columns].mean(axis=0)).max() < 2.5
    assert np.mean(errors * pattern) < 0.1 * np.mean(pattern**2)
    assert rms(errors.mean(axis=0)[INNER]) < 0.3 * rms(pattern)


@pytest.mark.parametrize("noise", [0, 1])
def test_fine_detail_and_an_overlay_are_not_taken_for_bad_pixels(noise):
    rng, clean_up = np.random.default_rng(0), CleanUp()
    for frame in hand_held(scene(192, 152, span=3000, dtype=np.float32), 100):
        frame[60, 70:91] = frame[50:71, 80] = 11_000  # a crosshair
        result = clean_up.cleaned(frame + noise * rng.standard_normal(frame.shape, "f4"), 12)
    error = np.abs(result.values + result.level - frame)
    error[60, [70, 90]] = error[[50, 70], 80] = 0  # its very ends look like half of a pair
    assert error.max() < 300  # a false repair is off by several hundred


def test_before_a_still_camera_a_beacon_stays_and_a_dead_pixel_goes():
    video = np.array(list(noisy([ROOM] * 60))).astype(np.uint16)
    for step, frame in enumerate(video):  # someone walks past
        frame[70:110, 2 * step : 2 * step + 25] += 60
    video[:, 20, 30] += 80
    video[:, 40, 50], video[:, 40, 90] = 0, 16383
    video[:, 10:13, 100:103] = 16383  # a fire, and no fault
    for frame in cleaned(video):
        assert frame[20, 30] - ROOM[20, 30] > 72
        assert np.abs(frame - ROOM)[40, [50, 90]].max() < 10
        assert frame[10:13, 100:103].min() > 16370


def test_nothing_burns_in_or_drifts_while_the_camera_is_still():
    small, clean_up = WIDE[:96, :96], CleanUp()
    still = small[16:-16, 16:-16]
    for frame in noisy([still] * 1500):
        result = clean_up.cleaned(frame, 12)
    assert rms(result.values + result.level - still) < 0.3
    for truth, frame in zip(pan := list(hand_held(small, 12)), noisy(pan)):
        result = clean_up.cleaned(frame, 12)
        error = (result.values + result.level - truth)[INNER]
        assert rms(error) < 1
        after_image = (still - truth)[INNER]
        assert np.mean(error * after_image) < 0.1 * np.mean(after_image**2)


@pytest.mark.parametrize("moving", [False, True])
@pytest.mark.parametrize(("contrast", "side"), [(8, 3), (200, 1), (200, 20), (-40, 50)])
def test_a_target_appears_and_vanishes_in_one_frame(moving, contrast, side):
    truths = list(hand_held(WIDE, 30)) if moving else [ROOM.copy() for _ in range(30)]
    for frame in truths[14:18]:
        frame[30 : 30 + side, 40 : 40 + side] += contrast
    errors = (np.array(cleaned(noisy(truths))) - truths)[:, 28 : 32 + side, 38 : 42 + side]
    assert np.abs(errors[:, 2:-2, 2:-2].mean((1, 2))).max() < 5  # 3 may be overshoot
    assert np.abs(errors[18:]).max() < 9


@pytest.mark.parametrize("background", [0 * ROOM, ROOM])
def test_a_faint_moving_target_is_kept(upscaler, background):
    assert moving_point_kept(upscaler.video, background, peak=6, blur=0.8) >= 0.7


@pytest.mark.parametrize(
    "after", [ROOM + 500, ROOM + 4, 1.3 * ROOM - 2100, ROOM[::-1], 7000 + (ROOM - 7000) / 4]
)
def test_a_cut_or_a_change_of_gain_leaves_no_trace(after):
    for frame in cleaned(noisy([ROOM] * 15 + [after] * 3))[15:]:
        assert rms(cv2.blur(frame - after, (5, 5))) < 0.4


def test_a_shutter_neither_flashes_nor_upsets_the_display(upscaler):
    truths = [ROOM] * 10 + [np.full_like(ROOM, 7400)] * 8 + [ROOM - 120] * 5
    video = (frame.astype(np.uint16) for frame in noisy(truths))
    results = list(stream(upscaler, Source("", video)))
    pictures = np.array([each.encoded("gray") for each in results], float)
    assert np.abs(pictures - pictures[9]).mean((1, 2)).max() < 4
    assert abs(results[18].after.mean() - truths[18].mean()) < 1


def test_a_flat_view_that_lasts_is_shown():
    flat = [np.full_like(ROOM, 7400)] * 32
    for ending in (noisy(flat), flat):
        assert rms(cleaned([*noisy([ROOM] * 3), *ending])[-1] - 7400) < 1.1


@pytest.mark.parametrize("seed", range(22))
def test_any_type_and_size_keeps_its_type_its_holes_and_its_range(upscaler, seed):
    rng = np.random.default_rng(seed)
    dtype, (rows, columns) = np.dtype(TYPES[seed % len(TYPES)]), np.exp(rng.uniform(0, 4.7, 2))
    truths = (each[: int(rows), : int(columns)] for each in hand_held((WIDE - 6980) / 2, 5))
    video = [frame.astype(dtype) for frame in noisy(truths)] + [np.full((9, 7), 5, dtype)] * 2
    if dtype.kind == "f":
        video[2][0, 0] = np.nan
    for frame, result in zip(video, upscaler.video(video)):
        assert result.dtype == dtype.newbyteorder("=")
        assert np.array_equal(np.isnan(result), np.isnan(frame).repeat(2, 0).repeat(2, 1))
        assert not (np.abs(result - bicubic(frame.astype(float), 2)) > 25).any()
    assert (result == 5).all()


def test_units_change_nothing_else(upscaler):
    video = list(noisy(hand_held(WIDE, 6)))
    counts, degrees = (list(upscaler.video(v))[-1] for v in (video, np.array(video) / 64 - 90))
    assert rms((degrees + 90) * 64 - counts) < 0.05


def test_history_1_is_the_single_frame_and_only_enhance_has_more(upscaler, faithful):
    video = [frame.astype(np.uint16) for frame in noisy([ROOM] * 3)]
    streamed = [each.after for each in stream(upscaler, Source("", iter(video)))]
    assert np.array_equal(streamed, list(upscaler.video(video)))
    assert not np.array_equal(streamed[-1], upscaler(video[-1]))
    assert np.array_equal(list(upscaler.video(video, history=1)), list(upscaler.map(video)))
    assert np.array_equal(list(faithful.video(video)), list(faithful.map(video)))
    for model, history in ((faithful, 2), (upscaler, 0), (upscaler, 33), (upscaler, 1.5)):
        with pytest.raises(IrsrError, match="history"):
            model.video(video, history)


def test_the_command_takes_each_file_of_pages_and_each_folder_as_a_video(irsr, upscaler, tmp_path):
    video = [frame.astype(np.uint16) for frame in noisy([ROOM] * 4)]
    for number, frame in zip((8, 9, 11, 100), video):
        write_frames(tmp_path / f"in/{number}.png", [frame])
    (tmp_path / "in/10.png").write_bytes(b"cut short")
    for name in ("9a.tiff", "9b.tiff"):
        write_frames(tmp_path / "in" / name, video)
    command = "upscale", tmp_path / "in", "-o", tmp_path / "out", "--video"
    assert irsr(*command).refused("10.png")
    expected = list(upscaler.video(video))
    assert np.array_equal(
        [read_frames(tmp_path / f"out/{n}.png")[0] for n in (8, 9, 11, 100)], expected
    )
    for name in ("9a.tiff", "9b.tiff"):
        assert np.array_equal(read_frames(tmp_path / "out" / name), expected)
    assert irsr(*command, "--model=faithful").refused("enhance")


def test_no_result_waits_for_a_later_frame(upscaler):
    shown = threading.Semaphore(0)

    def camera():
        for frame in noisy([ROOM] * 4):
            yield frame
            assert shown.acquire(timeout=60)

    assert len([shown.release() for _ in upscaler.video(camera())]) == 4


def test_a_frozen_camera_gives_a_frozen_picture():
    video = list(noisy([ROOM] * 6))
    results = cleaned([*video, *itertools.repeat(video[-1], 20)])
    assert np.array_equal(results[5], results[-1])


@pytest.mark.parametrize("clip", ["animal", "field"])
def test_a_real_lepton_flickers_a_third_as_much(shared, clip):
    video = read_frames(shared / f"data/lepton/{clip}.tiff")
    plain = flicker(bicubic(frame.astype(np.float32), 2) for frame in video)
    assert flicker(Upscaler().video(video)) <= 0.33 * plain
