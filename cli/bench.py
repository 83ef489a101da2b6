"""Runtime, memory, memory traffic and power by input size: the EIRSR paper's Table 5."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from irsr.cli import options

if TYPE_CHECKING:
    from irsr.benchmarks.rows import Row


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models",
        nargs="*",
        metavar="MODEL",
        help="names or .onnx files to build, bundles, or an earlier run's table5.json",
    )
    parser.add_argument("--target", help="deploy to this board, and measure there")
    parser.add_argument(
        "--backend",
        choices=["auto", "onnx", "npu"],
        default="auto",
        help="npu measures, onnx estimates; auto is npu on an RK3588",
    )
    parser.add_argument(
        "--duration", type=duration, default=5.0, help="for each size (default: 5s; the paper: 2h)"
    )
    parser.add_argument(
        "-o", "--output", type=Path, help="a folder for JSON, Markdown, CSV, a plot"
    )
    options.add_overwrite(parser)
    options.add_json(parser)
    building = parser.add_argument_group("building")
    building.add_argument(
        "--size",
        action="append",
        help="may be repeated (default: a bundle's own, or four from 160x120 to 1280x1024)",
    )
    building.add_argument("--precision", choices=["fp16", "int8"])
    building.add_argument("--scale", type=int)
    building.add_argument("--weights")
    board = parser.add_argument_group("on a board")
    board.add_argument("--pin-clocks", action="store_true", help="hold every clock at its top")
    board.add_argument("--layers", action="store_true", help="add the time of each layer")
    board.add_argument("--meter", type=Path, metavar="CSV", help="an external power meter's log")
    board.add_argument(
        "--meter-start",
        type=datetime.fromisoformat,
        metavar="TIME",
        help="when a log that counts seconds began, as in 2027-01-31T14:05:00",
    )
    board.add_argument("--dir", dest="folder", help="on the target (default: ~/irsr-bench)")
    options.add_library(board)


def duration(text: str) -> float:
    """Parse a time such as 30s, 10m or 2h into seconds."""
    match = re.fullmatch(r"(\d*\.?\d+)([smh]?)", text)
    if not match or not float(match[1]):
        raise ValueError(text)
    return float(match[1]) * {"": 1, "s": 1, "m": 60, "h": 3600}[match[2]]


def run(arguments: argparse.Namespace) -> None:
    from irsr.benchmarks import reports
    from irsr.benchmarks.meter import add_meter_power
    from irsr.runtime.errors import IrsrError
    from irsr.runtime.io.ownership import check_outputs

    folder = arguments.output
    earlier = [Path(name) for name in arguments.models if name.endswith(".json")]
    if folder:
        written = [folder / name for name in reports.FILES.values()]
        inputs = [*earlier, *filter(None, [arguments.meter])]
        check_outputs(inputs, written, arguments.overwrite or written[0].exists())
        if written[0].exists() and not arguments.overwrite:  # it may have taken eight hours
            raise IrsrError(
                f"{folder} already holds results: choose another folder, or give --overwrite"
            )
        folder.mkdir(parents=True, exist_ok=True)
    if arguments.meter:
        arguments.meter.stat()  # a wrong name should not wait for the end of the run

    rows = [row for path in earlier for row in reports.load_rows(path)]
    try:
        for row in _new_rows(arguments) if len(earlier) < max(1, len(arguments.models)) else ():
            rows.append(row)
            if folder:
                reports.save(rows, folder)
        if arguments.meter:
            add_meter_power(rows, arguments.meter, arguments.meter_start)
    finally:  # whatever went wrong, the finished rows are kept
        if rows:
            print(reports.as_json(rows) if arguments.json else reports.as_text(rows))
            if folder:
                reports.save(rows, folder)


def _new_rows(arguments: argparse.Namespace) -> Iterator[Row]:
    from irsr.benchmarks import table5
    from irsr.board.remote import connect
    from irsr.runtime import IrsrError
    from irsr.runtime.backends import means_npu

    build_options = options.given(arguments, "precision", "scale", "weights")
    models = [name for name in arguments.models if not name.endswith(".json")]
    if not models:
        chosen = os.environ.get("IRSR_MODEL") and not arguments.size
        has_export_extra = find_spec("torch") and find_spec("onnxsim")
        wants_build = build_options or (has_export_extra and not chosen)
        models = ["eirsr-t-opt" if wants_build else str(options.bundle_file(None))]
    if build_options and all(name.endswith(".irsr") for name in models):
        raise IrsrError(
            "a bundle's precision, scale and weights are fixed: name a model to vary them"
        )
    bundles = table5.bundles(models, arguments.size, **build_options)
    protocol = table5.Protocol(arguments.duration, arguments.pin_clocks, arguments.layers)

    if arguments.target:
        where = options.given(arguments, "folder", "library")
        with closing(connect(arguments.target)) as board:
            yield from (table5.measure_on(board, bundle, protocol, **where) for bundle in bundles)
    elif means_npu(arguments.backend):
        yield from (table5.measure(bundle, protocol) for bundle in bundles)
    elif arguments.pin_clocks or arguments.layers or arguments.meter:
        raise IrsrError("--pin-clocks, --layers and --meter need a board: give --target")
    else:
        yield from (table5.estimate(bundle, protocol) for bundle in bundles)
