"""Opening a user's ONNX file, and giving it the static shape that the compiler needs."""

from __future__ import annotations

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from irsr.export.errors import BuildError
from irsr.export.graph import Graph
from irsr.runtime.contract import Size

HIGHEST_OPSET = 19
_CONTROL_FLOW = ("If", "Loop", "Scan")


def open_graph(path: Path) -> Graph:
    try:
        model = onnx.load(path, format="protobuf")
        onnx.checker.check_model(model)
    except (DecodeError, onnx.checker.ValidationError) as error:
        reason = str(error).splitlines()[0]
        raise BuildError(f"{path} is not a whole ONNX graph: {reason}") from error
    opset = max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=0)
    if opset > HIGHEST_OPSET:
        raise BuildError(
            f"{path} uses opset {opset}, and rknn-toolkit2 reads up to {HIGHEST_OPSET}: "
            f"export it again with opset_version={HIGHEST_OPSET} or lower"
        )
    if flow := [node.op_type for node in model.graph.node if node.op_type in _CONTROL_FLOW]:
        raise BuildError(f"{path} has control flow ({flow[0]}), which the NPU cannot run")
    model.ir_version = max(model.ir_version, 4)  # before 4, each weight had to be an input too
    return Graph(model)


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
