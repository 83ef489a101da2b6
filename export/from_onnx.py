"""A user's own super-resolution graph, with a contract worked out from what it does."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace
from onnx import helper

from irsr.export.errors import BuildError
from irsr.export.graph import Graph, attribute
from irsr.export.onnx_file import PROBE_SIZES, at_size, is_channels_last, open_graph, picture_size
from irsr.export.passes.simplify import simplify
from irsr.export.source import DEFAULT_SIZE, Source, graph_size
from irsr.runtime.arrays import Frame
from irsr.runtime.backends.onnx import OnnxBackend
from irsr.runtime.contract import Contract, Size, StageSpec
from irsr.runtime.errors import BackendError
from irsr.runtime.stages.family import Dials
from irsr.runtime.upscaler import upscale_planes

_SCALES = range(2, 9)
_LARGEST_OVERLAP = 32  # a deep network's far taps weigh next to nothing


class OwnGraph:
    """A user's graph, checked to be a super-resolution model. It can be given many sizes."""

    def __init__(
        self, path: Path, scale: int | None, input_range: tuple[float, float] | None
    ) -> None:
        input_range = input_range or (0.0, 1.0)
        if not -math.inf < input_range[0] < input_range[1] < math.inf:
            raise BuildError("the input range goes from black up to white, such as 0 255 or -1 1")
        self._path, self._graph = path, open_graph(path)
        with self._named_in_errors():
            _check_interface(self._graph)
            self._own_size = graph_size(picture_size(self._graph.shape(self._graph.inputs[0])))
            sizes = [self._own_size] if self._own_size else PROBE_SIZES
            self._probe_size, self.contract = _probed(self._graph, sizes, input_range)
            if scale not in (None, self.contract.scale):
                raise BuildError(f"it enlarges x{self.contract.scale}, not x{scale}")
        self._recent_source = lru_cache(maxsize=1)(self.source)

    def source(self, size: Size | None) -> Source:
        """The graph for frames of `size`: by default its own, if it has one."""
        size, grid = size or self._own_size or DEFAULT_SIZE, self.contract.grid
        overlap = min(self.contract.overlap, min(size) // 4 // grid * grid)
        contract = replace(self.contract, overlap=overlap)
        with self._named_in_errors():
            sized = _channels_first(at_size(self._graph, contract.padded(size)))
            try:
                follows = _scale(sized) == contract.scale
            except (BuildError, BackendError):
                follows = False
            if not follows:
                raise BuildError(
                    f"its layers work at {self._probe_size} but not at {size}: build it for "
                    f"{self._probe_size} (a bundle takes frames of any size), or export it again "
                    f"for {size}"
                )
        reference = OnnxBackend(sized.serialised())
        return Source(self._path.stem, sized, contract, size, reference, self._path.name)

    def planes(self, frame: Frame, dials: Dials | None = None) -> list[Frame]:
        """What a bundle built for this frame's size would return, computed by onnxruntime."""
        size = Size(*map(min, frame.shape[::-1], DEFAULT_SIZE))
        source = self._recent_source(self._own_size or size)
        return upscale_planes(frame, source.contract, source.padded_size, source.reference, dials)

    @contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except (BuildError, BackendError) as error:
            raise BuildError(f"{self._path}: {error}") from error


def _check_interface(graph: Graph) -> None:
    shapes = [graph.shape(name) for name in graph.inputs]
    if len(shapes) != 1 or len(graph.outputs) != 1:
        raise _not_upscaler(f"has {len(shapes)} inputs and {len(graph.outputs)} outputs")
    if len(shapes[0]) != 4 or not (shapes[0][1] in (0, 1, 3) or is_channels_last(shapes[0])):
        raise _not_upscaler(f"takes a tensor of shape {shapes[0]}")
    if not all(map(graph.is_float, graph.inputs + graph.outputs)):
        raise BuildError("its input and output must be float32; the build chooses the precision")


def _probed(
    graph: Graph, sizes: Sequence[Size], input_range: tuple[float, float]
) -> tuple[Size, Contract]:
    """Return the first of `sizes` at which the graph enlarges a picture, and its contract."""
    errors = []
    for size in sizes:
        try:
            return size, _contract(_channels_first(at_size(graph, size)), input_range)
        except (BuildError, BackendError) as error:
            errors.append(error)
    raise errors[0]


def _contract(probe: Graph, input_range: tuple[float, float]) -> Contract:
    scale = _scale(probe)
    simplify(probe)
    stride, reach = _geometry(probe)
    settings = {"channels": probe.shape(probe.inputs[0])[1], "input_range": list(input_range)}
    stages = StageSpec("unit-range", 1, settings)
    return Contract(scale, stages, Size(stride, stride), min(reach, _LARGEST_OVERLAP))


def _scale(graph: Graph) -> int:
    shape, (output,) = graph.shape(graph.inputs[0]), graph.on_zeros(graph.outputs)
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
