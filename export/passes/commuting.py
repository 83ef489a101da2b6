"""Move a rearrangement past steps that treat each value alone, where that makes it cancel or merge.

    to_first(f(to_last(a), to_last(b))) = f(a, b)          shuffle(a) + shuffle(b) = shuffle(a + b)

The first ends a graph that keeps its channels last, and the second one with two ConvTransposes.
Either would hide the tail that the host can take.
"""

from __future__ import annotations

import numpy as np

from irsr.export.graph import Graph, Node, attribute, rewired
from irsr.export.passes.probing import ACTIVATIONS, CLIPS
from irsr.export.passes.rewriting import rewrite
from irsr.runtime.bundle.manifest import Outcome

_TO_FIRST, _TO_LAST = [0, 3, 1, 2], [0, 2, 3, 1]
_BY_VALUE = (*ACTIVATIONS, *CLIPS, "Add", "Sub", "Mul", "Div")


def commute(graph: Graph) -> Outcome:
    return rewrite("rearrangements", graph, ("Transpose", "Add"), _commute)


def _commute(graph: Graph, node: Node) -> bool:
    if node.op_type == "Add":
        return _merge_shuffles(graph, node)
    # onnxsim has cancelled the transposes that have nothing between them.
    is_candidate = attribute(node, "perm") == _TO_FIRST and graph.producer(
        node.input[0], *_BY_VALUE
    )
    if not is_candidate or not _is_between_transposes(graph, node.input[0]):
        return False
    nodes: list[Node] = []
    _channels_first(graph, node.input[0], nodes)
    nodes[-1].output[0] = node.output[0]
    graph.substitute(node, nodes)
    return True


def _is_between_transposes(graph: Graph, name: str) -> bool:
    if node := graph.producer(name, "Transpose"):
        return bool(attribute(node, "perm") == _TO_LAST)
    if not (node := graph.producer(name, *_BY_VALUE)) or not graph.used_once(name):
        return False
    return all(_is_between_transposes(graph, each) for each in graph.variables(node))


def _channels_first(graph: Graph, name: str, nodes: list[Node]) -> str:
    """Name the same tensor with its channels first, adding to `nodes` whatever makes it."""
    if (value := graph.constant(name)) is not None and value.size > 1:
        turned = value.reshape((1,) * (4 - value.ndim) + value.shape).transpose(_TO_FIRST)
        return graph.add_constant(np.ascontiguousarray(turned), name)
    if not (node := graph.producer(name)):
        return name
    if node.op_type == "Transpose":
        return str(node.input[0])
    inputs = [each and _channels_first(graph, each, nodes) for each in node.input]
    nodes.append(rewired(node, inputs, output := graph.new_name(f"{name}_nchw")))
    return output


def _merge_shuffles(graph: Graph, node: Node) -> bool:
    first, second = (graph.producer(name, "DepthToSpace") for name in node.input)
    if not (first and second and all(map(graph.used_once, node.input))):
        return False
    same_order = attribute(first, "mode", "DCR") == attribute(second, "mode", "DCR")
    shapes = {(graph.shape(each.input[0]), graph.shape(each.output[0])) for each in (first, second)}
    if len(shapes) > 1 or not (same_order or graph.shape(node.output[0])[1] == 1):
        return False
    total = graph.new_name(f"{node.output[0]}_phases")
    added = rewired(node, [first.input[0], second.input[0]], total)
    graph.substitute(node, [added, rewired(first, [total], node.output[0])])
    return True
