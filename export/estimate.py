"""NPU time, memory traffic and memory, estimated from the compiler's layer table.

    microseconds = fixed cost + cost per cycle x cycles + cost per MB x (MB read + MB written)

The costs are fitted by `benchmarks/estimator_error.py` to 351 layer times that others measured on
one RK3588 core. The cost per MB depends on the kind of layer. docs/performance.md gives the error.
"""

from __future__ import annotations

import math

from irsr.export.layers import CompilerReport, Layer
from irsr.runtime.bundle.manifest import Estimate
from irsr.runtime.contract import round_up

_LANES_IN, _LANES_OUT = 32, {"fp16": 16, "int8": 32}  # channels that one cycle takes and makes
#: Microseconds for a layer, for a thousand cycles, and for a megabyte in each kind of layer.
COSTS_US = {
    "layer": 24.2,
    "kilocycle": 0.881,
    "convolution": 146.0,
    "copy": 114.0,
    "pool": 238.0,
    "reorder": 455.0,
    "cpu": 1710.0,
}
_REORDERING_OPS = ("Transpose", "exNorm", "exLayerNorm", "Softmax", "exSoftmax")
#: Measured over estimated time lay between these, for each network when left out of the fit.
RANGE = (0.8, 1.3)


def estimate(report: CompilerReport) -> Estimate:
    """Estimate a compiled graph's time, memory traffic and memory."""
    layers = report.computing_layers
    milliseconds = sum(map(layer_ms, layers))
    read = sum(layer.read_bytes + _score_bytes(layer) for layer in layers) / 1e6
    written = sum(layer.written_bytes + _score_bytes(layer) for layer in layers) / 1e6
    # The runtime allocates input and output buffers apart from the feature maps.
    buffers = sum(
        layer.stored_bytes(shape)
        for layer in report.layers
        if layer.is_boundary
        for shape in layer.inputs + layer.outputs
    )
    memory = (report.internal_bytes + report.model_bytes + buffers) / 1e6
    low, high = (milliseconds * factor for factor in RANGE)
    figures = milliseconds, low, high, read, written, read + written, memory
    return Estimate(*(round(figure, 2) for figure in figures))


def layer_ms(layer: Layer, costs_us: dict[str, float] = COSTS_US) -> float:
    """Estimate one layer's time."""
    return sum(amount * costs_us[name] for name, amount in layer_work(layer).items()) / 1000


def layer_work(layer: Layer) -> dict[str, float]:
    """Return how much of each of `COSTS_US` a layer incurs."""
    moved = {} if layer.op == "Reshape" else {_kind(layer): layer_mb(layer)}
    return {"layer": 1, "kilocycle": layer_cycles(layer) / 1000, **moved}


def layer_mb(layer: Layer) -> float:
    """Return the megabytes that one layer reads and writes."""
    return (layer.read_bytes + layer.written_bytes + 2 * _score_bytes(layer)) / 1e6


def layer_cycles(layer: Layer) -> int:
    """Return the compiler's count, or for attention that of its two products as convolutions."""
    if "Attention" not in layer.op:
        return layer.cycles
    sequences, width, _, queries = layer.inputs[0]
    keys = layer.inputs[1][-1]
    per_query = convolution_cycles(width, keys) + convolution_cycles(keys, layer.outputs[0][1])
    return sequences * queries * per_query


def convolution_lanes(inputs: int, outputs: int, precision: str) -> tuple[int, int]:
    """Return the channels that a convolution pays for."""
    return round_up(inputs, _LANES_IN), round_up(outputs, _LANES_OUT[precision])


def convolution_cycles(inputs: int, outputs: int) -> int:
    """Count a convolution's cycles for one pixel and one kernel tap, in FP16."""
    return math.ceil(inputs / _LANES_IN) * math.ceil(outputs / _LANES_OUT["fp16"])


def convolution_us(inputs: int, outputs: int, taps: int, groups: int = 1) -> float:
    """Estimate one output pixel's time in FP16, to choose between forms before compiling."""
    cycles = taps * convolution_cycles(inputs // groups, outputs)
    stored = sum(16 * math.ceil(channels / 8) for channels in (inputs, outputs))
    return COSTS_US["kilocycle"] * cycles / 1000 + COSTS_US["convolution"] * stored / 1e6


def _score_bytes(layer: Layer) -> int:
    """Attention's FP16 scores are in no column. They are stored before and after softmax."""
    if "Attention" not in layer.op:
        return 0
    return 2 * 2 * layer.inputs[0][0] * layer.inputs[0][-1] * layer.inputs[1][-1]


def _kind(layer: Layer) -> str:
    if layer.target != "NPU":
        return "cpu"
    if layer.op.startswith(_REORDERING_OPS):
        return "reorder"
    if "Pool" in layer.op:
        return "pool"
    return "convolution" if "Conv" in layer.op else "copy"
