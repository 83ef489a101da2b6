"""Enlarge frames, maps, sequences or bursts, in their own units or in degrees."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from pathlib import Path

from irsr.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        type=Path,
        nargs="+",
        metavar="input",
        help="an image, a map, a FLIR sequence or a temperature grid, or a folder of them",
    )
    parser.add_argument("-o", "--output", required=True, help="a file or a folder")
    parser.add_argument(
        "--preview",
        type=Path,
        nargs="?",
        const=True,
        default=False,
        metavar="PLACE",
        help="also write a picture with bicubic beside ours (default: beside the output)",
    )
    parser.add_argument(
        "--no-data", type=float, metavar="VALUE", help="marks the pixels that hold no measurement"
    )
    parser.add_argument(
        "--band", type=_band, metavar="N", help="the thermal one of a TIFF's bands, from 1"
    )
    parser.add_argument(
        "--video",
        action="store_true",
        help="clean up over time: a file's pages, or a folder's frames, are a video",
    )
    parser.add_argument(
        "--history",
        type=int,
        metavar="N",
        help="the most frames that --video averages (default: 12)",
    )
    options.add_units(parser, "write degrees in place of a radiometric file's counts")
    options.add_overwrite(parser)
    options.add_upscaler(parser)


def _band(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError("bands are numbered from 1")
    return int(text)


def run(arguments: argparse.Namespace) -> int:
    from irsr.runtime.io import batch
    from irsr.runtime.io.jobs import plan
    from irsr.runtime.progress import Bar
    from irsr.runtime.streaming.video import DEFAULT_HISTORY, checked_history

    read_options = batch.ReadOptions(
        arguments.no_data, arguments.band, options.conversion(arguments)
    )
    bundle = options.load_bundle(arguments.model, arguments.scale)
    usual = DEFAULT_HISTORY if arguments.video else 1
    wanted = usual if arguments.history is None else arguments.history
    history = checked_history(wanted, bundle.manifest.contract)
    jobs, passed_over = plan(
        arguments.inputs,
        arguments.output,
        bundle.manifest.contract,
        arguments.preview,
        overwrite=arguments.overwrite,
        also_read=[options.bundle_file(arguments.model, arguments.scale)],
    )
    failures = 0
    with options.open_upscaler(bundle, arguments) as upscaler:
        quiet = len(jobs) == 1 or None
        results = batch.run(upscaler, jobs, read_options, history)
        outcomes = Bar(results, total=len(jobs), unit="file", disable=quiet)
        for problem in filter(None, outcomes):
            Bar.write(f"irsr: {problem}", sys.stderr)
            failures += 1
    if passed_over:
        print(_summary(passed_over), file=sys.stderr)
    return 1 if failures else 0


def _summary(passed_over: list[Path]) -> str:
    kinds = Counter(path.suffix.lower() or "with no suffix" for path in passed_over)
    counts = ", ".join(f"{count} {kind}" for kind, count in kinds.most_common())
    files = "1 file" if len(passed_over) == 1 else f"{len(passed_over)} files"
    return f"passed over {files} that irsr does not read as frames: {counts}"
