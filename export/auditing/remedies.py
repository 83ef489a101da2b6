"""What to do about a layer on the CPU, by the operator that it was made from."""

from __future__ import annotations

from irsr.export.graph import Graph, Node
from irsr.export.layers import Layer
from irsr.export.passes.probing import REARRANGING

_UNSHUFFLE = (
    "`irsr build` moves a pixel unshuffle at the graph's start to the host; "
    "anywhere else, use a convolution whose kernel and stride are the block's size"
)
_SHUFFLE = (
    "`irsr build` moves a pixel shuffle at the graph's end to the host; "
    "anywhere else, enlarge by 2 or 4, or with a Resize by a whole factor"
)
_BY_OPERATORS = {
    ("SpaceToDepth",): _UNSHUFFLE,
    ("DepthToSpace",): _SHUFFLE,
    ("ConvTranspose",): (
        "`irsr build` turns a ConvTranspose at the graph's end into a convolution; "
        "anywhere else, give it a stride of 2 or 4, or use a Resize and a convolution"
    ),
    ("Resize", "Upsample"): (
        "`irsr build` turns a resize of the rows and columns into convolutions; "
        "or resize by a whole factor, nearest or linear, without align_corners"
    ),
    ("Transpose",): "keep each transposed map small, and a token grid's height a multiple of 4",
    ("MatMul", "Gemm", "Einsum"): "multiply smaller maps, or mix channels with a 1x1 convolution",
    ("ReduceMean", "ReduceSum"): (
        "reduce over both rows and columns, or over channels with a 1x1 convolution"
    ),
    ("ReduceMax", "ReduceMin"): "use a mean, or a MaxPool for the largest value in a window",
    ("Sqrt", "Pow"): "build in FP16, or use the mean absolute deviation in place of a square root",
    ("Slice", "Gather"): "to take every n-th pixel, use a convolution with a stride of n",
    ("Erf",): "use ReLU or LeakyReLU, or a GELU as the exporter writes it",
    ("Exp", "Log", "Sin", "Cos", "Softplus"): "use Sigmoid, Tanh or ReLU, which the NPU has",
}


def cpu_remedy(graph: Graph, layer: Layer, origin: Node | None) -> str:
    operator = origin.op_type if origin else layer.op
    if origin and operator in ("Reshape", "Transpose"):
        operator = _spelled_out(graph, origin) or layer.op
    for candidate in (operator, layer.op):
        for operators, remedy in _BY_OPERATORS.items():
            if candidate in operators:
                return remedy
    return f"replace the {operator} with convolutions and activations"


def _spelled_out(graph: Graph, node: Node) -> str | None:
    """Name the shuffle or unshuffle that a run of reshapes and transposes amounts to, if any."""
    start, end = node.input[0], node.output[0]
    while earlier := graph.producer(start, *REARRANGING):
        start = earlier.input[0]
    while later := graph.only_user(end, *REARRANGING):
        end = later.output[0]
    before, after = graph.shape(start), graph.shape(end)
    if len(before) != 4 or len(after) != 4 or before[0] != after[0] or before[1] == after[1]:
        return None
    if before[2] * after[3] != before[3] * after[2]:
        return None
    return "SpaceToDepth" if after[1] > before[1] else "DepthToSpace"
