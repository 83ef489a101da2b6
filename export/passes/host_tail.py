"""Move a graph's last steps to the host: pixel shuffle, the image skip, and a clip after them.

    clip(shuffle(network(x) + repeat(x)))  =  clip(shuffle(network(x)) + nearest(x))

On the NPU the shuffle costs more than a small network. The skip makes INT8 spend its 256 levels
on the whole picture rather than on the detail.

A step that treats each pixel alone, such as an activation or a colour conversion M, need not stand
in their way: it can as well come before the shuffle. Only a conversion that follows a clip stays
after it, on the host.

    M (shuffle(y) + enlarge(x))  =  shuffle(M y) + gain enlarge(x)
"""

from __future__ import annotations

import math

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from irsr.export.graph import Graph, Node, attribute, label, rewired
from irsr.export.passes.convolution import Convolution
from irsr.export.passes.probing import (
    ACTIVATIONS,
    CLIPS,
    LINEAR,
    REARRANGING,
    colour_matrix,
    is_identity,
    probe,
)
from irsr.export.passes.rewriting import Declined
from irsr.runtime.arrays import Tensor
from irsr.runtime.bundle.manifest import Outcome
from irsr.runtime.stages.unit_range import SKIPS, UnitRangeV2, enlarged

_UNBOUNDED = float(np.finfo(np.float32).max)
_MOST_COLOURS = 4
_ENLARGING_TOLERANCE = 1e-3  # libraries round a pixel's position differently, far from the origin


class _Tail(Struct, frozen=True):
    """The graph's result as `stages` applied to `steps` applied to the tensor `start`."""

    start: str
    stages: UnitRangeV2
    #: Activations and colour matrices, in the order in which they apply.
    steps: tuple[Node | Tensor, ...] = ()

    def after(self, start: str, step: Node | Tensor) -> _Tail:
        """The same tail, with one more step at its beginning."""
        steps = self.steps
        if isinstance(step, np.ndarray) and steps and isinstance(steps[0], np.ndarray):
            step, steps = steps[0] @ np.vstack([step, np.eye(step.shape[1])[-1]]), steps[1:]
        return replace(self, start=start, steps=(step, *steps))

    @property
    def is_linear(self) -> bool:
        return all(isinstance(step, np.ndarray) for step in self.steps)


def move_tail_to_host(graph: Graph, stages: UnitRangeV2) -> tuple[Outcome, UnitRangeV2]:
    """Shorten the graph at its end, and return the host stages that it then needs."""
    outcome, pending = Outcome("tail-to-host"), []
    tail = taken = _Tail(graph.outputs[0], stages)
    while node := graph.producer(tail.start):
        try:
            longer = _extend(graph, node, tail)
        except Declined as reason:
            outcome.declined[label(node)] = str(reason)
            break
        if longer is None:
            break
        tail = longer
        pending.append(label(node))
        # The other steps cost little on the NPU, so they move only to let one of these move.
        if (tail.stages.shuffle, tail.stages.skip) != (taken.stages.shuffle, taken.stages.skip):
            outcome.applied += pending
            taken, pending = tail, []
    _cut(graph, taken)
    for node in graph.nodes("DepthToSpace"):
        outcome.declined.setdefault(label(node), "layers that the host cannot take come after it")
    return outcome, taken.stages


def _extend(graph: Graph, node: Node, tail: _Tail) -> _Tail | None:
    """Take in the node that makes `tail.start`, if it is of a kind that a tail can hold."""
    before_shuffle = tail.stages.shuffle > 1
    if node.op_type in CLIPS and (clipped := _clip(graph, node, tail)):
        return clipped
    if not before_shuffle:
        same_for_all = all(math.prod(graph.shape(name)) == 1 for name in node.input[1:])
        if node.op_type in CLIPS + ACTIVATIONS and same_for_all:
            return tail.after(node.input[0], node)
        if converted := _conversion(graph, tail):
            return converted
        if node.op_type in REARRANGING:
            return _shuffle(graph, node, tail)
    if node.op_type == "Add" and not tail.stages.skip and tail.is_linear:
        return _skip(graph, node, tail)
    return None


def _clip(graph: Graph, node: Node, tail: _Tail) -> _Tail | None:
    """Give a clip to the host, if it fits the one place that the host has for it."""
    stages, bounds = tail.stages, np.array(_bounds(graph, node))
    floor, ceiling = stages.clip or (-_UNBOUNDED, _UNBOUNDED)  # of the clips after this one
    if stages.skip or not tail.is_linear:
        return None
    if not tail.steps:
        low, high = bounds.clip(floor, ceiling).tolist()
        return _Tail(node.input[0], replace(stages, clip=(low, high)))
    matrix = np.asarray(tail.steps[0])
    reached = np.sort(matrix[:, :-1, None] * bounds).sum(axis=1) + matrix[:, -1:]
    is_within = np.allclose(reached, reached.clip(floor, ceiling), rtol=0, atol=1e-6)
    if stages.mix or (stages.clip and not is_within):  # a later clip that never acts can go
        return None
    low, high = bounds.tolist()
    return _Tail(node.input[0], replace(stages, clip=(low, high), mix=matrix.mean(0).tolist()))


