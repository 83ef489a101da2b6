import argparse
import itertools
import re
import time
import tracemalloc
from contextlib import closing

import numpy as np
import pytest

from irsr.cli import options
from irsr.runtime import IrsrError
from irsr.runtime.io.degrees import read_degrees
from irsr.runtime.streaming import feed
from irsr.runtime.streaming.layouts import PRESETS
from irsr.runtime.streaming.protocol import Reading
from irsr.runtime.streaming.session import stream
from irsr.runtime.streaming.sources import Source, open_source
from irsr.runtime.streaming.timeline import Timeline
from tests.conftest import needs
from tests.frames import scene
from tests.runtime.flir_files import camera_record, fff
from tests.standin.rtsp import rtsp_camera

# Width, height, and the rows above and below the picture, from each maker's description.
CAMERAS = {
    "boson": (640, 512, 0, 0),
    "boson-telemetry-top": (640, 512, 2, 0),
    "boson-telemetry-bottom": (640, 512, 0, 2),
    "boson-320": (320, 256, 0, 0),
    "lepton": (160, 120, 0, 0),
    "lepton-telemetry": (160, 120, 0, 2),
    "lepton-2": (80, 60, 0, 0),
    "p2pro": (256, 192, 192, 0),
    "tc001": (256, 192, 192, 0),
}


@pytest.mark.parametrize("name", PRESETS)
def test_each_preset_decodes_its_bytes_exactly(tmp_path, name):
    width, height, above, below = CAMERAS[name]
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 1 << 16, (3, height, width)).astype("<u2")
    sent = (
        rng.bytes(2 * width * above) + f.tobytes() + rng.bytes(2 * width * below) for f in frames
    )
    (tmp_path / "raw").write_bytes(b"".join(sent))
    assert np.array_equal(list(open_source(str(tmp_path / "raw"), PRESETS[name]).frames), frames)


def with_units(source, *words):
    options.add_units(parser := argparse.ArgumentParser())
    return options.apply_units(source, parser.parse_args(words))


@pytest.mark.parametrize(
    ("name", "counts"), [("p2pro", 19000), ("tc001", 19000), ("lepton-telemetry", 29687.5)]
)
def test_a_radiometric_preset_knows_its_degrees(name, counts):
    source = with_units(open_source("-", PRESETS[name]), "--units=celsius")
    assert source.calibration.degrees(np.array([counts]), "celsius") == pytest.approx(23.725)
    assert source.calibration.counts(np.array([74.705]), "fahrenheit") == pytest.approx(counts)
    with pytest.raises(IrsrError, match="leave out --emissivity"):
        with_units(source, "--units=celsius", "--emissivity=0.9")


def test_a_source_with_no_conversion_is_refused_only_for_degrees():
    source = open_source("-", PRESETS["boson"])
    assert with_units(source) is source
    with pytest.raises(IrsrError, match=r"stdin: .*leave out --units"):
        with_units(source, "--units=kelvin")


def test_a_flir_sequence_keeps_its_counts_or_follows_each_frames_constants(irsr, tmp_path):
    frame, path = scene(64, 48, level=18000), tmp_path / "a.seq"
    cameras = camera_record(), camera_record(offset=-7000)
    path.write_bytes(b"".join(fff(frame, camera=camera) for camera in cameras))
    source = open_source(str(path))
    assert (source.fps, source.length) == (15, 2)
    assert np.array_equal(list(source.frames), [frame, frame])
    assert irsr("stream", path, "-o", tmp_path / "a.mkv").status == 0

    source = with_units(open_source(str(path)), "--units=celsius", "--emissivity=0.8")
    shown = [source.calibration.degrees(each, "celsius") for each in source.frames]
    assert np.allclose(shown, list(read_degrees(path, emissivity=0.8)), atol=0.01)
    assert np.mean(shown[1] - shown[0]) > 1


def test_rtsp_is_joined_again_after_a_drop_and_keeps_its_password(instant, caplog):
    needs("ffmpeg")
    with rtsp_camera() as url:
        source, reopened = open_source(url), []
        assert source.name == re.sub(r"user:secret@|/ir$", "", url)
        watched = Source(
            "camera", source.frames, reopen=lambda: reopened.append(source.reopen()) or reopened[0]
        )
        with closing(stream(instant, watched)) as results:
            result = next(each for each in results if reopened)
    assert (result.after.shape, result.after.dtype) == ((96, 128), np.uint8)
    assert result.after.std() > 20
    assert result.stats.frames + result.stats.dropped > 20


