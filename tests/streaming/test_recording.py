"""Recordings: their names, their times, and what is left when they end badly."""

import resource
import signal
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

from irsr.runtime import IrsrError
from irsr.runtime.streaming import sources
from irsr.runtime.streaming.pixels import Palette
from irsr.runtime.streaming.protocol import Reading
from irsr.runtime.streaming.recording import Recording
from irsr.runtime.streaming.sinks import Pipe
from tests.frames import scene
from tests.streaming.conftest import STREAM
from tests.streaming.videos import duration, frame_times, probe, read_video

FRAMES = np.array([scene(64, 48, seed=seed) for seed in range(10)])
NAMES = "a.mkv", "a.mp4", "a.avi"
EACH_FORMAT = [word for name in NAMES for word in ("-o", name)]
RAW = "raw", "--size=64x48"
NOISE = np.random.default_rng(0).integers(0, 256, (60, 48, 64), np.uint8)


@pytest.fixture(autouse=True)
def raw(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("raw").write_bytes(FRAMES.tobytes())


def use_camera(monkeypatch, frames, **facts):
    source = sources.Source("camera", frames, **facts)
    monkeypatch.setattr(sources, "open_source", lambda *_: source)


def write(recording, levels, seconds, lasting=0.04):
    pixel_format = recording.format.pixel_format_for("gray")
    recording.write(getattr(Palette(), pixel_format)(levels), pixel_format, seconds, lasting)


def test_a_name_that_is_taken_is_never_replaced(run_stream):
    Path("a.mkv").write_text("mine")
    Path("a-1.mkv").symlink_to("nothing yet")
    outcome = run_stream(*RAW, "-o", "a.mkv", "--record-source=a.mkv")
    assert outcome.status == 0
    assert all(f"a.mkv exists, so recording to a-{n}.mkv" in outcome.err for n in (2, 3))
    assert Path("a.mkv").read_text() == "mine"
    assert not Path("nothing yet").exists()
    assert sorted(read_video(f"a-{n}.mkv").shape[1] for n in (2, 3)) == [48, 96]

    before = Path("a-2.mkv").read_bytes()
    assert "recording to a-2-1.mkv" in run_stream("a-2.mkv", "-o", "a-2.mkv").err
    assert Path("a-2.mkv").read_bytes() == before


def test_recordings_that_start_together_each_get_a_file():
    def record(level):
        with closing(Recording("a.mkv", 25)) as recording:
            write(recording, np.full((8, 8), level, np.uint8), 0)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(record, range(16)))
    levels = [next(sources.open_source(str(path)).frames)[0, 0] for path in Path().glob("*.mkv")]
    assert sorted(levels) == list(range(16))


def test_each_output_gets_every_frame_in_its_own_form(run_stream, instant):
    assert run_stream(*RAW, *EACH_FORMAT).status == 0
    assert np.array_equal(read_video("a.mkv"), list(instant.video(FRAMES)))
    assert probe("a.mp4", "stream=codec_name,pix_fmt,nb_frames") == ["h264", "yuv420p", "10"]
    assert run_stream(*RAW, "-o", "exact.mkv", "--output-format=gray").status == 0
    exact = read_video("exact.mkv", "gray").astype(int)
    for name in ("a.mp4", "a.avi"):
        assert np.abs(read_video(name, "gray") - exact).mean() < 3


def test_names_take_the_time_and_segments_lose_no_frame(run_stream, instant):
    days = {time.strftime("%Y%m%d")}
    outputs = "-o", "%Y%m%d/100%%.mkv", "-o", "a.mp4", "--record-source=own.mkv"
    assert run_stream(*RAW, *outputs, "--fps=10", "--segment=0.4s").status == 0
    days.add(time.strftime("%Y%m%d"))
    assert {path.parent.name for path in Path().glob("*/100%.mkv")} <= days
    assert len(list(Path().glob("*/100%*.mkv"))) == 3
    endings = "", "-1", "-2"
    assert [duration(f"a{each}.mp4") for each in endings] == pytest.approx([0.4, 0.4, 0.2])
    assert np.array_equal(np.vstack([read_video(f"own{each}.mkv") for each in endings]), FRAMES)
    assert run_stream(*RAW, "-o-", "--segment=1m").refused("-o FILE")


