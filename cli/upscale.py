"""Enlarge a frame or a folder of frames, keeping their type and units."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from irsr.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("input", type=Path, help="a PNG, TIFF or JPEG file, or a folder of them")
    parser.add_argument("-o", "--output", type=Path, required=True, help="a file or a folder")
    options.add_upscaler(parser)


def run(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from irsr.runtime import batch
    from irsr.runtime.files import refuse_to_overwrite

    jobs = batch.plan(arguments.input, arguments.output)
    refuse_to_overwrite(filter(None, [arguments.model]), (job.target for job in jobs))
    failures = 0
    with options.open_upscaler(arguments) as upscaler:
        outcomes = batch.run(upscaler, jobs)
        quiet = len(jobs) == 1 or None
        for problem in filter(None, tqdm(outcomes, total=len(jobs), unit="file", disable=quiet)):
            tqdm.write(f"irsr: {problem}", sys.stderr)
            failures += 1
    return 1 if failures else 0
