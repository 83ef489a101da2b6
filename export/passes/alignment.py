"""Pad the widths inside a graph with channels that have zero weights going in and coming out.

A width is a run of channels that convolutions make. It passes unchanged through operators that
treat each channel alone, and lies beside others after a Concat. The padding may stop being zero on
the way (a sigmoid makes it 0.5), but the zero weights that read it cancel that.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from irsr.export.graph import Graph, Node, attribute, label
from irsr.export.passes.convolution import Convolution
from irsr.export.passes.rewriting import Declined
from irsr.runtime.arrays import Tensor
from irsr.runtime.bundle.manifest import Outcome
from irsr.runtime.contract import round_up

MULTIPLE = 4
# The table shows one place where more is cheaper. The compiler splits a convolution in two rather
# than join narrow runs, unless each is a whole FP16 group.
_JOINED_MULTIPLE = 8

# These take further inputs that are not feature maps, such as bounds and scales.
_UNARY = {
    *("Relu", "LeakyRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Erf", "Elu"),
    *("MaxPool", "AveragePool", "GlobalAveragePool", "Identity"),
}
_BINARY = {"Add", "Sub", "Mul", "PRelu"}


@dataclass(eq=False)
class _Run:
    #: The convolution that makes it, if one does.
    layer: str
    width: int
    multiple: int = MULTIPLE
    #: Why it cannot be padded, if so.
    obstacle: str = ""

    @property
    def padded(self) -> int:
        return self.width if self.obstacle else round_up(self.width, self.multiple)


def align_channels(graph: Graph) -> Outcome:
    layouts = _trace(graph)
    outcome = Outcome("channel-alignment")
    for run in dict.fromkeys(run for layout in layouts.values() for run in layout):
        if run.padded != run.width:
            outcome.applied.append(run.layer)
        elif run.width % MULTIPLE and run.layer:
            outcome.declined[run.layer] = run.obstacle
    for node in graph.nodes("Conv", *_BINARY):
        involved = [run for name in (*node.input, *node.output) for run in layouts.get(name, [])]
        if any(run.padded != run.width for run in involved):
            _pad_constants(graph, node, layouts)
    graph.refresh()
    return outcome


def _trace(graph: Graph) -> dict[str, list[_Run]]:
    """The runs that make up each feature map."""
    layouts: dict[str, list[_Run]] = {}

    def layout(name: str) -> list[_Run]:
        width = (*graph.shape(name), 0, 0)[1]
        return layouts.setdefault(
            name, [_Run("", width, obstacle="it meets channels of a fixed width")]
        )

    def obstruct(name: str, reason: str) -> None:
        for run in layouts.get(name, []):
            run.obstacle = run.obstacle or reason

    def tie(kept: _Run, dropped: _Run) -> None:
        kept.layer = kept.layer or dropped.layer
        kept.obstacle = kept.obstacle or dropped.obstacle
        kept.multiple = max(kept.multiple, dropped.multiple)
        for runs in layouts.values():
            runs[:] = [kept if run is dropped else run for run in runs]

    for node in graph.nodes():
        maps = graph.variables(node)
        output, role = node.output[0], _role(graph, node, maps)
        if role == "makes":
            layouts[output] = [_Run(label(node), graph.shape(output)[1])]
        elif role == "joins":
            layouts[output] = [run for name in maps for run in layout(name)]
            if sum(round_up(run.width, _JOINED_MULTIPLE) for run in layouts[output]) <= 16:
                for run in layouts[output]:
                    run.multiple = _JOINED_MULTIPLE
        elif role == "keeps" and len({tuple(r.width for r in layout(m)) for m in maps}) == 1:
            for index in range(len(layout(maps[0]))):
                tie(layout(maps[0])[index], layout(maps[-1])[index])
            layouts[output] = list(layout(maps[0]))
        else:
            for name in maps:
                obstruct(name, f"{node.op_type} {label(node)} depends on the number of channels")
    for name in graph.outputs:
        obstruct(name, "it is an output of the graph")
    return layouts


def _role(graph: Graph, node: Node, maps: list[str]) -> str | None:
    """Whether a node makes a run, keeps its inputs' runs or joins them. None if it does more."""
    shape = graph.shape(node.output[0])
    if len(shape) != 4 or not maps or any(len(graph.shape(name)) != 4 for name in maps):
        return None
    if node.op_type == "Conv":
        try:
            groups = Convolution.read(graph, node).groups
        except Declined:
            return None
        depthwise = groups == shape[1] == graph.shape(maps[0])[1]
        return "makes" if groups == 1 else "keeps" if depthwise else None
    if node.op_type == "Concat":
        return "joins" if attribute(node, "axis") in (1, -3) and maps == list(node.input) else None
    same_width = all(graph.shape(name)[1] == shape[1] for name in maps)
    by_factors = node.op_type == "Resize" and not any(node.input[3:])  # sizes would name the width
    return "keeps" if same_width and (node.op_type in _UNARY | _BINARY or by_factors) else None


def _pad_constants(graph: Graph, node: Node, layouts: dict[str, list[_Run]]) -> None:
    made = layouts[node.output[0]]
    if node.op_type != "Conv":
        for index, name in enumerate(node.input):
            value = graph.constant(name)
            if value is not None and value.ndim >= 3 and value.shape[-3] > 1:
                node.input[index] = graph.add_constant(_spread(value, -3, made), name)
        return
    old = Convolution.read(graph, node)
    kernel, bias = _spread(old.kernel, 0, made), _spread(old.bias, 0, made)
    if old.groups == 1 and old.source in layouts:
        kernel = _spread(kernel, 1, layouts[old.source])
    groups = 1 if old.groups == 1 else len(kernel)
    replace(old, kernel=kernel, bias=bias, groups=groups).write_over(graph, node)


def _spread(values: Tensor, axis: int, layout: list[_Run]) -> Tensor:
    """Insert each run's padding after it."""
    ends = np.cumsum([run.width for run in layout])
    return np.insert(values, ends.repeat([run.padded - run.width for run in layout]), 0, axis)
