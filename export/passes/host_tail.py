"""Move a graph's last steps to the host: pixel shuffle, the image skip, and a clip after them.

    clip(shuffle(network(x) + repeat(x)))  =  clip(shuffle(network(x)) + nearest(x))

On the NPU the shuffle costs more than a small network. The skip makes INT8 spend its 256 levels
on the whole picture rather than on the detail. Exporters spell both in many ways, so they are
recognised by what they compute.
"""

from __future__ import annotations

import numpy as np
from msgspec.structs import replace

from irsr.export.graph import Graph, Node, attribute, label
from irsr.export.passes.rewriting import Declined
from irsr.runtime.arrays import Tensor
from irsr.runtime.bundle.manifest import Outcome
from irsr.runtime.stages.unit_range import SKIPS, UnitRange, enlarged

_REARRANGING = ("DepthToSpace", "Reshape", "Transpose", "Identity")
_UNBOUNDED = float(np.finfo(np.float32).max)


def move_tail_to_host(graph: Graph, stages: UnitRange) -> tuple[Outcome, UnitRange]:
    """Returns the host stages that the shortened graph needs."""
    outcome = Outcome("tail-to-host")
    tail = end = graph.outputs[0]
    moved, pending = stages, []
    while node := graph.producer(tail):
        try:
            if node.op_type in ("Clip", "Relu", "Min", "Max") and not moved.skip:
                tail, moved = _clip(graph, node, moved)
                pending.append(label(node))
                continue  # a clip is free on the NPU, so it moves only to let something else move
            if node.op_type in _REARRANGING and moved.shuffle == 1:
                tail, moved = _shuffle(graph, node, moved)
            elif node.op_type == "Add" and not moved.skip:
                tail, moved = _skip(graph, node, moved)
            else:
                break
        except Declined as reason:
            outcome.declined[label(node)] = str(reason)
            break
        outcome.applied += [*pending, label(node)]
        end, stages, pending = tail, moved, []
    graph.set_outputs([end])
    for node in graph.nodes("DepthToSpace"):
        outcome.declined.setdefault(label(node), "layers that the host cannot take come after it")
    return outcome, stages


def _clip(graph: Graph, node: Node, stages: UnitRange) -> tuple[str, UnitRange]:
    def bound(index: int, default: float) -> float:
        if not any(node.input[index : index + 1]):
            return default
        value = graph.constant(node.input[index])
        if value is None or value.size != 1 or len(node.input) > 2 + (node.op_type == "Clip"):
            raise Declined("its bounds are not single constants")
        return float(value.item())

    low, high = attribute(node, "min", -_UNBOUNDED), attribute(node, "max", _UNBOUNDED)
    if node.op_type == "Clip":
        low, high = bound(1, low), bound(2, high)
    elif node.op_type == "Min":
        high = bound(1, high)
    else:
        low = bound(1, 0.0)
    floor, ceiling = stages.clip or (-_UNBOUNDED, _UNBOUNDED)  # of the clips after this one
    clip = [min(max(each, floor), ceiling) for each in (low, high)]
    return node.input[0], replace(stages, clip=clip)


def _shuffle(graph: Graph, last: Node, stages: UnitRange) -> tuple[str, UnitRange]:
    start = last.input[0]
    while earlier := graph.producer(start, *_REARRANGING):
        start = earlier.input[0]
    before, after = graph.shape(start), graph.shape(last.output[0])
    if len(before) == 4 and after[2] % before[2] == 0:
        probe = _probe(before)
        (result,) = graph.evaluate([last.output[0]], {start: probe})
        block = after[2] // before[2]
        for order in ("CRD", "DCR") if after[3] == block * before[3] else ():
            moved = replace(stages, shuffle=block, shuffle_order=order)
            if np.array_equal(moved.unshuffled(probe), result[0]):
                return start, moved
    raise Declined("it rearranges pixels, but not as a pixel shuffle does")


def _skip(graph: Graph, node: Node, stages: UnitRange) -> tuple[str, UnitRange]:
    (source,), shape = graph.inputs, graph.shape(node.output[0])
    picture = _probe(graph.shape(source)[2:])
    given = {source: np.repeat(picture[None, None], stages.channels, axis=1)}
    values = graph.evaluate(list(node.input), given)
    for value, rest in zip(values, reversed(node.input)):
        planes = stages.unshuffled(np.ascontiguousarray(np.broadcast_to(value, shape)))
        for method in SKIPS if graph.shape(rest) == shape else ():
            if np.allclose(planes, enlarged(picture, stages.scale, method), rtol=0, atol=1e-4):
                return rest, replace(stages, skip=method)
    raise Declined("neither side is the input enlarged by nearest, bilinear or bicubic")


def _probe(shape: tuple[int, ...]) -> Tensor:
    # Wider than any picture's range, so that a branch which clips is not taken for a plain one.
    return np.random.default_rng(0).uniform(-2, 2, shape).astype(np.float32)
