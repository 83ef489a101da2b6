"""A stream from end to end: a source, through a bundle, to results as soon as each is ready."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

from irsr.runtime.arrays import Frame
from irsr.runtime.streaming.bad_pixels import BadPixels
from irsr.runtime.streaming.controls import Controls
from irsr.runtime.streaming.display import Display, Mapping
from irsr.runtime.streaming.feed import Arrival, Feed
from irsr.runtime.streaming.pixels import Palette
from irsr.runtime.streaming.protocol import Source
from irsr.runtime.streaming.sinks import Result, StreamStats
from irsr.runtime.streaming.video import Step, Video, checked_history
from irsr.runtime.threads import in_turn, prompt_map
from irsr.runtime.upscaler import Upscaler

_RATE_WINDOW = 30  # frames


def stream(
    upscaler: Upscaler,
    source: Source,
    *,
    live: bool = False,
    mapping: Mapping | None = None,
    palette: str = "white-hot",
    history: int | None = None,
    controls: Controls | None = None,
    bad_pixels: Frame | None = None,
    on_arrival: Callable[[Arrival], None] | None = None,
) -> Generator[Result, None, None]:
    """Upscale a source's frames, and yield each result as soon as it is ready.

    `live` makes a pipe or a file drop old frames, as a camera always does. `on_arrival` is called
    on the source's thread with each frame as it came, before any is dropped or repaired.
    `controls` stands for `mapping`, `palette` and `history`, and can be changed meanwhile.
    """
    controls = controls or Controls(mapping or Mapping(), Palette(palette), history=history)
    display = Display(controls.mapping)
    repair = None if bad_pixels is None else BadPixels(bad_pixels)
    contract, times = upscaler.contract, deque[float](maxlen=_RATE_WINDOW)
    video = Video(contract)
    checked_history(controls.history, contract)  # before the source is read

    def steps(feed: Feed) -> Iterator[tuple[Arrival, Step]]:
        for arrival in feed:
            frame = repair.repaired(arrival.frame) if repair else arrival.frame
            step = video.step(frame, checked_history(controls.history, contract))
            yield arrival._replace(frame=frame), step

    def upscale(job: tuple[Arrival, Step]) -> tuple[Arrival, Frame, Frame]:
        arrival, (burst, cleaned) = job
        after = upscaler.planes(burst, cleaned, controls.dials)[0]
        # The display follows the cleaned picture, which a shutter does not reach.
        return arrival, after, after if cleaned else arrival.frame

    with closing(Feed(source, live, on_arrival)) as feed:
        # Each frame in hand makes a live picture older, so there it keeps as few as fill the cores.
        # The NPU works beside the host, so filling both takes one more.
        fewest = upscaler.backend.traits.concurrency + upscaler.backend.traits.off_host
        workers = fewest if feed.live else upscaler.frames_in_flight + 1
        with closing(prompt_map(upscale, steps(feed), workers)) as results:
            for number, (arrival, after, followed) in enumerate(results, 1):
                times.append(now := time.monotonic())
                fps = (len(times) - 1) / (now - times[0] or 1)
                latency_ms = 1000 * (now - arrival.received)
                stats = StreamStats(number, feed.dropped, fps, latency_ms, feed.damaged)
                before, _, seconds, duration = arrival
                if display.mapping is not controls.mapping:
                    display = Display(controls.mapping)
                with in_turn(before.size):
                    table = display.follow(followed, seconds)
                yield Result(before, after, seconds, duration, table, controls.palette, stats)
