"""`irsr stream` on a camera whose V4L2 ioctls are mocked, with the real OpenCV as a witness."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.conftest import Outcome, needs
from tests.streaming.conftest import STREAM
from tests.streaming.videos import frame_times, read_video

LEPTON = "UYVY:160x120,Y16 :160x120,Y16 :160x122"
P2_PRO = "YUYV:256x192,YUYV:256x384"
BOSON = "YU12:640x512,Y16 :640x512,Y16 :640x514"
BOSON_320 = "YU12:640x512,Y16 :320x256,Y16 :320x258"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    needs("gcc")
    path = tmp_path_factory.mktemp("v4l2") / "v4l2.so"
    source = Path(__file__).parents[1] / "standin/v4l2.c"
    subprocess.run(["gcc", "-shared", "-fPIC", "-O1", "-o", path, source], check=True)
    return path


@pytest.fixture
def camera(library, tmp_path):
    """Gives the options with which a process finds a camera called `video0`."""
    (tmp_path / "video0").symlink_to(os.devnull)  # a character device

    def options(modes, script, period=0.0, planar=False):
        environment = {"LD_PRELOAD": str(library), "CAMERA_DEVICE": "video0", "CAMERA_MODES": modes}
        environment |= {"CAMERA_SCRIPT": script, "CAMERA_PERIOD": str(round(1e6 * period))}
        environment["CAMERA_PLANES"] = "yes" * planar
        return {"env": {**os.environ, **environment}, "cwd": tmp_path, "text": True}

    return options


def test_damaged_frames_are_skipped_and_counted_and_a_camera_may_be_replugged(camera, tmp_path):
    script = "ggsgfgeg" + "u" + "sgggg"
    command = [*STREAM, "video0", "--preset=lepton-telemetry", "--record-source=own.mkv", "-o-"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, **camera(LEPTON, script, period=0.1)) as process:
        # It ends at the last frame of the script, which is never dropped.
        while result := process.stdout.buffer.read(2 * 320 * 240):
            if np.frombuffer(result, "<u2").mean() > 19_000 + 119 / 2 + len(script) - 1.5:
                break
        messages = ""
        while messages.count("lost video0") < 2 and (line := process.stderr.readline()):
            messages += line
        process.terminate()
        messages += process.stderr.read()
    assert process.returncode == 130, messages
    assert re.search(r"frames, \d+ dropped, 4 damaged", messages)
    recorded = read_video(tmp_path / "own.mkv")
    good = [place for place, kind in enumerate(script) if kind == "g"]
    assert recorded.shape == (len(good), 120, 160)
    assert (recorded == 19_000 + np.add.outer(good, range(120))[..., None]).all()
    # The driver claims 30 a second, and the second attempt to open it again comes after 2 s.
    times = frame_times(tmp_path / "own.mkv")
    assert times[4] > 0.5
    assert times[5] - times[4] > 2


FIRST_FRAME = """
import sys
from irsr.runtime import IrsrError
from irsr.runtime.streaming.layouts import PRESETS
from irsr.runtime.streaming.sources import open_source

try:
    frame = next(open_source("video0", PRESETS.get(sys.argv[1])).frames)
    print(frame.dtype, *frame.shape[::-1], frame[0, 0], frame[-1, -1])
except IrsrError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("modes", "preset", "expected"),
    [
        (BOSON, "", "uint16 640 512 19000 19511"),
        (BOSON_320, "", "uint16 320 256 19000 19255"),
        ("Y16 :160x120,Y16 :160x122", "", "uint16 160 120 19000 19119"),  # left with telemetry
        ("Y16 :384x288", "", "uint16 384 288 19000 19287"),
        (P2_PRO, "p2pro", "uint16 256 192 19192 19383"),
        (P2_PRO, "", "gives 256x384 'YUYV' where .* 'Y16 ' .* --preset p2pro or tc001"),
        (BOSON_320, "lepton", "gives 320x256 'Y16 ' where 160x120 .* --preset boson-320"),
    ],
)
def test_a_camera_is_read_raw_in_the_right_mode_or_its_preset_is_named(
    camera, modes, preset, expected
):
    command = [sys.executable, "-c", FIRST_FRAME, preset]
    assert re.search(expected, subprocess.check_output(command, **camera(modes, "gg")))


def test_a_multi_planar_camera_with_padded_rows(camera):
    command = [sys.executable, "-c", FIRST_FRAME, "lepton"]
    output = subprocess.check_output(command, **camera(LEPTON, "sfg", planar=True))
    assert output == "uint16 160 120 19002 19121\n"


WITH_OPENCV = """
import cv2

capture = cv2.VideoCapture("video0", cv2.CAP_V4L2)
capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*"Y16 "))
capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
words = capture.read()[1].ravel().view("<u2")
print(len(words), words[-1] - words[0])
"""


@pytest.mark.parametrize("planar", [False, True])
def test_opencv_understands_the_mock(camera, planar):
    """So the mock is a camera by a witness other than our own reader."""
    command = [sys.executable, "-c", WITH_OPENCV]
    output = subprocess.check_output(command, **camera(BOSON, "ggg", planar=planar))
    assert output.split() == [str(640 * 512), "511"]


def test_a_device_that_is_no_camera_is_refused(run_stream):
    assert run_stream(os.devnull, "-o", "a.mkv").refused("cannot be opened as a camera")


def test_a_camera_that_sends_no_whole_frame_is_not_waited_for(camera):
    command, options = [*STREAM, "video0", "-o", "a.mkv"], camera(LEPTON, "s" * 200)
    done = subprocess.run(command, capture_output=True, timeout=60, **options)
    assert Outcome(done.returncode, "", done.stderr).refused("the first 100 frames", "cable")
