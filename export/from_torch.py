"""A registered model as a static ONNX graph."""

from __future__ import annotations

import io
import warnings
from pathlib import Path

import numpy as np
import onnx
import torch

from irsr.export.errors import BuildError
from irsr.export.graph import Graph
from irsr.export.source import DEFAULT_SIZE, Source
from irsr.models.network import Network, TorchBackend
from irsr.models.registry import find_model
from irsr.models.weights import load_network
from irsr.runtime.contract import Size
from irsr.runtime.stages import host_stages

_OPSET = 17


def registered_source(
    name: str, size: Size | None, scale: int | None, weights: Path | None, **changes: int
) -> Source:
    tile = find_model(name).tile
    size = size or tile or DEFAULT_SIZE
    if tile and size.width * size.height > 1.25 * tile.width * tile.height:
        raise BuildError(
            f"{name} at {size} would compile to a gigabyte or more: build it at {tile}, and "
            "larger frames are tiled, or use piunet-opt"
        )
    network = load_network(name, scale, weights, **changes)
    graph = Graph(to_onnx(network, network.contract.padded(size)))
    return Source(name, graph, network.contract, size, TorchBackend(network), "torch")


def to_onnx(network: Network, padded_size: Size) -> onnx.ModelProto:
    """The deployed form as torch exports it, before any pass."""
    contract = network.contract
    shape = (contract.frames,) * contract.is_burst + (padded_size.height, padded_size.width)
    inputs = host_stages(contract).prepare(np.zeros(shape, np.float32)).inputs
    buffer = io.BytesIO()
    # With gradients on, the trace would keep every feature map.
    with warnings.catch_warnings(), torch.no_grad():
        # It warns that sizes become constants, which is what a static graph wants.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.deployed(),
            tuple(map(torch.from_numpy, inputs)),
            buffer,
            opset_version=_OPSET,
            input_names=["input"],
            output_names=network.output_names,
        )
    return onnx.load_from_string(buffer.getvalue())
