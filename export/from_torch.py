"""A registered model as a static ONNX graph."""

from __future__ import annotations

import io
import warnings
from pathlib import Path

import onnx
import torch

from irsr.export.errors import BuildError
from irsr.export.graph import Graph
from irsr.export.source import DEFAULT_SIZE, Source
from irsr.models.network import Network, TorchBackend
from irsr.models.registry import find_model
from irsr.models.weights import load_network
from irsr.runtime.contract import Size

_OPSET = 17


def registered_source(
    name: str, size: Size | None, scale: int | None, weights: Path | str | None, **changes: int
) -> Source:
    """Load a registered model's weights, and export it at `size`."""
    model = find_model(name)
    tile, (problem, instead) = model.tile, model.past_tile
    size = size or tile or DEFAULT_SIZE
    if tile and size.width * size.height > 1.25 * tile.width * tile.height:
        raise BuildError(
            f"{name} at {size} {problem}: build it at {tile}, and larger frames are tiled, "
            f"or use {instead}"
        )
    if size.width * size.height > model.most_pixels:
        raise BuildError(
            f"{name} at {size} is past its limit of {model.most_pixels / 1e6:.1f} megapixels for "
            "one graph: build a smaller one, and larger frames are tiled"
        )
    network = load_network(name, scale, weights, **changes)
    padded, any_size = network.contract.padded(size), None
    if network.exports_any_size:
        any_size = to_onnx(network, padded, any_size=True).SerializeToString()
    graph = Graph(to_onnx(network, padded))
    return Source(name, graph, network.contract, size, TorchBackend(network), "torch", any_size)


def to_onnx(network: Network, padded_size: Size, any_size: bool = False) -> onnx.ModelProto:
    """Return the deployed form as torch exports it, before any pass."""
    buffer = io.BytesIO()
    # With gradients on, the trace would keep every feature map.
    with warnings.catch_warnings(), torch.no_grad():
        # It warns that sizes become constants, which is what a static graph wants.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.deployed(),
            network.blank_inputs(padded_size),
            buffer,  # type: ignore[arg-type]  # the tracer takes any file object
            opset_version=_OPSET,
            dynamo=False,  # the tracer gives the same graph on the toolkit's torch 2.4 and later
            input_names=["input"],
            output_names=list(network.output_names),
            dynamic_axes={"input": {2: "rows", 3: "columns"}} if any_size else None,
        )
    return onnx.load_from_string(buffer.getvalue())
