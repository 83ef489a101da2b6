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
    options.add_upscaler(parser)


def run(arguments: argparse.Namespace) -> int:
    from irsr.runtime import batch
    from irsr.runtime.files import refuse_to_overwrite
    from irsr.runtime.progress import Bar

    bundle = options.load_bundle(arguments.model, arguments.scale)
    jobs = batch.plan(
        arguments.input, arguments.output, bundle.manifest.contract, arguments.preview
    )
    model = options.bundle_file(arguments.model, arguments.scale)
    refuse_to_overwrite([model], (path for job in jobs for path in job.outputs))
    failures = 0
    with options.open_upscaler(bundle, arguments) as upscaler:
        quiet = len(jobs) == 1 or None
        outcomes = Bar(batch.run(upscaler, jobs), total=len(jobs), unit="file", disable=quiet)
        for problem in filter(None, outcomes):
            Bar.write(f"irsr: {problem}", sys.stderr)
            failures += 1
    return 1 if failures else 0
