"""`irsr stream` as a process, with real ffmpeg pipes."""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from irsr.runtime import Upscaler
from irsr.runtime.io.images import read_frames
from irsr.runtime.streaming.feed import Feed
from irsr.runtime.streaming.layouts import PRESETS
from irsr.runtime.streaming.live_page.values import Values
from irsr.runtime.streaming.looping import looped
from irsr.runtime.streaming.pixels import Palette
from irsr.runtime.streaming.session import stream
from irsr.runtime.streaming.sources import Source, open_source
from tests.conftest import needs
from tests.frames import burst, scene
from tests.standin.rtsp import rtsp_server
from tests.streaming.conftest import STREAM
from tests.streaming.pages import ask, until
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
            [*STREAM, "-", "--size", size, *formats, "--history=1", "-o", "-"],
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
    expected = list(Upscaler(quick_bundle).video(FRAMES))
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
    assert output == next(Upscaler(quick_bundle).video([dull])).repeat(3).tobytes()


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
        (["--size=64x48", "--history=0"], "from 1"),
        (["--size=64x48", "--history=33"], "to 32"),
        (["--url-file=url"], "either"),
    ],
)
def test_mistakes_are_named(irsr, quick_bundle, raw, tmp_path, arguments, words):
    outcome = irsr("stream", raw, "-o", tmp_path / "a.mkv", "--model", quick_bundle, *arguments)
    assert outcome.refused(words)


def start(bundle, *arguments, cwd=None):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        [*STREAM, "-", "--model", bundle, *arguments], bufsize=0, cwd=cwd, **pipes
    )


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


@pytest.mark.parametrize(
    ("options", "locked"),
    [
        ("--record-source=a.mkv", ""),
        ("-o a.mkv", "sharpen denoise history"),
        ("-o a.mkv -o b.mp4", "palette mapping range sharpen denoise history"),
        ("-o - --palette=ironbow", "palette mapping range sharpen denoise history"),
    ],
)
def test_the_page_locks_what_would_alter_an_output(quick_bundle, tmp_path, options, locked):
    arguments = "--size=64x48", "--serve=0.0.0.0:0", "--history=4", *options.split()
    with start(quick_bundle, *arguments, cwd=tmp_path) as process:
        port = int(re.search(rb":(\d+)/", process.stderr.readline())[1])
        token = re.search(rb"#token=(\S+)", process.stderr.readline())[1]
        assert "sharpen" in ask(port, "/api/state").json["locks"] or not locked
        process.stdin.write(FRAMES[0].tobytes())
        until(lambda: ask(port, "/api/next").status == 200)
        state = ask(port, "/api/state", Irsr_Token=token).json
        assert (list(state["locks"]), state["may_change"]) == (locked.split(), True)
        assert state["settings"]["history"] == 4
        messages = process.communicate()[1]
    assert process.returncode == 0
    assert b"stdin: 64x48, x2 by eirsr-t-opt (enhance), fp32, on the CPU (onnx)" in messages


def test_history_is_for_enhance(irsr, raw, tmp_path):
    command = "stream", raw, "--size=64x48", "-o", tmp_path / "a.mkv", "--model=faithful"
    assert irsr(*command, "--history=2").refused("enhance")
    assert irsr(*command, "--history=1").status == 0


def test_a_file_loops_until_its_reader_quits(quick_bundle, raw):
    command = [
        *STREAM,
        raw,
        "--size=64x48",
        "--loop",
        "--history=1",
        "-o-",
        "--model",
        quick_bundle,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        passes = [process.stdout.read(4 * FRAMES.nbytes) for _ in range(3)]
    assert process.returncode == 0
    assert passes == [np.array(list(Upscaler(quick_bundle).map(FRAMES))).tobytes()] * 3


def test_a_looped_videos_time_runs_on(instant, tmp_path):
    video = str(write_video(tmp_path / "in.mkv", FRAMES, "gray16le", "-c:v", "ffv1"))
    source = looped(lambda: open_source(video))
    with closing(stream(instant, source)) as results:
        seconds = [result.seconds for result in islice(results, 10)]
    assert seconds == pytest.approx(np.arange(10) / source.fps, abs=0.003)


def test_a_file_plays_on_at_its_own_rate_after_a_pause(raw):
    def frames():
        yield FRAMES[0]
        time.sleep(2)  # as when irsr is suspended
        yield from [FRAMES[0]] * 4

    arrivals = []
    with closing(Feed(Source("a", frames(), fps=2, files=(raw,)), True, arrivals.append)) as feed:
        list(feed)
    assert arrivals[-1].received - arrivals[0].received > 2.3


def test_only_a_file_with_frames_loops(run_stream):
    os.mkfifo("pipe")
    Path("empty").touch()
    for place, words in (("-", "stdin"), ("pipe", "only a file"), ("empty", "no frames")):
        assert run_stream(place, "--size=64x48", "--loop", "-o", "a.mkv").refused(words)


def test_a_range_in_degrees_is_the_same_as_in_counts(run_stream):
    Path("raw").write_bytes(scene(160, 120, level=29_500, span=900).tobytes())
    command = "raw", "--preset=lepton", "--range"
    assert run_stream(*command, 29_615, 30_215, "-o", "counts.mkv").status == 0
    assert run_stream(*command, 23, 29, "--units=celsius", "-o", "degrees.mkv").status == 0
    counts, degrees = (read_video(f"{name}.mkv", "gray") for name in ("counts", "degrees"))
    assert np.ptp(counts) > 200
    assert np.abs(np.subtract(counts, degrees, dtype=int)).max() <= 1
    assert run_stream(*command, -400, 29, "--units=celsius", "-o", "a.mkv").refused("--range")
    assert run_stream("raw", "--size=160x120", "--units=kelvin", "-o", "a.mkv").refused("degrees")


def test_a_lepton_that_does_not_measure_is_shown_in_counts():
    for level, name in ((8000, "counts"), (29_500, "celsius")):
        (values := Values(PRESETS["lepton"].calibration, "celsius")).check(scene(level=level))
        assert values.name == name
