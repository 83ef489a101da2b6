"""Turn a final ConvTranspose into a convolution and a pixel shuffle, which the host then takes.

With stride s and padding p, output pixel s m + r is the sum over d of x[m + d] w[r + p - s d].
So each of the s x s phases r is an ordinary convolution, by every s-th tap of the kernel.

Any other ConvTranspose only has its `output_padding` folded into its padding, because the compiler
loses that attribute when it splits a wide layer.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from onnx import helper

from irsr.export.graph import Graph, Node, attribute, label
from irsr.export.passes.convolution import Convolution
from irsr.export.passes.rewriting import Declined, rewrite
from irsr.runtime.arrays import Tensor
from irsr.runtime.bundle.manifest import Outcome

_COLOUR_KERNELS = (1, 1, 1), (3, 1, 1)  # inputs, rows, columns


@dataclass(frozen=True)
class _Axis:
    """How a ConvTranspose works along the rows, or along the columns."""

    length_in: int
    length_out: int
    stride: int
    #: How many pixels are cut from the start of the full result.
    padding: int

    def phase_taps(self, taps: int) -> tuple[Tensor, int, int]:
        """For each phase and each d, the tap to use or else `taps`. Then the convolution's pads."""
        extra = self.length_out // self.stride - self.length_in
        first = min(0, -((taps - 1 - self.padding) // self.stride))
        last = max(-extra, (self.stride - 1 + self.padding) // self.stride)
        phases, offsets = np.ogrid[: self.stride, first : last + 1]
        index = phases + self.padding - self.stride * offsets
        return np.where((index >= 0) & (index < taps), index, taps), -first, last + extra


def rewrite_transposed(graph: Graph) -> Outcome:
    return rewrite("transposed-convolutions", graph, ("ConvTranspose",), _rewrite)


def _rewrite(graph: Graph, node: Node) -> bool:
    is_final = _is_final(graph, node)
    if not is_final and not any(attribute(node, "output_padding", [])):
        return False
    kernel, *biases = (graph.constant(name) for name in node.input[1:] if name)
    if kernel is None or kernel.ndim != 4 or any(bias is None for bias in biases):
        raise Declined("it has no constant two-dimensional kernel and bias")
    kernel = _undilated(kernel, attribute(node, "dilations", (1, 1)))
    axes = _axes(graph, node, kernel.shape[2:])
    last, cropped = _with_crops(graph, node, axes)
    block = axes[0].stride
    if is_final and all(a.stride == block > 1 and a.length_out % block == 0 for a in cropped):
        _write_phases(graph, node, last, kernel, cropped)
    elif any(attribute(node, "output_padding", [])):
        _fold_output_padding(graph, node, kernel, axes)
    else:
        raise Declined("its output is not made of whole square blocks, as a pixel shuffle's is")
    return True


def _is_final(graph: Graph, node: Node) -> bool:
    """Whether no later convolution reads more than one pixel, or more than a picture's colours."""
    later = [each for each in graph.nodes("Conv", "ConvTranspose") if each != node]
    filters = [each for each in later if graph.shape(each.input[1])[1:] not in _COLOUR_KERNELS]
    return node not in graph.ancestors([each.input[0] for each in filters])


def _undilated(kernel: Tensor, dilations: tuple[int, ...]) -> Tensor:
    sides = [(side - 1) * step + 1 for side, step in zip(kernel.shape[2:], dilations)]
    dense = np.zeros((*kernel.shape[:2], *sides), kernel.dtype)
    dense[..., :: dilations[0], :: dilations[1]] = kernel
    return dense


def _axes(graph: Graph, node: Node, taps: tuple[int, ...]) -> list[_Axis]:
    mode, axes = attribute(node, "auto_pad", "NOTSET"), []
    for index, stride in enumerate(attribute(node, "strides", (1, 1))):
        before, after = (graph.shape(name)[2 + index] for name in (node.input[0], node.output[0]))
        padding = attribute(node, "pads", (0, 0))[index]
        if mode.startswith("SAME") or attribute(node, "output_shape"):
            added = attribute(node, "output_padding", (0, 0))[index]
            total = max(0, stride * (before - 1) + taps[index] + added - after)
            padding = total // 2 if mode == "SAME_UPPER" else total - total // 2
        axes.append(_Axis(before, after, stride, padding))
    return axes


def _with_crops(graph: Graph, node: Node, axes: list[_Axis]) -> tuple[Node, list[_Axis]]:
    """Take in the crops that follow, as in graphs from Caffe. Returns the last node taken."""
    while crop := graph.only_user(name := node.output[0], "Slice"):
        if graph.variables(crop) != [name]:
            break
        shape = graph.shape(name)
        places = np.indices(shape[2:], np.float32)
        rows, columns = (
            graph.evaluate([crop.output[0]], {name: np.broadcast_to(place, shape).copy()})[0]
            for place in places
        )
        kept = rows[0, 0, :, 0], columns[0, 0, 0]
        if rows.shape[:2] != shape[:2] or any((np.diff(each) != 1).any() for each in kept):
            break
        node = crop
        axes = [
            replace(axis, length_out=len(each), padding=axis.padding + int(each[0]))
            for axis, each in zip(axes, kept)
        ]
    return node, axes


def _write_phases(graph: Graph, node: Node, last: Node, kernel: Tensor, axes: list[_Axis]) -> None:
    groups, block = attribute(node, "group", 1), axes[0].stride
    # A ConvTranspose's kernel has its inputs first, and a convolution's has its outputs.
    by_group = kernel.reshape(groups, -1, *kernel.shape[1:]).swapaxes(1, 2)
    by_output = by_group.reshape(-1, *by_group.shape[2:])
    bias = graph.constant(node.input[2]) if any(node.input[2:]) else None
    bias = np.zeros(len(by_output)) if bias is None else bias
    dense = Convolution(node.input[0], by_output, bias, groups=groups).dense_kernel()

    (rows, top, bottom), (columns, left, right) = map(_Axis.phase_taps, axes, kernel.shape[2:])
    with_zero = np.pad(dense, ((0, 0), (0, 0), (0, 1), (0, 1)))
    picked = with_zero[:, :, rows[:, None, :, None], columns[None, :, None, :]]
    phases = picked.transpose(2, 3, 0, 1, 4, 5).reshape(-1, dense.shape[1], *picked.shape[4:])
    convolution = Convolution(
        node.input[0], phases, np.tile(bias, block**2), (top, left, bottom, right)
    )
    packed = graph.new_name(f"{node.output[0]}_phases")
    shuffle = helper.make_node(
        "DepthToSpace", [packed], last.output, f"{label(node)}_shuffle", blocksize=block
    )
    graph.substitute(last, [convolution.as_node(graph, packed, label(node)), shuffle])


def _fold_output_padding(graph: Graph, node: Node, kernel: Tensor, axes: list[_Axis]) -> None:
    ends = [
        axis.stride * (axis.length_in - 1) + taps - axis.padding - axis.length_out
        for axis, taps in zip(axes, kernel.shape[2:])
    ]
    # Where the output reaches past the full result, zero taps make that longer.
    kernel = np.pad(kernel, [(0, 0), (0, 0), *((0, max(0, -end)) for end in ends)])
    replacement = helper.make_node(
        "ConvTranspose",
        [node.input[0], graph.add_constant(kernel, node.input[1]), *node.input[2:]],
        node.output,
        node.name,
        kernel_shape=kernel.shape[2:],
        pads=[*(axis.padding for axis in axes), *(max(0, end) for end in ends)],
        strides=[axis.stride for axis in axes],
        group=attribute(node, "group", 1),
    )
    node.CopyFrom(replacement)
