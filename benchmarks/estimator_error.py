"""The estimator's fit to per-layer times that others measured on RK3588 boards, and its error."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np

from irsr.export.estimate import COSTS_US, layer_ms, layer_work
from irsr.export.layers import Layer, Shape

#: One network's layers, each with its measured milliseconds.
Table = list[tuple[Layer, float]]


class Accuracy(NamedTuple):
    """How one network's measured time compares with its estimate."""

    network: str
    precision: str
    layers: int
    #: Measured over estimated time, with the costs that irsr uses.
    ratio: float
    #: The same, and a layer's median error, with costs fitted to the other networks alone.
    left_out_ratio: float
    left_out_layer_error: float


def read_tables(timings: Path) -> dict[str, Table]:
    """Read a CSV that has a row for each layer, with librknnrt's columns. Excerpts are skipped."""
    tables: dict[str, Table] = {}
    with timings.open(newline="") as file:
        for row in csv.DictReader(file):
            if "excerpt" not in row["quality"] and not (layer := _layer(row)).is_boundary:
                tables.setdefault(row["table"], []).append((layer, float(row["time_us"]) / 1000))
    return tables


def fit(tables: Iterable[Table]) -> dict[str, float]:
    """Fit by least squares each of `COSTS_US` that some layer in `tables` incurs."""
    rows = [(layer_work(layer), 1000 * ms) for table in tables for layer, ms in table]
    names = [name for name in COSTS_US if any(name in work for work, _ in rows)]
    amounts = np.array([[work.get(name, 0) for name in names] for work, _ in rows])
    measured = np.array([microseconds for _, microseconds in rows])
    # Longer layers vary more. Unweighted, a few of them would decide the whole fit.
    weights = measured**-0.5
    costs = np.linalg.lstsq(amounts * weights[:, None], measured * weights, rcond=None)[0]
    return {name: float(f"{cost:.3g}") for name, cost in zip(names, costs)}


def accuracy(tables: dict[str, Table]) -> Iterator[Accuracy]:
    """Compare each network with its estimate, both in the fit and left out of it."""
    for name, table in tables.items():
        costs = fit(other for other in tables.values() if other is not table)
        # The other networks cannot price a kind of layer that none of them has.
        priced = [(layer, ms) for layer, ms in table if layer_work(layer).keys() <= costs.keys()]
        error = median(abs(layer_ms(layer, costs) / ms - 1) for layer, ms in priced)
        ratios = _ratio(table, COSTS_US), _ratio(priced, costs)
        yield Accuracy(name, table[-1][0].precision, len(table), *ratios, error)


def _ratio(table: Table, costs: dict[str, float]) -> float:
    return sum(ms for _, ms in table) / sum(layer_ms(layer, costs) for layer, _ in table)


def _layer(row: dict[str, str]) -> Layer:
    inputs, outputs = _shapes(row["input_shapes"]), _shapes(row["output_shape"])
    cycles, read = int(row["npu_cycles"] or 0), round(1024 * float(row["rw_kb"] or 0))
    layer = Layer("", row["op_type"], row["dtype"], row["target"], inputs, outputs, cycles, read)
    if row["sdk"].startswith("1."):  # its traffic column counts writes too, or is scrambled
        weights = sum(map(math.prod, _shapes(row["weight_shape"])))
        return replace(layer, read_bytes=weights + sum(map(layer.stored_bytes, inputs)))
    return layer


def _shapes(text: str) -> list[Shape]:
    return [
        tuple(map(int, part.split("x"))) for part in text.split("+") if part and "." not in part
    ]
