"""Enlarge a frame, a burst or a folder of either, keeping their type and units."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from irsr.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "input", type=Path, help="an image or a temperature grid, or a folder of them"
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
    options.add_overwrite(parser)
    options.add_upscaler(parser)


def run(arguments: argparse.Namespace) -> int:
    from irsr.runtime.io import batch
    from irsr.runtime.progress import Bar

    bundle = options.load_bundle(arguments.model, arguments.scale)
    jobs = batch.plan(
        arguments.input,
        arguments.output,
        bundle.manifest.contract,
        arguments.preview,
        overwrite=arguments.overwrite,
        also_read=[options.bundle_file(arguments.model, arguments.scale)],
    )
    failures = 0
    with options.open_upscaler(bundle, arguments) as upscaler:
        quiet = len(jobs) == 1 or None
        results = batch.run(upscaler, jobs, arguments.no_data)
        outcomes = Bar(results, total=len(jobs), unit="file", disable=quiet)
        for problem in filter(None, outcomes):
            Bar.write(f"irsr: {problem}", sys.stderr)
            failures += 1
    return 1 if failures else 0
