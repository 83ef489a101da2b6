"""What the live page costs a stream of 640x512 frames that runs as fast as the CPU can."""

import itertools
import select
import statistics
import subprocess
import sys
import time
from contextlib import closing

import pytest

from irsr.runtime import Upscaler
from irsr.runtime.streaming.controls import Controls
from irsr.runtime.streaming.live_page import LivePage
from irsr.runtime.streaming.session import stream
from irsr.runtime.streaming.sources import Source
from tests.frames import scene

# The requests of a page whose pointer is on the picture, from a browser that takes no time to draw.
VIEWER = """
import http.client, json, sys, time
link, seen, polled = http.client.HTTPConnection(sys.argv[1]), "", 0
def get(path):
    link.request("GET", "/api/" + path, headers={"Irsr-Token": "none"})
    reply = link.getresponse()
    assert reply.read() or reply.status == 204
    return reply.getheader("Irsr-Frame")
while True:
    if facts := get(f"next?frame={seen}&lossless={sys.argv[2]}"):
        seen = json.loads(facts)["id"]
        get(f"spot?frame={seen}&x=9&y=9")
        print(flush=True)
    if time.monotonic() > polled + 0.7:
        get("state")
        polled = time.monotonic()
"""
FRAMES, ROUNDS = 40, 7


@pytest.fixture
def running():
    """A page, and the results of an endless stream."""
    source, controls = Source("", itertools.repeat(scene(640, 512))), Controls(history=1)
    with (
        Upscaler(backend="onnx") as upscaler,
        closing(LivePage("0", upscaler, source, controls)) as page,
        closing(stream(upscaler, source, controls=controls)) as results,
    ):
        page.write(next(results))
        yield page, results


def seconds_for_frames(results, write=lambda _: None):
    start = time.perf_counter()
    for result in itertools.islice(results, FRAMES):
        write(result)
    return time.perf_counter() - start


@pytest.mark.parametrize("lossless", ["false", "true"], ids=["jpeg", "lossless"])
def test_a_watched_page(benchmark, running, lossless):
    page, results = running
    command = [sys.executable, "-c", VIEWER, page.url.split("/")[2], lossless]

    def one_round():
        """In turns, so that whatever else the machine does falls on both alike."""
        alone = seconds_for_frames(results)
        with subprocess.Popen(command, stdout=subprocess.PIPE) as viewer:
            while not select.select([viewer.stdout], [], [], 0)[0]:
                page.write(next(results))
            watched = seconds_for_frames(results, page.write)
            viewer.kill()
            pictures = len(viewer.stdout.read()) - 1
        assert pictures > 1
        return 1 - alone / watched, FRAMES / alone, pictures / watched

    rounds = benchmark.pedantic(lambda: [one_round() for _ in range(ROUNDS)])
    cost, alone, viewer = map(statistics.median, zip(*rounds))
    benchmark.extra_info["frames a second, alone and at the viewer"] = [round(alone), round(viewer)]
    benchmark.extra_info["of the frame rate lost (target 15%)"] = f"{cost:.1%}"
    assert cost <= 0.15


def test_an_unwatched_page(benchmark, running):
    """Too little to show in a frame rate, so this adds up all that the page does."""
    page, results = running
    frame_seconds, result = seconds_for_frames(results) / FRAMES, next(results)
    results.close()
    benchmark(page.write, result)
    before = time.process_time()
    time.sleep(2)
    cost = benchmark.stats["median"] / frame_seconds + (time.process_time() - before) / 2
    benchmark.extra_info["of one core (target 0.5%)"] = f"{cost:.2%}"
    assert cost <= 0.005
