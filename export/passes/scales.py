"""Fuse a constant factor, one for each channel or one for all, into a neighbouring convolution.

    s (conv(x, W) + b) = conv(x, s W) + s b          conv(s x, W) = conv(x, W s)

The second holds with zero padding too, since s times 0 is 0.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from irsr.export.graph import Graph, Node
from irsr.export.passes.convolution import Convolution, require_private
from irsr.export.passes.rewriting import Declined, rewrite
from irsr.runtime.bundle.manifest import Outcome


def fuse_scales(graph: Graph) -> Outcome:
    return rewrite("scales", graph, ("Mul", "Div"), _fuse)


def _fuse(graph: Graph, node: Node) -> bool:
    source, constant = node.input
    if node.op_type == "Mul" and graph.constant(constant) is None:
        source, constant = constant, source
    value, shape = graph.constant(constant), graph.shape(source)
    before = graph.producer(source, "Conv")
    after = [user for user in graph.users(node.output[0]) if user.op_type == "Conv"]
    if value is None or len(shape) != 4 or not (before or after):
        return False
    if _is_part_of_gelu(graph, node, source):
        raise Declined("it is part of a GELU, which stays on the NPU only while it is whole")
    if (1,) * (4 - value.ndim) + value.shape not in ((1, 1, 1, 1), (1, shape[1], 1, 1)):
        raise Declined("its factor is not one number for each channel")
    factors = np.broadcast_to(value.ravel(), shape[1]).astype(np.float64)
    factors = factors if node.op_type == "Mul" else 1 / factors

    if before and (graph.used_once(source) or not after):
        require_private(graph, before)
        old = Convolution.read_to_absorb(graph, before)
        kernel = old.kernel * factors[:, None, None, None]
        replace(old, kernel=kernel, bias=old.bias * factors).write_over(graph, node)
        return True
    require_private(graph, node)
    old = Convolution.read_to_absorb(graph, after[0])
    by_output = factors.reshape(old.groups, -1).repeat(len(old.kernel) // old.groups, axis=0)
    kernel = old.kernel * by_output[:, :, None, None]
    replace(old, source=source, kernel=kernel).write_over(graph, after[0])
    return True


def _is_part_of_gelu(graph: Graph, node: Node, source: str) -> bool:
    """An exporter writes x (erf(x / sqrt 2) + 1) 0.5, and the compiler looks for just that."""
    product = graph.producer(source, "Mul")
    sums = filter(
        None, (graph.producer(name, "Add") for name in (product.input if product else []))
    )
    ends = any(graph.producer(name, "Erf") for each in sums for name in each.input)
    return ends or any(user.op_type == "Erf" for user in graph.users(node.output[0]))
