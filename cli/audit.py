"""Show where each layer of a graph or bundle runs, what it costs, and what to change."""

from __future__ import annotations

import argparse
from pathlib import Path

from irsr.cli import options

_HEADERS = ["layer", "op", "type", "on", "output", "cycles", "MB", "est. ms"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, help="an .onnx file, or a bundle (audited as built)")
    parser.add_argument(
        "--size",
        help="the input's WIDTHxHEIGHT (default: a bundle's every size, a graph's own, or 640x512)",
    )
    options.add_compilation(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from msgspec.structs import astuple
    from tabulate import tabulate

    from irsr.export import audit

    names = "size", "precision", "input_range", "calibration", "timeout"
    result = audit(arguments.path, **options.given(arguments, *names))
    if arguments.json:
        options.print_json(result)
    else:
        table = tabulate(
            map(astuple, result.layers), _HEADERS, floatfmt=".2f", disable_numparse=[0]
        )
        print(table, f"Estimated: {result.estimate}", *result.findings, sep="\n\n")
        for size, other in result.other_sizes.items():
            print(f"\nEstimated at {size}: {other.estimate}", *other.findings, sep="\n\n")
    return 1 if result.errors else 0
