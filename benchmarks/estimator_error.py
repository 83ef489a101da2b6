"""The estimator against per-layer times that others measured on RK3588 boards."""

from __future__ import annotations

import csv
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

from irsr.export.estimate import layer_ms
from irsr.export.layers import Layer, Shape

FITTED = ("puie_full", "puie_slim")


class Accuracy(NamedTuple):
    network: str
    precision: str
    layers: int
    fitted: bool
    measured_over_estimated: float
    median_layer_error: float


def accuracy(timings: Path) -> Iterator[Accuracy]:
    """`timings` has a row for each layer, with librknnrt's columns. Excerpts are left out."""
    tables: dict[str, list[tuple[Layer, float]]] = {}
    with timings.open(newline="") as file:
        for row in csv.DictReader(file):
            if "excerpt" not in row["quality"] and not (layer := _layer(row)).is_boundary:
                tables.setdefault(row["table"], []).append((layer, float(row["time_us"]) / 1000))
    for name, rows in tables.items():
        pairs = [(layer_ms(layer), measured) for layer, measured in rows]
        estimated, measured = map(sum, zip(*pairs))
        error = median(abs(guess / truth - 1) for guess, truth in pairs)
        precision = rows[-1][0].precision
        yield Accuracy(name, precision, len(rows), name in FITTED, measured / estimated, error)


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
