"""Keep on the NPU a resize that the compiler would give to the CPU.

    resize(x) = R x C'

R and C are constant matrices, read off the layer by running it. Each product is a 1x1 convolution
over the axis that a transpose has just put in the channels' place. All three transposes turn the
axes the same way, since the compiler gives other transposes of a large map to the CPU.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

import numpy as np
from onnx import helper

from irsr.export.graph import Graph, Node, attribute, label
from irsr.export.passes.convolution import Convolution
from irsr.export.passes.probing import agree, probe
from irsr.export.passes.rewriting import Declined, rewrite
from irsr.runtime.arrays import Tensor
from irsr.runtime.bundle.manifest import Outcome

_TURN = (0, 3, 1, 2)
_MOST_SHRINKAGE = 4  # far more overflows a register
_SPAN = 8  # input pixels around an enlarged pixel that hold all of its taps, with room to spare


def rewrite_resizes(graph: Graph, on_cpu: Collection[str] = ()) -> Outcome:
    """Rewrite the resizes that the NPU never takes, and those named in `on_cpu`.

    Whether it takes a nearest resize by a fraction follows no rule that we know, so only the
    compiler's table can name those.
    """
    return rewrite("resizes", graph, ("Resize", "Upsample"), partial(_rewrite, on_cpu=on_cpu))


def _rewrite(graph: Graph, node: Node, on_cpu: Collection[str]) -> bool:
    source, result = node.input[0], node.output[0]
    before, after = graph.shape(source), graph.shape(result)
    if label(node) not in on_cpu and _suits_the_npu(node, before, after):
        return False
    if len(before) != 4 or before[:2] != after[:2] or graph.variables(node) != [source]:
        raise Declined("it does not resize only the rows and columns, to a constant size")
    rows, columns = (_matrix(graph, node, axis) for axis in (2, 3))
    given = probe(before)
    if not agree(rows @ given @ columns.T, graph.evaluate([result], {source: given})[0]):
        raise Declined("it does not treat rows and columns apart")

    nodes = []
    for axis, matrix in (("columns", columns), ("rows", rows)):
        turned, resized = (graph.new_name(f"{result}_{axis}_{step}") for step in ("in", "out"))
        product = Convolution.pointwise(turned, matrix, np.zeros(len(matrix)))
        nodes.append(helper.make_node("Transpose", [source], [turned], perm=_TURN))
        nodes.append(product.as_node(graph, resized, f"{label(node)}_{axis}"))
        source = resized
    nodes.append(helper.make_node("Transpose", [source], [result], label(node), perm=_TURN))
    graph.substitute(node, nodes)
    return True


def _suits_the_npu(node: Node, before: tuple[int, ...], after: tuple[int, ...]) -> bool:
    mode = attribute(node, "mode", "nearest")
    if mode == "nearest":
        return True
    whole = all(
        new % old == 0 or (old % new == 0 and old <= _MOST_SHRINKAGE * new)
        for old, new in zip(before, after)
        if old and new
    )
    corners = attribute(node, "coordinate_transformation_mode") == "align_corners"
    return whole and mode != "cubic" and not corners and not attribute(node, "antialias")


def _matrix(graph: Graph, node: Node, axis: int) -> Tensor:
    """Read one axis's matrix from combs, whose teeth are too far apart to share an output."""
    shape = graph.shape(node.input[0])
    inputs, outputs = shape[axis], graph.shape(node.output[0])[axis]
    spacing = min(inputs, _SPAN * -(-inputs // outputs))
    centres = (np.arange(outputs) + 0.5) * inputs / outputs - 0.5
    matrix = np.zeros((outputs, inputs), np.float32)
    for first in range(spacing):
        comb, teeth = np.zeros(shape, np.float32), np.arange(first, inputs, spacing)
        comb.swapaxes(0, axis)[teeth] = 1
        (response,) = graph.evaluate([node.output[0]], {node.input[0]: comb})
        nearest = teeth[np.abs(centres[:, None] - teeth).argmin(axis=1)]
        matrix[np.arange(outputs), nearest] = response.swapaxes(0, axis)[:, 0, 0, 0]
    return matrix
