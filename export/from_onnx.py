"""A user's own super-resolution graph, with a contract worked out from what it does."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np
from onnx import helper

from irsr.export.errors import BuildError
from irsr.export.graph import Graph, attribute
from irsr.export.onnx_file import at_size, is_channels_last, open_graph, picture_size
from irsr.export.passes.simplify import simplify
from irsr.export.source import DEFAULT_SIZE, Source, graph_size
from irsr.runtime.backends.onnx import OnnxBackend
from irsr.runtime.contract import Contract, Size, StageSpec
from irsr.runtime.errors import BackendError

_SCALES = range(2, 9)
_LARGEST_OVERLAP = 32  # a deep network's far taps weigh next to nothing
_PROBE_SIZE = Size(192, 128)  # divides by any stride that such a network is likely to have


def onnx_source(
    path: Path, size: Size | None, scale: int | None, input_range: tuple[float, float]
) -> Source:
    if not -math.inf < input_range[0] < input_range[1] < math.inf:
        raise BuildError("the input range goes from black up to white, such as 0 255 or -1 1")
    graph = open_graph(path)
    try:
        _check_interface(graph)
        own_size = graph_size(picture_size(graph.shape(graph.inputs[0])))
        size = size or own_size or DEFAULT_SIZE
        contract = _contract(graph, own_size or _PROBE_SIZE, size, input_range)
        if scale not in (None, contract.scale):
            raise BuildError(f"it enlarges x{contract.scale}, not x{scale}")
        sized = _channels_first(at_size(graph, contract.padded(size)))
        try:
            follows = _scale(sized) == contract.scale
        except (BuildError, BackendError):
            follows = False
        if not follows:
            raise BuildError(
                f"its layers are fixed at {own_size or _PROBE_SIZE}: leave --size out (a bundle "
                f"takes frames of any size), or export it again for {size}"
            )
    except (BuildError, BackendError) as error:
        raise BuildError(f"{path}: {error}") from error
    return Source(path.stem, sized, contract, size, OnnxBackend(sized.serialised()), path.name)


def _check_interface(graph: Graph) -> None:
    shapes = [graph.shape(name) for name in graph.inputs]
    if len(shapes) != 1 or len(graph.outputs) != 1:
        raise _not_upscaler(f"has {len(shapes)} inputs and {len(graph.outputs)} outputs")
    if len(shapes[0]) != 4 or not (shapes[0][1] in (0, 1, 3) or is_channels_last(shapes[0])):
        raise _not_upscaler(f"takes a tensor of shape {shapes[0]}")
    if not all(map(graph.is_float, graph.inputs + graph.outputs)):
        raise BuildError("its input and output must be float32; the build chooses the precision")


def _contract(
    graph: Graph, probe_size: Size, size: Size, input_range: tuple[float, float]
) -> Contract:
    probe = _channels_first(at_size(graph, probe_size))
    scale = _scale(probe)
    simplify(probe)
    stride, reach = _geometry(probe)
    overlap = min(reach, _LARGEST_OVERLAP, min(size) // 4 // stride * stride)
    settings = {"channels": probe.shape(probe.inputs[0])[1], "input_range": list(input_range)}
    return Contract(scale, StageSpec("unit-range", 1, settings), Size(stride, stride), overlap)


def _scale(graph: Graph) -> int:
    shape = graph.shape(graph.inputs[0])
    (output,) = graph.evaluate(graph.outputs, {graph.inputs[0]: np.zeros(shape, np.float32)})
    for scale in _SCALES:
        if output.shape in [(1, colours, shape[2] * scale, shape[3] * scale) for colours in (1, 3)]:
            return scale
    raise _not_upscaler(f"turns {shape} into {output.shape}")


def _geometry(graph: Graph) -> tuple[int, int]:
    """In input pixels: the coarsest feature map's step, and how far an output pixel looks."""
    height, width = graph.shape(graph.inputs[0])[2:]
    stride, reach = 1, dict.fromkeys(graph.inputs, 0.0)
    for node in graph.nodes():
        farthest = max((reach.get(name, 0.0) for name in node.input), default=0.0)
        shape = graph.shape(node.input[0]) if node.input else ()
        if node.op_type in ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "Resize"):
            rows, columns = shape[2:] if len(shape) == 4 else (0, 0)
            if rows > 1 and columns > 1:  # not a global statistic
                kernel = attribute(node, "kernel_shape") or graph.shape(node.input[1])[2:] or [4]
                taps = max(kernel) // 2 * max(attribute(node, "dilations", [1]))
                farthest += taps * width / columns
                if width % columns == 0 and height * columns == width * rows:
                    stride = math.lcm(stride, width // columns)
        reach.update(dict.fromkeys(node.output, farthest))
    return stride, math.ceil(reach[graph.outputs[0]])


def _channels_first(graph: Graph) -> Graph:
    """Wrap a channels-last graph in transposes, which then cancel against its own."""
    (source,), (result,) = graph.inputs, graph.outputs
    batch, height, width, channels = shape = graph.shape(source)
    if not is_channels_last(shape):
        return graph
    new_source, new_result = (graph.new_name(f"{name}_nchw") for name in (source, result))
    proto = graph.model.graph
    proto.node.insert(0, helper.make_node("Transpose", [new_source], [source], perm=[0, 2, 3, 1]))
    proto.node.append(helper.make_node("Transpose", [result], [new_result], perm=[0, 3, 1, 2]))
    proto.input[0].name = new_source
    for dim, length in zip(
        proto.input[0].type.tensor_type.shape.dim, (batch, channels, height, width)
    ):
        dim.dim_value = length
    graph.set_outputs([new_result])
    return graph


def _not_upscaler(observation: str) -> BuildError:
    return BuildError(
        f"this is no super-resolution model. It {observation}, where such a model takes one "
        f"grey or RGB picture and returns it {_SCALES[0]} to {_SCALES[-1]} times as large each way"
    )
