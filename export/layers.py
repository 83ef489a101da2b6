"""Reading the compiler's log: its layer table, its memory totals and its silent errors."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

from irsr.export.errors import CompilerError

Shape = tuple[int, ...]

_HEADER = re.compile(r"\] ID\s+OpType\s+DataType\s+Target")
_ROW = re.compile(
    r"\] \d+ +(?P<op>\w+) +(?P<dtype>\w+) +(?P<target>[CGN]PU) +(?P<inputs>\S+) +(?P<outputs>\S+)"
    r" +\d+/(?P<cycles>\d+)/\d+ +(?P<kilobytes>\d+) *(?P<name>.*)"
)
_ANY_ROW = re.compile(r"\] \d+ ")
_MEMORY = re.compile(r"Total (Internal|Weight) Memory Size: ([\d.e+]+)KB")
_BOUNDARY_OPS = ("InputOperator", "OutputOperator")
_CHANNEL_GROUP_BYTES = 16


@dataclass(frozen=True)
class Layer:
    name: str
    op: str
    dtype: str
    target: str
    inputs: list[Shape]
    outputs: list[Shape]
    #: The compiler counts cycles for convolutions only.
    cycles: int
    #: Inputs and weights. The compiler's traffic column leaves out what is written.
    read_bytes: int

    @property
    def is_boundary(self) -> bool:
        """The graph's own inputs and outputs, which the table always lists as CPU rows."""
        return self.op in _BOUNDARY_OPS

    @property
    def precision(self) -> str:
        return "int8" if self.dtype.endswith("INT8") else "fp16"

    @property
    def written_bytes(self) -> int:
        if self.op == "Split":  # the table cuts a long list of outputs short
            return self.read_bytes
        return sum(self.stored_bytes(shape) for shape in self.outputs)

    def stored_bytes(self, shape: Shape) -> int:
        """The NPU keeps a feature map's channels in whole groups."""
        element = 1 if self.precision == "int8" else 2
        if len(shape) != 4:
            return element * math.prod(shape)
        groups = math.ceil(shape[1] * element / _CHANNEL_GROUP_BYTES)
        return shape[0] * groups * _CHANNEL_GROUP_BYTES * shape[2] * shape[3]


@dataclass(frozen=True)
class CompilerReport:
    layers: list[Layer]
    internal_bytes: int
    weight_bytes: int
    #: The compiler prints these and still exits 0. Boards then return corrupt output.
    register_errors: list[str]
    #: The compiled file: the weights, and the commands that drive the NPU.
    model_bytes: int = 0

    @classmethod
    def parse(cls, log: str) -> CompilerReport:
        # A quantised build compiles more than once. The last table is the graph that is exported.
        *earlier, table = _HEADER.split(log)
        memory = {kind: round(float(size) * 1024) for kind, size in _MEMORY.findall(table)}
        rows = [line for line in table.split("<<<<")[0].splitlines() if _ANY_ROW.search(line)]
        if not earlier or not rows or len(memory) < 2:
            raise CompilerError(
                "the compiler printed no layer table, so its work cannot be checked"
            )
        overflows = [line.split("] ")[-1].strip() for line in log.splitlines() if "REGTASK" in line]
        return cls([_layer(row) for row in rows], memory["Internal"], memory["Weight"], overflows)

    @property
    def computing_layers(self) -> list[Layer]:
        return [layer for layer in self.layers if not layer.is_boundary]

    @property
    def cpu_layers(self) -> list[Layer]:
        return [layer for layer in self.computing_layers if layer.target != "NPU"]

    @property
    def output_shapes(self) -> dict[str, Shape]:
        """By the output's name."""
        return {each.name: each.inputs[0] for each in self.layers if each.op == "OutputOperator"}


def shape_text(shape: Shape) -> str:
    return "x".join(map(str, shape))


def _layer(line: str) -> Layer:
    row = _ROW.search(line)
    if not row:  # skipping it could hide a CPU layer
        raise CompilerError(f"cannot read this row of the compiler's layer table: {line}")
    return Layer(
        name=row["name"].strip().split(":", 1)[-1] or row["op"],
        op=row["op"],
        dtype=row["dtype"],
        target=row["target"],
        inputs=_shapes(row["inputs"]),
        outputs=_shapes(row["outputs"]),
        cycles=int(row["cycles"]),
        read_bytes=int(row["kilobytes"]) * 1024,
    )


def _shapes(text: str) -> list[Shape]:
    return [tuple(map(int, dims.split(","))) for dims in re.findall(r"\((\d[\d,]*)\)", text)]
