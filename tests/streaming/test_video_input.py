"""Video files as users have them."""

import os
import threading
from pathlib import Path

import numpy as np
import pytest

from irsr.runtime import IrsrError
from irsr.runtime.streaming.layouts import PRESETS
from irsr.runtime.streaming.sources import open_source
from tests.frames import scene
from tests.streaming.videos import RAW, convert, duration, frame_times, read_video, write_video

GREY = np.array([scene(64, 48, seed=n, level=0, span=255, dtype=np.uint8) for n in range(5)])
H264 = "-c:v", "libx264", "-pix_fmt", "yuv420p"
FFV1 = "-c:v", "ffv1"


def frames_of(path, preset=None):
    return np.array(list(open_source(str(path), PRESETS.get(preset)).frames))


@pytest.mark.parametrize(
    ("name", "preset", "shape", "mean"),
    [
        ("p2pro_copy.mkv", "p2pro", (3, 192, 256), 18897.06),
        ("lepton_telemetry.mkv", "lepton-telemetry", (3, 120, 160), 29512.41),
        ("ffv1_10.mkv", None, (4, 48, 64), 460.84),
        ("ffv1_12.mkv", None, (4, 48, 64), 1844.84),
    ],
)
def test_reported_videos(shared, name, preset, shape, mean):
    frames = frames_of(shared / "data/reported/videos" / name, preset)
    assert (frames.shape, frames.dtype) == (shape, np.uint16)
    assert frames.mean() == pytest.approx(mean, abs=0.01)


@pytest.mark.parametrize("pixel_format", ["gray10le", "gray12le", "gray16be", "yuv444p10le"])
def test_deep_video_keeps_its_counts(tmp_path, pixel_format):
    counts = np.random.default_rng(0).integers(0, 1024, (2, 21, 35), np.uint16)
    chroma = [np.full_like(counts, 512)] * 2 * ("yuv" in pixel_format)
    stored = np.stack([counts, *chroma], axis=1).astype(">u2" if "be" in pixel_format else "<u2")
    coding = "-c:v", "png" if "be" in pixel_format else "ffv1", tmp_path / "a.mkv"
    convert(*RAW, pixel_format, "-s", "35x21", "-i", "-", *coding, given=stored.tobytes())
    assert np.array_equal(frames_of(tmp_path / "a.mkv"), counts)


@pytest.mark.parametrize(
    "coding",
    [
        ("-pix_fmt", "yuv420p"),
        ("-pix_fmt", "yuv420p", "-vf", "scale=out_range=pc", "-color_range", "pc"),
        ("-pix_fmt", "bgr0", "-metadata", os.fsdecode(b"title=caf\xe9")),
    ],
    ids=["limited range", "full range", "RGB with a title in Latin-1"],
)
def test_8_bit_video_keeps_its_levels(tmp_path, coding):
    frames = frames_of(write_video(tmp_path / "a.mkv", GREY, "gray", *FFV1, *coding))
    assert np.abs(frames.astype(int) - GREY).max() <= 2


def test_a_preset_applies_to_the_frames_in_a_container(tmp_path):
    sent = np.random.default_rng(0).integers(0, 1 << 16, (2, 384, 256), np.uint16)
    video = write_video(tmp_path / "a.avi", sent, "yuyv422", "-c:v", "copy")
    assert np.array_equal(frames_of(video.rename(tmp_path / "no suffix"), "p2pro"), sent[:, 192:])
    for rows in (122, 120):  # as the camera sent them, and as --record-source keeps them
        video = write_video(tmp_path / "a.mkv", sent[:, :rows, :160], "gray16le", *FFV1)
        assert np.array_equal(frames_of(video, "lepton-telemetry"), sent[:, :120, :160])


