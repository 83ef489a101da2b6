"""`irsr stream` as a process, with real ffmpeg pipes and a real browser."""

import http.client
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path
from shutil import which

import cv2
import numpy as np
import pytest

from irsr.runtime import Upscaler
from irsr.runtime.io.images import read_frames
from irsr.runtime.streaming.pixels import Palette
from irsr.runtime.streaming.sources import open_source
from tests.conftest import needs
from tests.frames import burst, scene
from tests.standin.rtsp import rtsp_server
from tests.streaming.conftest import STREAM
from tests.streaming.videos import RAW, ffmpeg, read_video, write_video

MANUAL = (Path(__file__).parents[2] / "docs/streaming.md").read_text()
FRAMES = np.array([scene(64, 48, seed=seed, level=19_000) for seed in range(4)])


@pytest.fixture
def raw(tmp_path):
    (tmp_path / "raw").write_bytes(FRAMES.tobytes())
    return tmp_path / "raw"


@pytest.mark.parametrize(
    ("clip", "size", "pixel_format"),
    [("drive-16bit/%d.png", "640x512", "gray16le"), ("bird_018.mp4", "320x256", "gray")],
)
def test_ffmpeg_in_and_out_equals_upscale(irsr, shared, tmp_path, clip, size, pixel_format):
    source = "-i", shared / "data/sequences" / clip, "-frames:v", 6
    larger = "x".join(str(2 * int(side)) for side in size.split("x"))
    formats = "--input-format", pixel_format, "--output-format", pixel_format
    (tmp_path / "in").mkdir()
    with (
        ffmpeg(*source, *RAW, pixel_format, "-", stdout=subprocess.PIPE) as reader,
        subprocess.Popen(
            [*STREAM, "-", "--size", size, *formats, "-o", "-"],
            stdin=reader.stdout,
            stdout=subprocess.PIPE,
        ) as ours,
        ffmpeg(*RAW, pixel_format, "-s", larger, "-i", "-", tmp_path / "%d.png", stdin=ours.stdout),
        ffmpeg(*source, "-pix_fmt", pixel_format, tmp_path / "in/%d.tiff"),
    ):
        pass
    assert ours.returncode == irsr("upscale", tmp_path / "in", "-o", tmp_path / "out").status == 0
    for n in range(1, 7):
        assert np.array_equal(*(read_frames(tmp_path / p) for p in (f"{n}.png", f"out/{n}.tiff")))


def test_16_bit_video_is_exact_both_ways(irsr, quick_bundle, tmp_path):
    video = write_video(tmp_path / "in.mkv", FRAMES, "gray16le", "-c:v", "ffv1")
    outcome = irsr("stream", video, "-o", tmp_path / "out.mkv", "--model", quick_bundle)
    assert "4 frames, 0 dropped" in outcome.err
    expected = list(Upscaler(quick_bundle).map(FRAMES))
    assert np.array_equal(read_video(tmp_path / "out.mkv"), expected)


def test_a_still_is_upscaled_without_importing_pyav(tmp_path):
    np.save(tmp_path / "a.npy", FRAMES[0])
    script = "import sys; from irsr.cli.main import main; print(main(), 'av' in sys.modules)"
    command = [sys.executable, "-c", script, "upscale", "a.npy", "-o", "b.tiff"]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split()[-2:] == ["0", "False"]


