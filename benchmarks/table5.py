"""The EIRSR paper's Table 5, a row at a time: on this board, on a remote one, or with none."""

from __future__ import annotations

import json
import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from irsr.benchmarks.rows import Row, estimated_row, measured_row
from irsr.board import facts, installer
from irsr.board.clocks import pinned_clocks
from irsr.board.deploy import deploy
from irsr.board.profiler import Stopwatch, layer_table, profile
from irsr.board.remote import Board
from irsr.runtime.backends import open_backend
from irsr.runtime.bundle import Bundle
from irsr.runtime.contract import Size
from irsr.runtime.progress import clock

SIZES = ("160x120", "320x256", "640x512", "1280x1024")
#: Apart from the folder that `irsr deploy` uses, so that a benchmark never replaces a live model.
BOARD_FOLDER = "irsr-bench"


@dataclass(frozen=True)
class Protocol:
    """How long each size is measured for, and how."""

    seconds: float
    pin_clocks: bool = False
    layers: bool = False


def bundles(
    models: Sequence[str], sizes: list[str] | None = None, **build_options: Any
) -> Iterator[Bundle]:
    """Yield a bundle of one size for each row: a file's own sizes, or a model built at each."""
    for model in models:
        if _needs_building(model):
            from irsr.export import build
            from irsr.models.registry import MODELS

            tile = MODELS[model].tile if model in MODELS else None
            for size in sizes or ([str(tile)] if tile else SIZES):
                yield build(model, size=size, **build_options)
        else:
            bundle, wanted = Bundle.load(model), [Size.parse(size) for size in sizes or []]
            if not bundle.manifest.other_sizes and any(map(_needs_building, models)):
                wanted = []  # the sizes are for those others
            parts = bundle.by_size(wanted)
            yield from sorted(parts, key=lambda each: math.prod(each.manifest.size))


def _needs_building(model: str) -> bool:
    return model.lower().endswith(".onnx") or not (Path(model).suffix or Path(model).is_file())


def estimate(bundle: Bundle, protocol: Protocol) -> Row:
    """Make a row with no board."""
    with closing(Stopwatch(bundle, open_backend(bundle, "onnx"))) as stopwatch:
        stopwatch.warm_up(protocol.seconds / 10)
        stopwatch.time_clean_up()
        return estimated_row(bundle.manifest, stopwatch.repeat(protocol.seconds))


def measure(bundle: Bundle, protocol: Protocol) -> Row:
    """Make a row on this board."""
    with pinned_clocks() if protocol.pin_clocks else nullcontext():
        row = measured_row(bundle.manifest, profile(bundle, protocol.seconds))
        row.conditions["clocks pinned"] = protocol.pin_clocks
        if protocol.layers:
            row.layers = layer_table(bundle)
    return row


def measure_on(
    board: Board,
    bundle: Bundle,
    protocol: Protocol,
    folder: str = BOARD_FOLDER,
    library: Path | None = None,
) -> Row:
    """Deploy to another board, and make a row there."""
    with tempfile.TemporaryDirectory() as scratch:
        bundle.save(path := Path(scratch, "bench.irsr"))
        launcher = deploy(path, board, folder, library=library).launcher
    arguments = ["bench", "--json", "--backend=npu", f"--duration={protocol.seconds}"]
    arguments += ["--pin-clocks"] * protocol.pin_clocks + ["--layers"] * protocol.layers
    with clock(f"measuring {bundle.manifest.size} on the board"):
        (fields,) = json.loads(board.call(installer.launch, launcher, arguments))["rows"]
    row = Row.from_flat(fields)

    # A meter logs by this machine's clock, and a board with no battery may think it is 1970.
    asked, answer, answered = time.time(), board.call(facts.clock), time.time()
    offset = (asked + answered) / 2 - answer
    row.windows = {name: [t + offset for t in span] for name, span in row.windows.items()}
    return row
