"""Upscale a camera, a video or raw frames, to a pipe, a video file or a live page."""

from __future__ import annotations

import argparse
import logging
import os
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from irsr.cli import options

if TYPE_CHECKING:
    from irsr.runtime.streaming.layouts import Layout
    from irsr.runtime.streaming.sinks import Result, Sink

_STDOUT = 1
_log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", help="a V4L2 device, a video, a folder, an rtsp:// URL, or -")
    options.add_upscaler(parser)
    source = parser.add_argument_group("input")
    source.add_argument("--preset", help="a camera's layout, such as boson, lepton or p2pro")
    source.add_argument("--size", help="of raw frames: WIDTHxHEIGHT")
    source.add_argument("--input-format", choices=["gray16le", "gray"], help="default: gray16le")
    source.add_argument("--fps", type=float, help="default: the source's own, or 30")
    source.add_argument("--live", action="store_true", help="let a pipe or a file drop old frames")
    source.add_argument("--bad-pixels", type=Path, metavar="MASK", help="not 0 where one is bad")
    output = parser.add_argument_group("output")
    output.add_argument("-o", "--output", help="- for raw frames, or a .mkv, .mp4 or .avi file")
    output.add_argument("--output-format", choices=["gray16le", "gray", "nv12", "rgb24"])
    output.add_argument(
        "--serve",
        nargs="?",
        const="8080",
        metavar="[HOST:]PORT",
        help="a live page (default: port 8080, on this machine only)",
    )
    display = parser.add_argument_group("display, for every output but gray16le")
    display.add_argument("--palette", choices=["white-hot", "black-hot", "ironbow"])
    display.add_argument(
        "--mapping",
        dest="method",
        choices=["plateau", "percentile", "locked"],
        help="default: plateau",
    )
    display.add_argument(
        "--range", type=float, nargs=2, metavar=("BLACK", "WHITE"), help="counts, or percentiles"
    )
    display.add_argument("--max-gain", type=float, help="levels to a count (default: 2)")
    display.add_argument("--damping", type=float, metavar="SECONDS", help="default: 1")


def run(arguments: argparse.Namespace) -> None:
    from irsr.runtime import IrsrError
    from irsr.runtime.files import refuse_to_overwrite
    from irsr.runtime.images import read_frames
    from irsr.runtime.progress import Bar
    from irsr.runtime.streaming.display import Mapping
    from irsr.runtime.streaming.page import LivePage
    from irsr.runtime.streaming.session import stream
    from irsr.runtime.streaming.sinks import Tally
    from irsr.runtime.streaming.sources import open_source

    if not (arguments.output or arguments.serve):
        raise IrsrError("say where the frames should go: -o -, -o FILE or --serve")
    if arguments.output == "-" and os.isatty(_STDOUT):
        raise IrsrError("raw frames are not for a terminal: pipe them into a program")
    if arguments.fps is not None and not 0 < arguments.fps <= 1000:
        raise IrsrError("--fps must be above 0, and at most 1000")
    shown = options.given(arguments, "method", "range", "max_gain", "damping")
    mapping = Mapping(**{"method": "locked" if arguments.range else "plateau", **shown})
    mask = read_frames(arguments.bad_pixels)[0] if arguments.bad_pixels else None

    with ExitStack() as stack:
        bundle = options.load_bundle(arguments.model)
        upscaler = stack.enter_context(options.open_upscaler(bundle, arguments))
        source = open_source(arguments.source, _layout(arguments))
        source = replace(source, **options.given(arguments, "fps"))
        sinks: list[Sink] = []
        if arguments.serve:
            sinks.append(page := stack.enter_context(closing(LivePage(arguments.serve))))
            _log.info("serving %s", page.url)
        if arguments.output not in (None, "-"):
            inputs = *source.files, *filter(None, [arguments.model, arguments.bad_pixels])
            refuse_to_overwrite(inputs, [Path(arguments.output)])

        # With only the page to show it, a file would be over before anyone had looked.
        live = arguments.live or (not arguments.output and arguments.source != "-")
        choices = {"live": live, "bad_pixels": mask, **options.given(arguments, "palette")}
        results = stack.enter_context(closing(stream(upscaler, source, mapping=mapping, **choices)))
        tally = Tally()
        stack.callback(lambda: _log.info("%s", tally) if tally.frames else None)
        with (
            suppress(BrokenPipeError),
            Bar(results, total=source.length, unit="frame") as progress,
        ):
            for result in progress:
                if not (tally.frames or upscaler.backend.any_size):
                    _suggest_a_size(result, bundle.manifest.size)
                if arguments.output and not tally.frames:
                    output = _output(arguments, result, source.fps, bool(shown))
                    sinks.append(stack.enter_context(closing(output)))
                for sink in sinks:
                    sink.write(result)
                tally = result.tally
                progress.set_postfix(dropped=tally.dropped, refresh=False)
            if not tally.frames:
                raise IrsrError(f"{source.name} gave no frames")


def _suggest_a_size(first: Result, built_for: tuple[int, int]) -> None:
    height, width = first.before.shape
    if not 0.7 < width * height / (built_for[0] * built_for[1]) <= 1:
        _log.info("a bundle from `irsr build --size %dx%d` would be quicker", width, height)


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


def _output(arguments: argparse.Namespace, first: Result, fps: float, mapped: bool) -> Sink:
    """By default the values stay as they are, unless the output or an option is for viewing."""
    from irsr.runtime import IrsrError
    from irsr.runtime.streaming.sinks import Pipe, VideoFile

    holds_counts = arguments.output == "-" or arguments.output.lower().endswith(".mkv")
    counts = holds_counts and first.table is not None and not (mapped or arguments.palette)
    usual = "gray16le" if counts else "gray" if first.palette.is_grey else "rgb24"
    pixel_format = arguments.output_format or usual
    if pixel_format == "gray" and not first.palette.is_grey:
        raise IrsrError(f"gray cannot hold {arguments.palette}: use --output-format rgb24 or nv12")
    if mapped and first.table is None:
        _log.warning("irsr: 8-bit video is mapped already, and gets no second mapping")
    _log.info("writing %dx%d %s at %g frames a second", *first.after.shape[::-1], pixel_format, fps)
    if arguments.output == "-":
        return Pipe(_STDOUT, pixel_format)
    return VideoFile(Path(arguments.output), pixel_format, fps)
