"""The shipped piunet-opt as a bundle, and bursts as files."""

import itertools
import json

import cv2
import numpy as np
import pytest

from irsr.evaluation.bursts import observe
from irsr.evaluation.scoring import bicubic
from irsr.evaluation.video_probes import noisy
from irsr.export import build
from irsr.runtime import IrsrError, Upscaler
from irsr.runtime.io.images import read_frames, write_frames
from tests.frames import burst, scene

# A scene with a sharp truth. The model undoes blur, which a soft truth would count as an error.
SHARP = 3


@pytest.fixture(scope="module")
def fuser(burst_bundles):
    return Upscaler(burst_bundles["piunet-opt"])


def rms(image, truth):
    return np.sqrt(np.mean((image - truth)[16:-16, 16:-16] ** 2))


def test_more_frames_are_better_and_one_beats_bicubic(fuser):
    frames, truth = burst(count=16, seed=SHARP)
    errors = [rms(fuser(frames[:count]), truth) for count in (1, 2, 4, 9, 16)]
    assert errors == sorted(errors, reverse=True)
    assert errors[0] < rms(bicubic(frames[0], 2), truth)
    assert errors[3] < 0.9 * errors[0]


def test_order_level_and_units_change_nothing_else(fuser):
    frames, truth = burst()
    image, spread = fuser.fuse(frames)
    assert abs(np.mean(image - truth)) < 0.1 * 0.01 * np.ptp(np.percentile(truth, [1, 99]))
    assert np.allclose(
        fuser.fuse(frames[[0, 8, 3, 1, 7, 5, 2, 6, 4]]), [image, spread], atol=0.01, rtol=0
    )
    assert np.allclose(fuser.fuse(frames / 64), [image / 64, spread / 64], atol=1e-4, rtol=0)
    counts = frames.round().astype(np.uint16)
    assert fuser(counts).dtype == np.uint16
    assert np.abs(fuser(counts + 50_000).astype(int) - fuser(counts) - 50_000).max() <= 1
    assert (fuser(np.full((3, 20, 30), 21.5)) == 21.5).all()


def test_frames_that_show_nothing_new_leave_the_reference_alone(fuser):
    frames, _ = burst()
    shutter = np.random.default_rng(0).normal(7150, 2, frames[0].shape).astype(np.float32)
    unrelated = scene(128, 96, seed=5, dtype=np.float32)
    for extra in ([frames[0]] * 8, [shutter], [np.zeros_like(shutter)], [unrelated]):
        assert np.array_equal(fuser([frames[0], *extra]), fuser(frames[0]))


@pytest.mark.parametrize("contrast", [20, 200])
def test_a_moving_object_leaves_no_ghost(fuser, contrast):
    frames, truth = burst(seed=SHARP)
    _, calm = fuser.fuse(frames)
    for index in range(1, 9):
        frames[index] += cv2.circle(np.zeros_like(frames[0]), (60 + index, 48), 10, contrast, -1)
    (image, spread), path = fuser.fuse(frames), np.s_[66:126, 96:164]
    assert rms(image, truth) < rms(fuser(frames[0]), truth)
    assert abs(np.mean((image - truth)[path])) < 0.03 * contrast
    assert np.abs(image - truth)[path].max() < 1.5 * np.abs(fuser(frames[0]) - truth)[path].max()
    assert spread[90:102, 122:136].mean() > 1.1 * calm[90:102, 122:136].mean()


def test_the_90_percent_interval_holds_about_that(fuser):
    within = []
    for seed in range(4):
        # With the fine grain of a real scene, which a generated one lacks.
        truth = scene(320, 256, seed=seed, dtype=np.float32)
        truth += np.random.default_rng(seed).normal(0, 1, truth.shape).astype(np.float32)
        frames, truth = observe(truth, fuser.contract)
        image, spread = fuser.fuse(frames)
        within.append(np.abs(image - truth) <= 1.645 * spread)
    assert 0.85 <= np.mean(within) <= 0.95


@pytest.mark.parametrize("contrast", [0, 100])
@pytest.mark.parametrize("speed", [2, 4])
def test_a_faint_moving_target_is_kept_and_within_its_interval(fuser, contrast, speed):
    ground = scene(128, 96, level=0, span=contrast, dtype=np.float32)
    frames = np.array(list(noisy([ground] * 9)))
    targets = np.zeros_like(ground)
    for top, left in itertools.product(range(12, 90, 18), (8, 48, 88)):
        targets[top : top + 2, left : left + 2] = 4
    image, spread = fuser.fuse(frames + [np.roll(targets, speed * i, axis=1) for i in range(9)])
    inside = targets.repeat(2, 0).repeat(2, 1) > 0
    added = (image - fuser(frames))[inside]
    assert added.mean() >= 0.7 * 4
    assert np.mean(np.abs(added - 4) <= 1.645 * spread[inside]) >= 0.7


