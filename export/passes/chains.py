"""Fuse two convolutions that have nothing between them, where one of them is 1x1.

    conv(conv(x, A) + a, B) + b = conv(x, B A) + sum(B) a + b

If B pads its input with zeros, those zeros lack the bias `a`, so `a` must be zero.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from irsr.export.graph import Graph, Node
from irsr.export.passes.convolution import Convolution, require_private
from irsr.export.passes.rewriting import Declined, rewrite
from irsr.runtime.bundle.manifest import Outcome


def fuse_chains(graph: Graph) -> Outcome:
    return rewrite("consecutive-convolutions", graph, ("Conv",), _fuse)


def _fuse(graph: Graph, node: Node) -> bool:
    before = graph.producer(node.input[0], "Conv")
    if before is None:
        return False
    require_private(graph, before)
    first, second = (Convolution.read_to_absorb(graph, each) for each in (before, node))
    if _is_pointwise(second) and not any(second.pads):
        geometry = first
    elif _is_pointwise(first):
        if any(second.pads) and first.bias.any():
            raise Declined("its zero padding would take on the bias of the 1x1 before it")
        geometry = replace(second, pads=tuple(map(sum, zip(first.pads, second.pads))))
    else:
        raise Declined("neither is a plain 1x1, so the fused kernel would be larger than both")

    inner, outer = first.dense_kernel(), second.dense_kernel()
    kernel = np.einsum("om...,mi...->oi...", outer, inner)  # the 1x1 broadcasts over the taps
    bias = outer.sum((2, 3)) @ first.bias + second.bias
    fused = replace(geometry, source=first.source, kernel=kernel, bias=bias, groups=1)
    if fused.microseconds_a_pixel() > first.microseconds_a_pixel() + second.microseconds_a_pixel():
        raise Declined("the pair is a bottleneck, and is cheaper than one wide convolution")
    fused.write_over(graph, node)
    return True


def _is_pointwise(convolution: Convolution) -> bool:
    return convolution.kernel.shape[2:] == (1, 1) and convolution.strides == (1, 1)
