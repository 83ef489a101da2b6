"""Upscale a camera, a video or raw frames, to a pipe, a video file or a live page."""

from __future__ import annotations

import argparse
import logging
import math
import os
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from irsr.cli import options, serving
from irsr.cli.bench import duration

if TYPE_CHECKING:
    from irsr.runtime import Upscaler
    from irsr.runtime.io.units import Calibration, Units
    from irsr.runtime.streaming.display import Mapping
    from irsr.runtime.streaming.feed import Arrival
    from irsr.runtime.streaming.layouts import Layout
    from irsr.runtime.streaming.live_page.adjustments import Outputs
    from irsr.runtime.streaming.protocol import Source
    from irsr.runtime.streaming.recording import Recording
    from irsr.runtime.streaming.sinks import Pipe, Recorder, Result, Sink

_STDOUT = 1
_MAPPING_OPTIONS = "method", "range", "max_gain", "damping"
_URL_VARIABLE = "IRSR_URL"
_log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        nargs="?",
        help=f"a V4L2 device, a video, a folder, an rtsp:// URL, or - (default: ${_URL_VARIABLE})",
    )
    options.add_upscaler(parser)
    parser.add_argument(
        "--history",
        type=int,
        metavar="1..32",
        help="for enhance: the most frames to average, where 1 is off (default: 12)",
    )
    source = parser.add_argument_group("input")
    source.add_argument(
        "--url-file", type=Path, metavar="FILE", help="holds the source's URL, to keep it private"
    )
    source.add_argument("--preset", help="a camera's layout, such as boson, lepton or p2pro")
    source.add_argument("--size", help="of raw frames: WIDTHxHEIGHT")
    source.add_argument("--input-format", choices=["gray16le", "gray"], help="default: gray16le")
    source.add_argument("--fps", type=float, help="default: the source's own, or 30")
    source.add_argument("--live", action="store_true", help="let a pipe or a file drop old frames")
    source.add_argument("--loop", action="store_true", help="play a file again and again")
    source.add_argument("--bad-pixels", type=Path, metavar="MASK", help="not 0 where one is bad")
    output = parser.add_argument_group("output")
    output.add_argument(
        "-o",
        "--output",
        action="append",
        default=[],
        help="- for raw frames, or a .mkv, .mp4 or .avi file, whose name may take the time, "
        "as in rec-%%Y%%m%%d-%%H%%M%%S.mkv; may be repeated",
    )
    output.add_argument("--output-format", choices=["gray16le", "gray", "nv12", "rgb24"])
    output.add_argument(
        "--record-source", metavar="FILE", help="a .mkv for the source's own frames, losslessly"
    )
    output.add_argument(
        "--segment", type=duration, metavar="TIME", help="start new files this often: 30s, 10m, 1h"
    )
    serving.add_serve(output, "a live page")
    display = parser.add_argument_group("display, for every output but gray16le")
    display.add_argument("--palette", choices=["white-hot", "black-hot", "ironbow"])
    display.add_argument(
        "--mapping",
        dest="method",
        choices=["plateau", "percentile", "locked"],
        help="default: plateau",
    )
    display.add_argument(
        "--range",
        type=float,
        nargs=2,
        metavar=("BLACK", "WHITE"),
        help="counts, degrees or percentiles",
    )
    options.add_units(display)
    display.add_argument("--max-gain", type=float, help="levels to a count (default: 2)")
    display.add_argument("--damping", type=float, metavar="SECONDS", help="default: 1")


