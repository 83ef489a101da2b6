"""Move a graph's leading pixel unshuffle to the host. The compiler gives it to the CPU.

    network(unshuffle(normalise(x)))  =  network(M pack(x))

The host packs the one grey plane. M is a 1x1 convolution that orders, repeats and scales its phases
as the graph did, and a later pass usually fuses it into the first layer. A grey frame that the
graph repeats into colours is the same case, with blocks of one pixel.
"""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace
from onnx import TensorProto, helper

from irsr.export.graph import Graph, Node, attribute, label
from irsr.export.passes.convolution import Convolution
from irsr.export.passes.probing import LINEAR, colour_matrix, is_identity, probe
from irsr.runtime.arrays import Tensor, pack
from irsr.runtime.bundle.manifest import Outcome
from irsr.runtime.stages.unit_range import UnitRangeV2


def move_head_to_host(graph: Graph, stages: UnitRangeV2) -> tuple[Outcome, UnitRangeV2]:
    """Shorten the graph at its start, and return the host stages that it then needs."""
    outcome = Outcome("head-to-host")
    block, matrices = _packed_tensors(graph)
    if matrices:
        outcome.applied = [label(node) for node in graph.ancestors(list(matrices))]
        _feed_packed(graph, block, matrices)
        stages = replace(stages, channels=1, unshuffle=block)
    for node in graph.nodes("SpaceToDepth"):
        outcome.declined[label(node)] = "layers that the host cannot take come before it"
    return outcome, stages


def _packed_tensors(graph: Graph) -> tuple[int, dict[str, Tensor]]:
    """The block's side, and the matrix M for each tensor that the rest of the graph reads."""
    (source,) = graph.inputs
    _, colours, rows, columns = graph.shape(source)
    head, rest = {source}, list(graph.outputs)
    for node in graph.nodes():
        if head.issuperset(graph.variables(node)) and _may_unshuffle(graph, node):
            head.update(node.output)
        else:
            rest += node.input
    sizes = {name: graph.shape(name)[2:] for name in rest if name in head - {source}}
    blocks = [
        b for b in range(2, rows) if rows % b == 0 and (rows // b, columns / b) in sizes.values()
    ]
    block, picture = min(blocks, default=1), probe((rows, columns))
    names = [name for name, size in sizes.items() if size == (rows // block, columns // block)]
    repeats = any(node.op_type in ("Expand", "Tile") for node in graph.ancestors(names))
    if block == 1 and not (repeats and colours == 1):
        return 1, {}
    values = graph.evaluate(names, {source: np.repeat(picture[None, None], colours, axis=1)})
    fits = (colour_matrix(pack(picture, block)[0], each[0]) for each in values)
    found = zip(names, values, fits)
    return block, {name: fit for name, value, fit in found if fit is not None and len(value) == 1}


def _may_unshuffle(graph: Graph, node: Node) -> bool:
    if node.op_type == "Conv":  # one that reads each block once, or a change of colours
        kernel = graph.shape(node.input[1])
        is_block = list(kernel[2:]) == attribute(node, "strides", [1, 1])
        return is_block and (kernel[2:] != (1, 1) or kernel[0] <= 3)
    return node.op_type in LINEAR


def _feed_packed(graph: Graph, block: int, matrices: dict[str, Tensor]) -> None:
    packed = graph.inputs[0] if block == 1 else _pack_input(graph, block)
    for name, matrix in matrices.items():
        mixed = packed if is_identity(matrix) else graph.new_name(f"{name}_mixed")
        for node in graph.users(name):
            node.input[:] = [mixed if each == name else each for each in node.input]
        if mixed != packed:
            mixing = Convolution.pointwise(packed, matrix[:, :-1], matrix[:, -1])
            graph.model.graph.node.insert(0, mixing.as_node(graph, mixed))
    graph.refresh()


def _pack_input(graph: Graph, block: int) -> str:
    """Give the graph a packed input, and put the picture together again for whatever reads it."""
    (source,), proto = graph.inputs, graph.model.graph
    _, colours, rows, columns = graph.shape(source)
    packed, shape = (
        graph.new_name(f"{source}_packed"),
        (1, block**2, rows // block, columns // block),
    )
    proto.input[0].CopyFrom(helper.make_tensor_value_info(packed, TensorProto.FLOAT, shape))
    phases = np.eye(block**2, dtype=np.float32).reshape(-1, 1, block, block).repeat(colours, axis=1)
    inputs = [packed, graph.add_constant(phases, f"{source}_phases")]
    sides = block, block
    whole = helper.make_node("ConvTranspose", inputs, [source], kernel_shape=sides, strides=sides)
    proto.node.insert(0, whole)
    return packed
