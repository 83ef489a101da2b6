import itertools
import time
import tracemalloc
from contextlib import closing

import cv2
import numpy as np
import pytest

from irsr.runtime import IrsrError
from irsr.runtime.streaming import feed
from irsr.runtime.streaming.layouts import PRESETS
from irsr.runtime.streaming.session import stream
from irsr.runtime.streaming.sources import Source, open_camera, open_source
from tests.conftest import needs
from tests.frames import scene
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


class P2Pro:
    """In place of OpenCV's capture: a camera with one mode, unplugged after each two frames."""

    openings = 0

    def __init__(self, device, api):
        self.number, self.sent, self.raw = P2Pro.openings, 0, False
        P2Pro.openings += 1

    def isOpened(self):  # noqa: N802
        return self.number != 1

    def set(self, name, value):
        self.raw |= (name, value) == (cv2.CAP_PROP_CONVERT_RGB, 0)

    def get(self, name):
        mode = {cv2.CAP_PROP_FRAME_WIDTH: 256, cv2.CAP_PROP_FRAME_HEIGHT: 384}
        return {**mode, cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"YUYV")}.get(name, 0.0)

    def read(self):
        self.sent += 1
        time.sleep(0.02)
        counts = np.full((384, 256, 1), 19_000 + self.number, "<u2")
        picture = counts.view("u1") if self.raw else np.zeros((384, 256, 3), "u1")
        return (True, picture) if self.sent <= 2 else (False, None)

    def release(self):
        pass


def test_a_camera_is_read_raw_and_may_be_replugged(monkeypatch, instant):
    monkeypatch.setattr(cv2, "VideoCapture", P2Pro)
    monkeypatch.setattr(feed, "_RETRY_SECONDS", 0.01)
    with closing(stream(instant, open_camera("camera", PRESETS["p2pro"]))) as results:
        first = next(results)
        later = next(each for each in results if each.before[0, 0] != 19_000)
    assert (first.before.shape, first.after.dtype) == ((192, 256), np.uint16)
    assert later.after.min() == later.after.max() >= 19_002
    for layout in (None, PRESETS["lepton"]):
        with pytest.raises(IrsrError, match=r"gives 256x384 'YUYV' where .* 'Y16 '"):
            open_camera("camera", layout)


def test_rtsp_is_joined_again_after_a_drop_and_keeps_its_password(instant, caplog):
    needs("ffmpeg")
    with rtsp_camera() as url:
        source, reopened = open_source(url), []
        assert "secret" not in source.name
        watched = Source(
            "camera", source.frames, reopen=lambda: reopened.append(source.reopen()) or reopened[0]
        )
        with closing(stream(instant, watched)) as results:
            result = next(each for each in results if reopened)
    assert (result.after.shape, result.after.dtype) == ((96, 128), np.uint8)
    assert result.after.std() > 20
    assert result.tally.frames + result.tally.dropped > 20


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
    assert result.tally.dropped > 300

    slowly = [time.sleep(0.005) or each for each in stream(instant, Source("pipe", numbered(30)))]
    assert [each.after[0, 0] for each in slowly] == list(range(30))
    assert slowly[-1].tally.dropped == 0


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