def test_the_ffmpeg_recipe_sends_every_frame_of_a_60_hz_camera_at_its_time():
    """As the docs have it, but with a software encoder, small frames and a server of our own."""
    needs("ffmpeg")
    (recipe,) = re.findall(r"^ +(ffmpeg (?:.*\\\n)*.*)", MANUAL, re.M)
    with rtsp_server() as server:
        command = recipe.replace("h264_rkmpp", "libx264").replace("1280x1024", "128x96")
        command, count = re.subn(r"rtsp://\S+", server.url, command.replace("\\\n", ""))
        assert count == 1
        with subprocess.Popen(shlex.split(command), stdin=subprocess.PIPE, bufsize=0) as encoder:
            sent = []
            for number in range(90):
                encoder.stdin.write(bytes([number]) * (128 * 96 * 3 // 2))
                sent.append(time.monotonic())
                time.sleep(1 / 60)
    assert encoder.returncode == 0
    assert len(server.timestamps) == len(sent)
    # The pipe holds the first few frames until ffmpeg has started.
    seconds = np.ptp(server.timestamps[30:]) / 90_000
    assert seconds == pytest.approx(sent[-1] - sent[30], rel=0.4)


def test_the_ffplay_recipe_shows_the_frames():
    needs("ffplay")
    (recipe,) = re.findall(r"^ +(ffplay .*)", MANUAL, re.M)
    command = [*shlex.split(recipe.replace("1280x1024", "128x96")), "-autoexit", "-vf", "showinfo"]
    environment = {**os.environ, "SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
    frames = Palette().nv12(np.full((96, 128), 255, np.uint8)).tobytes() * 9
    done = subprocess.run(command, input=frames, capture_output=True, env=environment, timeout=60)
    assert b"mean:[235 128" in done.stderr


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
def test_a_video_to_watch(irsr, quick_bundle, raw, tmp_path, name):
    command = "stream", raw, "--size=64x48", "--model", quick_bundle, "-o", tmp_path / name
    assert irsr(*command, "--fps=9").status == 0
    video = open_source(str(tmp_path / name))
    frames = np.array(list(video.frames))
    assert (video.fps, frames.shape) == (9, (4, 96, 128))
    assert frames[0].std() > 40
    assert irsr(*command, "--output-format=gray16le").refused(".mkv")
    (tmp_path / name).unlink()
    assert irsr(*command, "--palette=ironbow").status == 0
    assert irsr("stream", tmp_path / name, "-o", tmp_path / "b.mp4").refused("colours are not")


def test_8_bit_video_gets_no_second_mapping(quick_bundle):
    dull = scene(64, 48, level=100, span=30, dtype=np.uint8)
    command = [*STREAM, "-", "--size=64x48", "--input-format=gray", "-o-", "--model", quick_bundle]
    output = subprocess.check_output([*command, "--output-format=rgb24"], input=dull.tobytes())
    assert output == Upscaler(quick_bundle)(dull).repeat(3).tobytes()


def test_a_burst_model_gives_a_frame_for_each(irsr, burst_bundles, tmp_path):
    frames = burst(64, 64, count=4)[0].astype(np.uint16)
    np.save(tmp_path / "a.npy", frames)
    for bundle in burst_bundles.values():
        output = tmp_path / f"{bundle.stem}.mkv"
        assert irsr("stream", tmp_path / "a.npy", "-o", output, "--model", bundle).status == 0
        written = list(open_source(str(output)).frames)
        assert len(written) == 4
        assert np.array_equal(written[-1], list(Upscaler(bundle).window(frames))[-1].image)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--size=64x47"], "bytes into a frame"),
        (["--size=20000x2"], "limit"),
        (["--preset=nikon"], "lepton"),
        ([], "cannot be opened as a video"),
        (["--size=64x48", "--mapping=locked"], "--range"),
        (["--size=64x48", "--palette=ironbow", "--output-format=gray"], "rgb24"),
        (["--size=64x48", "--serve=here"], "HOST:PORT"),
        (["--size=64x48", "-o", "b.gif"], ".mkv, .mp4, .avi"),
        (["--size=64x48", "-o-", "-o-"], "only once"),
        (["--size=64x48", "--record-source=b.mp4"], "lossless"),
        (["--url-file=url"], "either"),
    ],
)
def test_mistakes_are_named(irsr, quick_bundle, raw, tmp_path, arguments, words):
    outcome = irsr("stream", raw, "-o", tmp_path / "a.mkv", "--model", quick_bundle, *arguments)
    assert outcome.refused(words)


def start(bundle, *arguments):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([*STREAM, "-", "--model", bundle, *arguments], bufsize=0, **pipes)


@pytest.mark.parametrize(("ending", "status"), [("reader", 0), ("interrupt", 130)])
def test_it_ends_cleanly_while_stdin_stays_open(quick_bundle, ending, status):
    with start(quick_bundle, "--size=64x48", "-o-") as process:
        process.stdin.write(FRAMES[0].tobytes())
        assert process.stdout.read(1)
        if ending == "reader":
            process.stdout.close()
            process.stdin.write(FRAMES[1].tobytes())
        else:
            process.send_signal(signal.SIGTERM)
        assert process.wait(30) == status
        assert b"Traceback" not in process.stderr.read()


def test_the_page_in_a_browser(quick_bundle, tmp_path):
    needs("chromium", "chromedriver")
    webdriver = pytest.importorskip("selenium.webdriver")
    from selenium.webdriver.support.wait import WebDriverWait

    options = webdriver.ChromeOptions()
    options.binary_location = which("chromium")
    for flag in ("headless", "no-sandbox", "window-size=1400,750", "disable-background-networking"):
        options.add_argument(f"--{flag}")
    frame = scene(160, 120)
    with (
        start(quick_bundle, "--preset=lepton", "--serve=0", "--palette=ironbow") as process,
        webdriver.Chrome(options, webdriver.ChromeService(which("chromedriver"))) as browser,
    ):
        port = re.search(rb"http://127.0.0.1:(\d+)/", process.stderr.readline())[1].decode()
        browser.get(f"http://127.0.0.1:{port}/")

        def text(name):
            return browser.find_element("id", name).text

        WebDriverWait(browser, 30, 0.1).until(
            lambda _: process.stdin.write(frame.tobytes()) and text("fps") not in ("\u2013", "0.0")
        )
        assert float(text("latency")) > 0
        browser.save_screenshot(tmp_path / "page.png")
        shots = (browser.find_element("id", name).screenshot_as_png for name in ("before", "after"))
        before, after = (cv2.imdecode(np.frombuffer(each, "u1"), 0)[:400, :600] for each in shots)
        assert after.std() > 30
        assert 0 < cv2.absdiff(before, after).mean() < 10

        stranger = http.client.HTTPConnection("127.0.0.1", int(port))
        stranger.request("GET", "/frame.jpg", headers={"Host": "rebound.example"})
        assert stranger.getresponse().status == 403
        process.stdin.close()
        WebDriverWait(browser, 30, 0.1).until(lambda _: "ended" in text("state"))
    assert process.returncode == 0