def run(arguments: argparse.Namespace) -> None:
    from irsr.runtime import IrsrError
    from irsr.runtime.io.images import read_frames
    from irsr.runtime.progress import Bar
    from irsr.runtime.streaming.controls import Controls
    from irsr.runtime.streaming.description import describe
    from irsr.runtime.streaming.looping import looped
    from irsr.runtime.streaming.pixels import Palette
    from irsr.runtime.streaming.recording import Recording
    from irsr.runtime.streaming.session import stream
    from irsr.runtime.streaming.sinks import StreamStats
    from irsr.runtime.streaming.video import checked_history

    check(arguments)
    shown = options.given(arguments, *_MAPPING_OPTIONS)
    controls = Controls(history=arguments.history)
    if arguments.palette:
        controls.palette = Palette(arguments.palette)
    mask = read_frames(arguments.bad_pixels)[0] if arguments.bad_pixels else None
    # With only the page to show it, a file would be over before anyone had looked.
    live = arguments.live or (arguments.serve and not arguments.output and arguments.source != "-")

    with ExitStack() as stack:
        bundle = options.load_bundle(arguments.model, arguments.scale)
        upscaler = stack.enter_context(options.open_upscaler(bundle, arguments))
        checked_history(arguments.history, upscaler.contract)  # before the page shows it
        open_source = partial(_open_source, arguments)
        source = looped(open_source) if arguments.loop else open_source()
        source = options.apply_units(source, arguments)
        controls.mapping = _mapping(shown, source.calibration, arguments.units)

        def record(name: str) -> Recording:
            is_live = bool(arguments.live or source.reopen)
            recording = Recording(name, source.fps, live=is_live, segment_seconds=arguments.segment)
            return stack.enter_context(closing(recording))

        recordings = [None if name == "-" else record(name) for name in arguments.output]
        choices: dict[str, Any] = {"live": bool(live), "bad_pixels": mask, "controls": controls}
        if arguments.record_source:
            choices["on_arrival"] = partial(_record_arrival, record(arguments.record_source))
        sinks: list[Sink] = []
        page = None
        if arguments.serve:
            if not arguments.units:
                source = serving.measurable(source, bool(recordings or arguments.record_source))
            # Only the first frame tells whether the outputs get counts. Until then, assume not.
            outputs: Outputs = "picture" if recordings else "none"
            units: Units = arguments.units or "celsius"
            page = serving.open_page(arguments.serve, upscaler, source, controls, outputs, units)
            sinks.append(stack.enter_context(closing(page)))

        results = stack.enter_context(closing(stream(upscaler, source, **choices)))
        stats = StreamStats()
        stack.callback(lambda: _log.info("%s", stats) if stats.frames else None)
        with (
            suppress(BrokenPipeError),
            Bar(results, total=source.length, unit="frame") as progress,
        ):
            for result in progress:
                if not stats.frames:
                    _log.info("%s", describe(source, upscaler, result))
                    if not upscaler.backend.traits.any_size:
                        _suggest_a_size(result, upscaler)
                    writers = _outputs(arguments, recordings, result, source.fps, bool(shown))
                    if page and {each.pixel_format for each in writers} == {"gray16le"}:
                        page.adjustments.outputs = "counts"
                    sinks += writers
                for sink in sinks:
                    sink.write(result)
                stats = result.stats
                progress.set_postfix(dropped=stats.dropped, refresh=False)
            if not stats.frames:
                raise IrsrError(f"{source.name} gave no frames")
            # Damage at the very end comes after the last result.
            stats.damaged = max(stats.damaged, source.reading.damaged)


def check(arguments: argparse.Namespace) -> None:
    """Refuse options that cannot work, before anything is opened."""
    from irsr.runtime import IrsrError
    from irsr.runtime.stages.family import Dials
    from irsr.runtime.streaming.protocol import MAX_FPS
    from irsr.runtime.streaming.video import check_history_range

    files = [name for name in arguments.output if name != "-"]
    if not (arguments.output or arguments.serve or arguments.record_source):
        raise IrsrError("say where the frames should go: -o -, -o FILE or --serve")
    if arguments.output.count("-") > 1:
        raise IrsrError("`-o -` can be given only once")
    if "-" in arguments.output and os.isatty(_STDOUT):
        raise IrsrError("raw frames are not for a terminal: pipe them into a program")
    if arguments.segment and not (files or arguments.record_source):
        raise IrsrError("--segment divides a recording: give -o FILE or --record-source FILE")
    if arguments.record_source is not None and not _holds_counts(arguments.record_source):
        raise IrsrError("--record-source takes a .mkv, since only that is lossless")
    if arguments.output_format == "gray16le" and not all(map(_holds_counts, files)):
        raise IrsrError("only a .mkv or `-o -` can hold the 16 bits of --output-format gray16le")
    if arguments.fps is not None and not 0 < arguments.fps <= MAX_FPS:
        raise IrsrError(f"--fps must be above 0, and at most {MAX_FPS:g}")
    if arguments.loop and arguments.source == "-":
        raise IrsrError("stdin cannot loop: give the file's own name")
    if not (options.conversion(arguments) and arguments.range):  # degrees need the source
        _mapping(options.given(arguments, *_MAPPING_OPTIONS), None, None)
    _layout(arguments)
    check_history_range(arguments.history)
    Dials(**options.given(arguments, "sharpen", "denoise"))


