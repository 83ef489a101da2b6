"""Merge parallel branches that are added: convolutions of one tensor, or that tensor itself.

    conv(x, A) + conv(x, B) + x = conv(x, A + B + identity)

Smaller kernels are padded with zeros to line up with the largest.
"""

from __future__ import annotations

import numpy as np

from irsr.export.graph import Graph, Node
from irsr.export.passes.convolution import Convolution, require_private
from irsr.export.passes.rewriting import Declined, rewrite
from irsr.runtime.bundle.manifest import Outcome


def merge_branches(graph: Graph) -> Outcome:
    return rewrite("parallel-branches", graph, ("Add",), _merge)


def _merge(graph: Graph, node: Node) -> bool:
    # Each side could start at its own tensor (an identity) or at its convolution's input.
    starts = [_possible_starts(graph, name) for name in node.input]
    common = [name for name in starts[0] if name in starts[1]]
    if not common or node.input[0] == node.input[1]:
        return False
    if graph.shape(node.input[0]) != graph.shape(node.input[1]):
        raise Declined("the branches differ in shape, and the sum broadcasts one of them")
    branches = [_branch(graph, name, common[0]) for name in node.input]
    if len({each.strides for each in branches}) > 1 or any(
        each.dilations != (1, 1) for each in branches
    ):
        raise Declined("the branches differ in stride, or are dilated")

    pads = np.max([each.pads for each in branches], axis=0)
    grouped = branches[0].groups == branches[1].groups
    kernels = []
    for each in branches:
        top, left, bottom, right = pads - each.pads
        kernel = each.kernel if grouped else each.dense_kernel()
        kernels.append(np.pad(kernel, ((0, 0), (0, 0), (top, bottom), (left, right))))
    if kernels[0].shape != kernels[1].shape:
        raise Declined("the kernels do not line up")
    merged = Convolution(
        source=common[0],
        kernel=kernels[0] + kernels[1],
        bias=branches[0].bias + branches[1].bias,
        pads=tuple(pads.tolist()),
        strides=branches[0].strides,
        groups=branches[0].groups if grouped else 1,
    )
    if merged.microseconds_a_pixel() > sum(each.microseconds_a_pixel() for each in branches):
        raise Declined("the branches are cheaper than one kernel that covers both")
    merged.write_over(graph, node)
    return True


def _possible_starts(graph: Graph, name: str) -> list[str]:
    convolution = graph.producer(name, "Conv")
    return [name, convolution.input[0]] if convolution else [name]


def _branch(graph: Graph, name: str, start: str) -> Convolution:
    convolution = graph.producer(name, "Conv")
    if convolution is None or name == start:
        channels = graph.shape(name)[1]
        ones = np.ones((channels, 1, 1, 1))
        return Convolution(start, ones, np.zeros(channels), groups=channels)
    require_private(graph, convolution)
    return Convolution.read_to_absorb(graph, convolution)
