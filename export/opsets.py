"""Bringing a graph from a newer opset down to one that the compiler reads.

Since opset 19 nearly every operator has gained only types, so the graph keeps its layers. ONNX's
own converter is not used, because it lacks even those steps for some common operators.
"""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from irsr.export.errors import BuildError
from irsr.export.graph import Node, attribute

HIGHEST_OPSET = 19
#: Up to this opset, only these operators have changed what their inputs and attributes mean.
_NEWEST_KNOWN, _REDEFINED = 26, ("DFT", "GridSample", "GroupNormalization")
_STANDARD = "", "ai.onnx"


def lower_opset(model: onnx.ModelProto, path: Path) -> None:
    """Edit `model` in place, or refuse it. `path` is for the message."""
    for opset in model.opset_import:
        if opset.domain not in _STANDARD or opset.version <= HIGHEST_OPSET:
            continue
        nodes = [each for node in model.graph.node for each in _in_older_terms(node)]
        used = {node.op_type for node in nodes if node.domain in _STANDARD}
        new = [op for op in used if op in _REDEFINED or not onnx.defs.has(op, HIGHEST_OPSET)]
        if new or opset.version > _NEWEST_KNOWN:
            raise BuildError(
                f"{path} uses opset {opset.version}, and irsr cannot convert "
                f"{f'its {min(new)} layer' if new else 'that'} to opset {HIGHEST_OPSET}, the "
                f"highest that rknn-toolkit2 reads: export it with opset_version={HIGHEST_OPSET}"
            )
        opset.version = HIGHEST_OPSET
        del model.graph.node[:]
        model.graph.node.extend(nodes)


def _in_older_terms(node: Node) -> list[Node]:
    """Spell a Gelu as exporters did before opset 20, which is the form that the compiler knows."""
    if node.op_type != "Gelu" or attribute(node, "approximate", "none") != "none":
        return [node]
    (source,), (result,) = node.input, node.output
    steps = ("Div", math.sqrt(2)), ("Erf", None), ("Add", 1.0), ("Mul", source), ("Mul", 0.5)
    nodes, last = [], source
    for index, (op_type, operand) in enumerate(steps):
        inputs = [last, operand] if isinstance(operand, str) else [last]
        last = f"{result}_gelu_{index}"
        if isinstance(operand, float):
            inputs.append(f"{last}_constant")
            value = numpy_helper.from_array(np.array(operand, np.float32))
            nodes.append(helper.make_node("Constant", [], inputs[1:], value=value))
        nodes.append(helper.make_node(op_type, inputs, [last]))
    nodes[-1].output[0] = result
    return nodes
