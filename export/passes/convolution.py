"""A Conv node as numbers, for the passes that fold things into one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from onnx import helper

from irsr.export.estimate import convolution_us
from irsr.export.graph import Graph, Node, attribute, label
from irsr.export.passes.rewriting import Declined
from irsr.runtime.arrays import Tensor


@dataclass(frozen=True)
class Convolution:
    source: str
    kernel: Tensor
    bias: Tensor
    #: Top, left, bottom, right.
    pads: tuple[int, ...] = (0, 0, 0, 0)
    strides: tuple[int, ...] = (1, 1)
    dilations: tuple[int, ...] = (1, 1)
    groups: int = 1

    @classmethod
    def pointwise(cls, source: str, matrix: Tensor, bias: Tensor) -> Convolution:
        """A 1x1 convolution from a matrix of outputs x inputs."""
        return cls(source, matrix[..., None, None], bias)

    @classmethod
    def read(cls, graph: Graph, node: Node) -> Convolution:
        kernel, *biases = (graph.constant(name) for name in node.input[1:] if name)
        if kernel is None or kernel.ndim != 4:
            raise Declined(f"{label(node)} has no constant two-dimensional kernel")
        bias = biases[0] if biases else np.zeros(len(kernel), kernel.dtype)
        if bias is None:
            raise Declined(f"{label(node)} has no constant bias")
        if attribute(node, "auto_pad", "NOTSET") not in ("NOTSET", "VALID"):
            raise Declined(f"{label(node)} works its padding out at run time")
        defaults = {"pads": cls.pads, "strides": cls.strides, "dilations": cls.dilations}
        pads, strides, dilations = (tuple(attribute(node, *item)) for item in defaults.items())
        groups = attribute(node, "group", 1)
        return cls(node.input[0], kernel, bias, pads, strides, dilations, groups)

    @classmethod
    def read_to_absorb(cls, graph: Graph, node: Node) -> Convolution:
        """For a fusion, which gives the convolution a kernel of its own."""
        convolution = cls.read(graph, node)
        if not graph.used_once(node.input[1]):
            raise Declined(f"{label(node)} shares its weights, and would stop sharing them")
        return convolution

    def dense_kernel(self) -> Tensor:
        """The same operation with one group."""
        outputs, inputs = len(self.kernel) // self.groups, self.kernel.shape[1]
        dense = np.zeros((len(self.kernel), inputs * self.groups, *self.kernel.shape[2:]))
        for group in range(self.groups):
            rows = slice(group * outputs, (group + 1) * outputs)
            dense[rows, group * inputs : (group + 1) * inputs] = self.kernel[rows]
        return dense

    def microseconds_a_pixel(self) -> float:
        outputs, inputs, rows, columns = self.kernel.shape
        return convolution_us(inputs * self.groups, outputs, rows * columns, self.groups)

    def write_over(self, graph: Graph, node: Node) -> None:
        """Turn `node`, whatever it was, into this convolution."""
        node.CopyFrom(self.as_node(graph, node.output[0], node.name))

    def as_node(self, graph: Graph, output: str, name: str = "") -> Node:
        """Add the weights to the graph, and return a node for the caller to place."""
        weights = [
            graph.add_constant(values.astype(np.float32), f"{output}_{part}")
            for part, values in (("kernel", self.kernel), ("bias", self.bias))
        ]
        return helper.make_node(
            "Conv",
            [self.source, *weights],
            [output],
            name=name,
            kernel_shape=self.kernel.shape[2:],
            pads=self.pads,
            strides=self.strides,
            dilations=self.dilations,
            group=self.groups,
        )


def require_private(graph: Graph, node: Node) -> None:
    if not graph.used_once(node.output[0]):
        raise Declined(f"the output of {label(node)} is needed elsewhere too")