def test_no_file_with_a_format_is_read_as_raw_bytes(run_stream):
    np.save("a.npy", GREY)
    assert run_stream("a.npy", "--size=8x8", "-o-").refused("--size")
    for name in ("a.mp4", "a.ts"):
        write_video(Path(name), GREY, "gray", *H264)
        assert run_stream(name, "--size=64x48", "-o-").refused("holds 64x48 yuv420p", "gray16le")
    os.mkfifo("pipe")
    writer = threading.Thread(target=Path("pipe").write_bytes, args=[Path("a.mp4").read_bytes()])
    writer.start()
    assert run_stream("pipe", "--size=8x8", "-o-").refused("a video file, not raw frames")
    writer.join()


@pytest.mark.parametrize("matrix", [(0, 1, -1, 0), (-1, 0, 0, -1), (0, -1, 1, 0), (-1, 0, 0, 1)])
def test_a_turned_or_mirrored_video_comes_out_as_a_player_shows_it(tmp_path, matrix):
    def packed(a, b, c, d):
        return (np.array([a, b, 0, c, d, 0, 0, 0, 1 << 14]) << 16).astype(">i4").tobytes()

    video = write_video(tmp_path / "a.mov", GREY, "gray", "-c:v", "png")
    before, _, after = video.read_bytes().rpartition(packed(1, 0, 0, 1))  # the track's own
    video.write_bytes(before + packed(*matrix) + after)
    shown = convert("-i", video, *RAW, "gray", "-")
    assert frames_of(video).tobytes() == shown != GREY.tobytes()


def test_a_change_of_size_stops_it_and_keeps_what_was_written(run_stream):
    parts = [write_video(Path(f"{n}.h264"), GREY[:, :n], "gray", *H264) for n in (48, 32)]
    Path("a.h264").write_bytes(b"".join(part.read_bytes() for part in parts))
    outcome = run_stream("a.h264", "-o", "a.mp4", "--record-source=own.mkv")
    assert outcome.refused("from 64x48 uint8 to 64x32")
    assert read_video("a.mp4", "gray").shape == (5, 96, 128)
    assert read_video("own.mkv", "gray").shape == (5, 48, 64)


def test_a_variable_rate_is_kept_unless_a_rate_is_given(run_stream):
    slowing = "-vf", "setpts='if(lt(N,20),N,20+(N-20)*8)'", "-vsync", "passthrough"
    video = write_video(Path("in.mp4"), GREY.repeat(10, 0), "gray", *slowing, *H264, "-bf", 0)
    assert duration(video) > 10
    assert run_stream(video, "-o", "a.mkv", "-o", "a.mp4", "-o", "a.avi").status == 0
    for name in ("a.mkv", "a.mp4", "a.avi"):
        assert duration(name) == pytest.approx(duration(video), rel=0.02)
        assert frame_times(name) == pytest.approx(frame_times(video), abs=0.002)
    assert run_stream(video, "-o", "b.mkv", "--fps=10").status == 0
    assert duration("b.mkv") == pytest.approx(5)


def test_frames_that_were_stored_out_of_order_keep_their_times(run_stream):
    video = write_video(Path("in.avi"), GREY[[0] * 25], "gray", *H264, "-bf", 3)
    assert run_stream(video, "-o", "a.mkv").status == 0
    assert frame_times("a.mkv") == pytest.approx(np.arange(25) / 25)


def test_a_damaged_frame_is_counted_and_a_file_that_is_cut_short_is_named(run_stream):
    video = write_video(Path("in.mkv"), GREY.repeat(8, 0), "gray", "-c:v", "png")
    content = bytearray(video.read_bytes())
    content[content.index(b"IHDR", len(content) // 4)] = 0
    video.write_bytes(content)
    assert "39 frames, 0 dropped, 1 damaged" in run_stream(video, "-o", "a.mkv").err
    video.write_bytes(content[: len(content) // 2])
    assert "of its 1.6 s" in run_stream(video, "-o", "b.mkv").err


def test_a_file_with_no_picture_is_refused(tmp_path):
    convert("-f", "lavfi", "-i", "sine=d=0.1", tmp_path / "a.wav")
    with pytest.raises(IrsrError, match="no picture"):
        open_source(str(tmp_path / "a.wav"))