def test_rtsp_keeps_the_cameras_times_and_the_gap_while_it_was_lost(instant, monkeypatch):
    needs("ffmpeg")
    monkeypatch.setattr(feed, "_RETRY_SECONDS", 0.3)
    arrivals = []
    with (
        rtsp_camera(seconds=1) as url,
        closing(stream(instant, open_source(url), on_arrival=arrivals.append)) as results,
    ):
        next(each for each in results if len(arrivals) > 30)
    steps = np.diff([each.seconds for each in arrivals[:30]])
    gap = np.flatnonzero(steps > 0.3)[0]
    assert steps[gap] == pytest.approx(arrivals[gap + 1].received - arrivals[gap].received, abs=0.2)
    assert np.median(steps) == pytest.approx(1 / 25)


@pytest.mark.parametrize(
    ("real_time", "timestamps", "expected"),
    [
        (False, [7, 7.1, 67.1, 3, 3.2], [0, 0.1, 60.1, 60.6, 60.8]),  # two files joined
        (True, [7, 7.1, 67.1, 3, 3.2], [0, 0.1, 1.1, 2.1, 2.3]),  # a camera sets its clock
    ],
)
def test_time_goes_on_when_a_sources_clock_jumps(real_time, timestamps, expected):
    timeline = Timeline(Source("", iter([]), has_timestamps=True), real_time)
    places = [timeline.place(Reading(each, 0.5), now)[0] for now, each in enumerate(timestamps)]
    assert places == pytest.approx(expected)


def numbered(count, pause=0.0):
    for number in range(count):
        time.sleep(pause)
        yield np.full((48, 64), number, np.uint16)


def test_a_slow_reader_gets_new_frames_from_a_live_source_and_all_from_a_pipe(instant):
    made, behind = [], []
    frames = (made.append(0) or frame for frame in numbered(10**6, 0.001))
    with closing(stream(instant, Source("camera", frames), live=True)) as results:
        for result in itertools.islice(results, 15):
            behind.append(len(made) - int(result.after[0, 0]))
            reading_from = len(made)
            while len(made) < reading_from + 30:  # a reader thirty times slower than the camera
                time.sleep(0.001)
    assert np.median(behind[5:]) < 3 * 30
    assert result.stats.dropped > 300

    slowly = [time.sleep(0.005) or each for each in stream(instant, Source("pipe", numbered(30)))]
    assert [each.after[0, 0] for each in slowly] == list(range(30))
    assert slowly[-1].stats.dropped == 0


def test_a_frame_does_not_wait_for_the_next(instant):
    """As during a shutter freeze, or with a program that waits for each answer."""
    answers = []

    def frames():
        for number, frame in enumerate(numbered(3)):
            yield frame
            deadline = time.monotonic() + 20
            while len(answers) <= number:
                assert time.monotonic() < deadline
                time.sleep(0.001)

    for result in stream(instant, Source("pipe", frames())):
        answers.append(result)
    assert len(answers) == 3


def test_memory_is_flat(instant):
    tracemalloc.start()
    results = stream(instant, Source("pipe", itertools.repeat(scene(64, 48), 600)))
    held = [tracemalloc.get_traced_memory()[0] for _ in results]
    tracemalloc.stop()
    assert min(held[-100:]) - min(held[50:150]) < 200_000  # a leaked input would be 2.7 MB


def test_bad_pixels_are_repaired_and_a_small_target_is_not(instant):
    frame, mask = np.full((48, 64), 6300, np.uint16), np.zeros((48, 64), np.uint8)
    mask[0, 0] = mask[10:13, 20:23] = mask[:, 63] = 255
    frame[mask > 0], frame[30, 30] = 0, 9000
    (result,) = stream(instant, Source("pipe", iter([frame])), bad_pixels=mask)
    assert np.argwhere(result.before != 6300).tolist() == [[30, 30]]
    with pytest.raises(IrsrError, match="mask is 64x47, and the picture is 64x48"):
        list(stream(instant, Source("pipe", iter([frame])), bad_pixels=mask[1:]))
