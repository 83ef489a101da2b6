"""Opening a user's ONNX file, and giving it the static shape that the compiler needs."""

from __future__ import annotations

from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import product
from pathlib import Path

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError

from irsr.export.errors import BuildError
from irsr.export.graph import Graph
from irsr.export.opsets import lower_opset
from irsr.runtime.contract import Size
from irsr.runtime.errors import BackendError

# Before 4, each weight had to be an input too. 9 came with the compiler's highest opset.
_OLDEST_IR, _NEWEST_IR = 4, 9
_CONTROL_FLOW = ("If", "Loop", "Scan")
#: Between them, these divide by any stride that a network is likely to have.
PROBE_SIZES = Size(192, 128), Size(144, 96), Size(140, 70)


def open_graph(path: Path) -> Graph:
    """Read a graph as leniently as onnxruntime does, at an opset that the compiler takes."""
    try:
        model = onnx.load(path, format="protobuf")
        _repair(model)
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        lower_opset(model, path)
        onnx.checker.check_model(model)
    except CycleError as error:
        raise BuildError(f"{path} is not a whole ONNX graph: its layers form a loop") from error
    except (DecodeError, onnx.checker.ValidationError) as error:
        reason = str(error).splitlines()[0]
        raise BuildError(f"{path} is not a whole ONNX graph: {reason}") from error
    if flow := [node.op_type for node in model.graph.node if node.op_type in _CONTROL_FLOW]:
        raise BuildError(f"{path} has control flow ({flow[0]}), which the NPU cannot run")
    return _with_colours(Graph(model))


def _repair(model: onnx.ModelProto) -> None:
    """Put right what the ONNX checker insists on, and onnxruntime does not."""
    graph = model.graph
    graph.name = graph.name or "graph"
    if model.ir_version:  # an empty file has none
        model.ir_version = min(max(model.ir_version, _OLDEST_IR), _NEWEST_IR)
    del graph.value_info[:]  # it can be stale, and is worked out again
    for tensor in (*graph.input, *graph.output):
        described = tensor.type.tensor_type
        described.elem_type = described.elem_type or onnx.TensorProto.FLOAT
        if not described.HasField("shape"):
            described.shape.dim.extend([onnx.TensorShapeProto.Dimension()] * 4)

    nodes = list(graph.node)
    makers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = {i: [makers[x] for x in node.input if x in makers] for i, node in enumerate(nodes)}
    if any(maker >= index for index, each in needs.items() for maker in each):
        ordered = [nodes[index] for index in TopologicalSorter(needs).static_order()]
        del graph.node[:]
        graph.node.extend(ordered)


def _with_colours(graph: Graph) -> Graph:
    """If a picture input leaves its channels open, settle on the first layout that runs."""
    shapes = [graph.shape(name) for name in graph.inputs]
    if len(shapes) != 1 or len(shapes[0]) != 4 or is_channels_last(shapes[0]):
        return graph
    for axis, colours in product((1, 3), (1, 3)):
        if shapes[0][axis]:
            return graph
        trial = Graph(graph.model)
        trial.model.graph.input[0].type.tensor_type.shape.dim[axis].dim_value = colours
        own = picture_size(trial.shape(trial.inputs[0]))
        for size in [own] if own else PROBE_SIZES:
            with suppress(BackendError):
                at_size(trial, size).on_zeros(trial.outputs)
                return trial
    return graph


def is_channels_last(shape: tuple[int, ...]) -> bool:
    """As graphs from TensorFlow are."""
    return len(shape) == 4 and shape[3] in (1, 3) and shape[1] not in (1, 3)


def picture_size(shape: tuple[int, ...]) -> Size | None:
    """The size that a four-dimensional input is fixed at, if it is."""
    height, width = shape[1:3] if is_channels_last(shape) else shape[2:]
    return Size(width, height) if width and height else None


def at_size(graph: Graph, size: Size) -> Graph:
    """A copy in which each picture input is one frame of `size`, and other open lengths are 1."""
    sized = Graph(graph.model)
    for tensor in sized.model.graph.input:
        shape = [length or 1 for length in graph.shape(tensor.name)]
        if is_channels_last(graph.shape(tensor.name)):
            shape[:3] = 1, size.height, size.width
        elif len(shape) == 4:
            shape[0], shape[2], shape[3] = 1, size.height, size.width
        for dim, length in zip(tensor.type.tensor_type.shape.dim, shape):
            dim.dim_value = length
    sized.refresh()
    return sized
