"""Write a sum or mean over a whole map, taken an axis at a time, as one pooling layer.

    sum over rows (sum over columns (x)) / n = mean(x) rows columns / n

IMDN's contrast attention is written this way. The sum overflows FP16, and compiles very slowly.
"""

from __future__ import annotations

import math

import numpy as np
from onnx import helper

from irsr.export.graph import Graph, Node, attribute, label
from irsr.export.passes.rewriting import rewrite
from irsr.runtime.bundle.manifest import Outcome

_REDUCING = "ReduceSum", "ReduceMean"


def pool_means(graph: Graph) -> Outcome:
    return rewrite("means", graph, _REDUCING, _pool)


def _pool(graph: Graph, node: Node) -> bool:
    source = node.input[0]
    shape, last, factor = graph.shape(source), node, 1.0
    if len(shape) != 4 or min(shape[2:]) < 2:
        return False
    axes = list(range(4))  # which of the source's axes each axis now is
    reduced: set[int] = set()
    while True:
        these = {axes[index] for index in _reduced_axes(graph, last)} - reduced
        if last.op_type == "ReduceSum":
            factor *= math.prod(shape[axis] for axis in these)
        reduced |= these
        axes = axes if attribute(last, "keepdims", 1) else [a for a in axes if a not in these]
        following = graph.only_user(last.output[0], *_REDUCING)
        if not these or reduced == {2, 3} or following is None:
            break
        last = following
    if reduced != {2, 3} or (last is node and factor == 1):  # the compiler pools a plain mean
        return False

    result = graph.shape(last.output[0])
    if scaling := graph.only_user(last.output[0], "Div", "Mul"):
        value = graph.constant(scaling.input[1])
        if value is not None and value.size == 1 and value.ndim <= len(result):
            factor *= value.item() if scaling.op_type == "Mul" else 1 / value.item()
            last = scaling
    steps: list[tuple[str, list[str]]] = [("GlobalAveragePool", [])]
    if not math.isclose(factor, 1, rel_tol=1e-6):
        steps.append(("Mul", [graph.add_constant(np.array(factor, np.float32), "factor")]))
    if len(result) != 4:
        steps.append(("Reshape", [graph.add_constant(np.array(result, np.int64), "shape")]))
    nodes = []
    for op_type, constants in steps:
        output = graph.new_name(f"{last.output[0]}_{op_type}")
        nodes.append(helper.make_node(op_type, [source, *constants], [output]))
        source = output
    nodes[0].name, nodes[-1].output[0] = label(node), last.output[0]
    graph.substitute(last, nodes)
    return True


def _reduced_axes(graph: Graph, node: Node) -> list[int]:
    """They are an attribute in older opsets, and an input in newer ones."""
    given = graph.constant(node.input[1]) if any(node.input[1:]) else None
    return list(attribute(node, "axes", []) if given is None else given.tolist())
