"""`irsr stream` as a process, with real ffmpeg pipes and a real browser."""

import http.client
import re
import signal
import subprocess
from shutil import which

import cv2
import numpy as np
import pytest

from irsr.runtime import Upscaler
from irsr.runtime.images import read_frames
from irsr.runtime.streaming.sources import open_source
from tests.conftest import needs
from tests.frames import burst, scene
from tests.streaming.conftest import STREAM

FRAMES = np.array([scene(64, 48, seed=seed, level=19_000) for seed in range(4)])
RAW = "-f", "rawvideo", "-pix_fmt"


def ffmpeg(*arguments, **options):
    needs("ffmpeg")
    return subprocess.Popen(["ffmpeg", "-v", "error", "-y", *map(str, arguments)], **options)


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


def test_16_bit_video_is_exact_both_ways_or_refused(irsr, quick_bundle, raw, tmp_path):
    for pixel_format in ("gray16le", "gray12le"):
        coding = "-c:v", "ffv1", "-pix_fmt", pixel_format, tmp_path / f"{pixel_format}.mkv"
        ffmpeg(*RAW, "gray16le", "-s", "64x48", "-i", raw, *coding).wait()
    output = "-o", tmp_path / "out.mkv", "--model", quick_bundle
    assert "4 frames, 0 dropped" in irsr("stream", tmp_path / "gray16le.mkv", *output).err
    written = ffmpeg("-i", output[1], *RAW, "gray16le", "-", stdout=subprocess.PIPE).communicate()[
        0
    ]
    assert written == np.array(list(Upscaler(quick_bundle).map(FRAMES))).tobytes()
    assert irsr("stream", tmp_path / "gray12le.mkv", *output).refused("8 bits", "ffmpeg -i")
    assert irsr("stream", output[1], *output).refused("overwrite")


@pytest.mark.parametrize("name", ["a.mp4", "a.avi"])
def test_a_video_to_watch(irsr, quick_bundle, raw, tmp_path, name):
    command = "stream", raw, "--size=64x48", "--model", quick_bundle, "-o", tmp_path / name
    assert irsr(*command, "--fps=9").status == 0
    video = open_source(str(tmp_path / name))
    frames = np.array(list(video.frames))
    assert (video.fps, frames.shape) == (9, (4, 96, 128))
    assert frames[0].std() > 40
    assert irsr(*command, "--output-format=gray16le").refused(".mkv")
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
        assert (
            irsr("stream", tmp_path / "a.npy", "-o", tmp_path / "a.mkv", "--model", bundle).status
            == 0
        )
        written = list(open_source(str(tmp_path / "a.mkv")).frames)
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