def test_a_live_recording_keeps_real_time_and_its_source_keeps_every_frame(run_stream, monkeypatch):
    sent, started = [], threading.Event()

    def frames():  # twice as fast as it claims
        for frame in FRAMES.repeat(12, 0):
            time.sleep(1 / 60)
            sent.append(time.monotonic())
            yield frame
            assert started.wait(60)  # so that the recordings start at the same frame

    use_camera(monkeypatch, frames(), fps=30)
    monkeypatch.setattr(Pipe, "write", lambda *_: started.set() or time.sleep(0.1))  # a slow reader
    mask = np.zeros((48, 64), np.uint8)
    mask[5, 5] = 1
    np.save("mask.npy", mask)
    options = "--live", "-o-", "--record-source=own.mkv", "--bad-pixels=mask.npy"
    assert run_stream("camera", *EACH_FORMAT, *options).status == 0
    assert np.array_equal(read_video("own.mkv"), FRAMES.repeat(12, 0))
    assert duration("own.mkv") == pytest.approx(sent[-1] - sent[0] + 1 / 30, abs=0.3)
    times = frame_times("a.mkv")
    assert len(times) < 120
    for name in NAMES:
        assert frame_times(name) == pytest.approx(times, abs=0.01)
        assert duration(name) == pytest.approx(duration("own.mkv"), rel=0.02)


@pytest.mark.parametrize("name", NAMES)
def test_the_last_frame_lasts_as_long_as_it_did(name):
    with closing(Recording(name, 25)) as recording:
        write(recording, NOISE[0], 0)
        write(recording, NOISE[1], 0.04, lasting=2.96)
    assert duration(name) == pytest.approx(3)


@pytest.mark.parametrize(("name", "files"), [("a.mkv", 1), ("a.mp4", 2), ("a.avi", 2)])
def test_a_recording_outlasts_a_camera_that_is_lost_for_a_day(name, files):
    with closing(Recording(name, 25, live=True)) as recording:
        for seconds in (0, 0.04, 86_400, 86_400.04):
            write(recording, NOISE[0], seconds)
    assert [len(frame_times(path)) for path in Path().glob("a*")] == [4 // files] * files


def test_an_avi_keeps_time_when_frames_come_faster_than_its_rate(run_stream, monkeypatch):
    reading = Reading(duration=1 / 40)

    def frames():
        for number, frame in enumerate(NOISE):
            reading.timestamp = number / 40
            yield frame

    use_camera(monkeypatch, frames(), fps=20, has_timestamps=True, reading=reading)
    outcome = run_stream("video", "-o", "a.avi")
    assert duration("a.avi") == pytest.approx(1.5, abs=0.16)
    assert f"a.avi left out {60 - len(frame_times('a.avi'))} frames" in outcome.err


def test_a_recording_that_is_killed_plays_up_to_its_last_frames(run_stream):
    # Frames that code to almost nothing would wait longest in a buffer.
    Path("raw").write_bytes(np.full((40, 48, 64), 7000, np.uint16).tobytes())
    command = [*STREAM, "-", RAW[1], "--fps=5", *EACH_FORMAT]
    with (
        subprocess.Popen(["cat", "raw", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cat,
        subprocess.Popen([*command, "-o-"], stdin=cat.stdout, stdout=subprocess.PIPE) as process,
    ):
        process.stdout.read(40 * 2 * 128 * 96)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    for name in NAMES:
        assert len(frame_times(name)) >= 39
        assert run_stream(name, "-o", "again.mkv").status == 0


@contextmanager
def files_limited_to(size):
    """As on a full disk, a file can be changed but cannot grow. Python ignores the signal."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("output", ["-oa.mkv", "-oa.mp4", "-oa.avi", "--record-source=a.mkv"])
def test_a_full_disk_ends_it_at_once_and_what_was_written_plays(run_stream, monkeypatch, output):
    taken = []
    use_camera(monkeypatch, (taken.append(0) or frame for frame in NOISE))
    with files_limited_to(50_000):
        outcome = run_stream("camera", output)
    assert outcome.refused(f"cannot write {output[-5:]}: File too large")
    saved = len(frame_times(output[-5:]))
    assert 2 < saved < len(taken) < saved + 10  # a few are always on their way


def test_a_disk_that_is_full_from_the_start_gets_no_empty_file():
    with (
        files_limited_to(0),
        pytest.raises(IrsrError, match="cannot write"),
        closing(Recording("a.mkv", 25)) as recording,
    ):
        write(recording, NOISE[0], 0)
    assert not Path("a.mkv").exists()


@pytest.mark.parametrize("name", NAMES)
def test_a_disk_that_fills_as_a_file_is_finished_leaves_it_playing(name):
    recording = Recording(name, 25)
    for number, levels in enumerate(NOISE):
        write(recording, levels, number / 25)
    size = Path(name).stat().st_size
    last_frame = 0 if name == "a.avi" else size // 59  # it is still to be written
    with files_limited_to(size + last_frame + 200), pytest.raises(IrsrError, match="cannot write"):
        recording.close()
    assert len(frame_times(name)) >= 59