def _bounds(graph: Graph, node: Node) -> tuple[float, float]:
    def bound(index: int, default: float) -> float:
        if not any(node.input[index : index + 1]):
            return default
        value = graph.constant(node.input[index])
        if value is None or value.size != 1 or len(node.input) > 2 + (node.op_type == "Clip"):
            raise Declined("its bounds are not single constants")
        return float(value.item())

    low, high = attribute(node, "min", -_UNBOUNDED), attribute(node, "max", _UNBOUNDED)
    if node.op_type == "Clip":
        return bound(1, low), bound(2, high)
    return (low, bound(1, high)) if node.op_type == "Min" else (bound(1, 0.0), high)


def _conversion(graph: Graph, tail: _Tail) -> _Tail | None:
    """Go back to the nearest picture from which `tail.start` is made by a colour matrix."""
    size, needed = graph.shape(tail.start)[2:], {tail.start}
    for node in reversed(graph.nodes()):
        if needed.isdisjoint(node.output):
            continue
        if node.op_type not in LINEAR:
            break
        needed = needed.difference(node.output).union(graph.variables(node))
        shape = graph.shape(start := min(needed, default=""))
        if len(needed) == 1 and shape[2:] == size and shape[0] == 1 <= shape[1] <= _MOST_COLOURS:
            given = probe(shape)
            matrix = colour_matrix(given[0], graph.evaluate([tail.start], {start: given})[0][0])
            return None if matrix is None else tail.after(start, matrix)
    return None


def _shuffle(graph: Graph, last: Node, tail: _Tail) -> _Tail:
    start = last.input[0]
    while earlier := graph.producer(start, *REARRANGING):
        start = earlier.input[0]
    before, after = graph.shape(start), graph.shape(last.output[0])
    if len(before) == 4 and after[2] % before[2] == 0:
        given = probe(before)
        (result,) = graph.evaluate([last.output[0]], {start: given})
        block = after[2] // before[2]
        for order in ("CRD", "DCR") if after[3] == block * before[3] else ():
            moved = replace(tail.stages, shuffle=block, shuffle_order=order)
            if np.array_equal(moved.unshuffled(given), result[0]):
                return replace(tail, start=start, stages=moved)
    raise Declined("it rearranges pixels, but not as a pixel shuffle does")


def _skip(graph: Graph, node: Node, tail: _Tail) -> _Tail:
    (source,), shape, stages = graph.inputs, graph.shape(node.output[0]), tail.stages
    picture = probe(graph.shape(source)[2:])
    given = {source: np.repeat(picture[None, None], stages.channels, axis=1)}
    colours = shape[1] // stages.shuffle**2
    matrix = np.asarray(tail.steps[0]) if tail.steps else np.eye(colours, colours + 1)
    for value, rest in zip(graph.evaluate(list(node.input), given), reversed(node.input)):
        planes = np.array(stages.unshuffled(np.ascontiguousarray(np.broadcast_to(value, shape))))
        for method in SKIPS if graph.shape(rest) == shape else ():
            base = enlarged(picture, stages.scale, method)[None]
            if planes.shape[1:] != base.shape[1:]:
                break
            if (fit := colour_matrix(base, planes, _ENLARGING_TOLERANCE)) is None:
                continue
            gains = matrix[:, :-1] @ fit[:, 0]
            is_flat = np.abs(fit[:, 0]).max() <= _ENLARGING_TOLERANCE * np.abs(planes).max()
            if not is_flat and np.allclose(gains, gains[0], rtol=1e-5):
                gain = 1.0 if np.isclose(gains[0], 1, rtol=1e-6) else float(gains[0])
                moved = replace(tail, stages=replace(stages, skip=method, skip_gain=gain))
                return moved.after(rest, np.hstack([np.eye(colours), fit[:, 1:]]))
    raise Declined("neither side is the input enlarged by nearest, bilinear or bicubic")


def _cut(graph: Graph, tail: _Tail) -> None:
    """End the graph at the tail's start, followed by its steps for each phase of the shuffle."""
    end, phases = tail.start, np.eye(tail.stages.shuffle**2)
    for index, step in enumerate(tail.steps):
        output = graph.new_name(f"{tail.start}_step_{index}")
        if not isinstance(step, np.ndarray):
            node = rewired(step, [end, *step.input[1:]], output)
        elif is_identity(step):
            continue
        else:
            kernel, bias = np.kron(step[:, :-1], phases), np.repeat(step[:, -1], len(phases))
            if tail.stages.shuffle_order == "DCR":
                kernel, bias = np.kron(phases, step[:, :-1]), np.tile(step[:, -1], len(phases))
            node = Convolution.pointwise(end, kernel, bias).as_node(graph, output)
        graph.model.graph.node.append(node)
        end = output
    graph.set_outputs([end])
