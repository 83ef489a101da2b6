"""A copy of the graph with its height and width left open, for onnxruntime alone.

The NPU runs one size, so it pads a small frame and overlaps tiles on a large one. A CPU need not.
"""

from __future__ import annotations

import numpy as np
import onnx

from irsr.export.graph import Graph
from irsr.export.samples import scene_mosaic
from irsr.export.source import Source
from irsr.runtime.backends.onnx import OnnxBackend
from irsr.runtime.bundle.archive import ANY_SIZE_ENTRY
from irsr.runtime.contract import Contract, Size
from irsr.runtime.errors import BackendError
from irsr.runtime.upscaler import upscale

_MOST_DIFFERENCE = 2e-3  # as the self-test measures it: about what FP16 changes
_NARROWEST_TRIAL = 128  # pixels, so that it holds some of a scene


def any_size_entries(source: Source, contract: Contract) -> dict[str, bytes]:
    """The model's own such graph, or else a copy, unless that would give other results."""
    if source.any_size:
        return {ANY_SIZE_ENTRY: source.any_size}
    graph, tile = source.graph, source.padded_size
    static, opened, grid = graph.serialised(), _opened(graph), contract.grid
    # Wider than a tile and not as tall. An odd number of grid steps is what breaks a hidden stride.
    sides = max(tile.width + grid, _NARROWEST_TRIAL), tile.height // 3
    frame = scene_mosaic(Size(*((side // grid | 1) * grid for side in sides)))
    given = np.stack([frame] * contract.frames)
    try:
        fitted = upscale(given, contract, tile, OnnxBackend(static, opened))
    except (BackendError, ValueError):  # a layer holds the size, and so may its output
        return {}
    tiled = upscale(given, contract, tile, OnnxBackend(static))
    if fitted.shape != tiled.shape:
        return {}
    added = tiled - frame.repeat(contract.scale, axis=0).repeat(contract.scale, axis=1)
    agrees = np.linalg.norm(fitted - tiled) < _MOST_DIFFERENCE * np.linalg.norm(added)
    return {ANY_SIZE_ENTRY: opened} if agrees else {}


def _opened(graph: Graph) -> bytes:
    model = onnx.load_from_string(graph.serialised())
    del model.graph.value_info[:]
    for tensor in (*model.graph.input, *model.graph.output):
        for dim in tensor.type.tensor_type.shape.dim[2:]:
            dim.ClearField("dim_value")
    return bytes(model.SerializeToString())