def _mapping(
    given: dict[str, Any], calibration: Calibration | None, units: Units | None
) -> Mapping:
    """Make the mapping that was asked for. A locked range is in `units`, if there are any."""
    import numpy as np

    from irsr.runtime.streaming.display import Mapping

    choices = {"method": "locked" if "range" in given else "plateau", **given}
    if calibration and units and choices["method"] == "locked" and "range" in given:
        with np.errstate(all="ignore"):  # a temperature that no camera has is refused below
            choices["range"] = calibration.counts(np.array(given["range"]), units).tolist()
    return Mapping(**choices)


def _holds_counts(name: str) -> bool:
    return name.lower().endswith(".mkv")


def _open_source(arguments: argparse.Namespace) -> Source:
    from irsr.runtime.streaming.sources import open_source

    source = open_source(_place(arguments), _layout(arguments))
    if arguments.fps is None:
        return source
    # A file takes the new rate in place of its own times. A live stream cannot change its speed.
    keeps_times = source.has_timestamps and source.reopen is not None
    return replace(source, fps=arguments.fps, has_timestamps=keeps_times)


def _place(arguments: argparse.Namespace) -> str:
    """Return the source that the command line, a file or the environment names."""
    from irsr.runtime import IrsrError
    from irsr.runtime.streaming.urls import checked_url, read_url

    if arguments.source is not None and arguments.url_file:
        raise IrsrError("give either a source or --url-file")
    if arguments.source is not None:
        return arguments.source
    if arguments.url_file:
        return read_url(arguments.url_file)
    if _URL_VARIABLE not in os.environ:
        raise IrsrError(f"name a source, or give its URL in --url-file or ${_URL_VARIABLE}")
    return checked_url(os.environ[_URL_VARIABLE], f"${_URL_VARIABLE}")


def _record_arrival(recording: Recording, arrival: Arrival) -> None:
    pixel_format = "gray" if arrival.frame.itemsize == 1 else "gray16le"
    recording.write(arrival.frame, pixel_format, arrival.seconds, arrival.duration)


def _suggest_a_size(first: Result, upscaler: Upscaler) -> None:
    """Say so if much of the graph's work is on padding, or on tiles' overlap."""
    from irsr.runtime.contract import Size
    from irsr.runtime.tiling import tile_count

    size = Size(*first.before.shape[::-1])
    graph = upscaler.graph_for(size)
    computed = tile_count(graph, size) * math.prod(graph.padded_size)
    if math.prod(graph.contract.padded(size)) <= 0.7 * computed:
        _log.info("a bundle from `irsr build --size %s` would be quicker", size)


def _layout(arguments: argparse.Namespace) -> Layout | None:
    from irsr.runtime import IrsrError
    from irsr.runtime.contract import Size
    from irsr.runtime.streaming.layouts import PRESETS, Layout

    if arguments.preset and (arguments.size or arguments.input_format):
        raise IrsrError("a --preset has its own size and format: leave those out")
    if arguments.preset and arguments.preset not in PRESETS:
        raise IrsrError(
            f"there is no preset {arguments.preset!r}: choose from {', '.join(PRESETS)}"
        )
    if arguments.size:
        return Layout(Size.parse(arguments.size), arguments.input_format or "gray16le")
    if arguments.input_format:
        raise IrsrError("--input-format needs --size")
    return PRESETS.get(arguments.preset)


def _outputs(
    arguments: argparse.Namespace,
    recordings: list[Recording | None],
    first: Result,
    fps: float,
    mapped: bool,
) -> list[Pipe | Recorder]:
    """Make a sink for each recording, and for None one on stdout.

    By default the values stay as they are, unless the output or an option is for viewing.
    """
    from irsr.runtime import IrsrError
    from irsr.runtime.streaming.sinks import Pipe, Recorder

    if mapped and first.table is None:
        _log.warning("irsr: 8-bit video is mapped already, and gets no second mapping")
    wants_counts = first.table is not None and not (mapped or arguments.palette)
    height, width = first.after.shape
    sinks: list[Pipe | Recorder] = []
    for recording in recordings:
        counts = wants_counts and (recording is None or _holds_counts(recording.name))
        usual = "gray16le" if counts else "gray" if first.palette.is_grey else "rgb24"
        pixel_format = arguments.output_format or usual
        if pixel_format == "gray" and not first.palette.is_grey:
            raise IrsrError(
                f"gray cannot hold {arguments.palette}: use --output-format rgb24 or nv12"
            )
        _log.info("writing %dx%d %s at %g frames a second", width, height, pixel_format, fps)
        sinks.append(
            Recorder(recording, pixel_format) if recording else Pipe(_STDOUT, pixel_format)
        )
    return sinks