@pytest.mark.parametrize("dtype", ["u2", "i4", "f4"])
def test_no_pixel_leaves_the_range_that_its_frames_show_nearby(fuser, dtype):
    frames = (20 + np.array(list(noisy([np.zeros((96, 128), "f4")] * 5)))).astype(dtype)
    frames[:, 40:42, 60:62] = 1200
    image = fuser(frames)
    assert frames.min() <= image.min() < 1150 < image.max() <= 1200
    image[76:88, 116:128] = 0
    assert image.max() <= frames[frames < 1200].max()


def test_a_larger_bundle_gives_the_same_as_tiles(fuser):
    frames, truth = burst(203, 151)
    whole = Upscaler(build("piunet-opt", size="320x256"))(frames)
    assert rms(whole, fuser(frames)) < 0.01 * rms(whole, truth)


def test_missing_data_does_not_spread(fuser):
    frames, _ = burst()
    frames[0, 5, 6] = frames[3, 40:50] = np.nan
    for plane in fuser.fuse(frames):
        assert np.argwhere(np.isnan(plane)).tolist() == [[10, 12], [10, 13], [11, 12], [11, 13]]


def test_the_window_slides_over_a_video(fuser):
    frames, _ = burst(count=5)
    results = list(fuser.window(frames, length=3))
    assert len(results) == 5
    assert np.array_equal(results[0].image, fuser(frames[0]))
    assert np.array_equal(results[4].image, fuser(frames[[4, 3, 2]]))
    with pytest.raises(IrsrError, match="single frames"):
        Upscaler().fuse(frames[0])


def test_folders_of_bursts(irsr, fuser, burst_bundles, tmp_path):
    frames, _ = burst(count=3)
    for name in ("a", "day 2/a"):
        for number, frame in zip((9, 10, 11), frames):
            write_frames(tmp_path / f"in/{name}/{number}.tiff", [frame])
    write_frames(tmp_path / "in/mixed/0.tiff", [frames[0], frames[1][:50]])
    model = "--model", burst_bundles["piunet-opt"]
    outcome = irsr("upscale", tmp_path / "in", "-o", tmp_path / "out", *model)
    assert outcome.refused("mixed", "128x96 float32 and 128x50")
    assert irsr("upscale", tmp_path / "in/a", "-o", tmp_path / "one", *model).status == 0
    for stem in ("out/a", "out/day 2/a", "one/a"):
        written = [read_frames(tmp_path / f"{stem}{end}.tiff")[0] for end in ("", "_uncertainty")]
        assert np.array_equal(written, fuser.fuse(frames))
    assert irsr("upscale", tmp_path / "in", "-o", tmp_path / "in/out", *model).refused("lies in")


def test_a_fixed_burst_takes_the_clearest_or_the_first(irsr, burst_bundles, tmp_path):
    frames = burst(64, 64, count=5)[0].astype(np.uint16)
    upscaler = Upscaler(burst_bundles["piunet"])
    command = (
        "upscale",
        tmp_path / "in",
        "-o",
        tmp_path / "a.tiff",
        "--model",
        burst_bundles["piunet"],
    )
    for index, frame in enumerate(frames):
        if index == 2:
            assert irsr(*command).refused("bursts of 3 frames, and this has 2")
        write_frames(tmp_path / f"in/LR{index}.png", [frame])
    assert "the first 3 of 5" in irsr(*command).err
    assert np.array_equal(read_frames(tmp_path / "a.tiff")[0], upscaler(frames))
    for index in range(5):
        write_frames(tmp_path / f"in/QM{index}.png", [np.tri(64, k=index, dtype=np.uint8)])
    assert "the clearest 3 of 5" in irsr(*command).err
    assert np.array_equal(read_frames(tmp_path / "a.tiff")[0], upscaler(frames[:1:-1]))


def test_the_shipped_weights_on_real_frames(irsr, shared, burst_bundles):
    data = shared / "data/val/wikimedia-flir"
    score = json.loads(irsr("eval", data, "--model", burst_bundles["piunet-opt"], "--json").out)[
        "overall"
    ]
    assert score["worst_gain_db"] > 2
    assert 0.8 < score["coverage"]["90"] < 0.95
