"""A registered model as a static ONNX graph."""

from __future__ import annotations

import io
from pathlib import Path

import numpy as np
import onnx
import torch

from irsr.export.graph import Graph
from irsr.export.source import Source
from irsr.models.network import Network, TorchBackend
from irsr.models.weights import load_network
from irsr.runtime.contract import Size
from irsr.runtime.stages import host_stages

_OPSET = 17


def registered_source(name: str, size: Size, scale: int | None, weights: Path | None) -> Source:
    network = load_network(name, scale, weights)
    graph = Graph(to_onnx(network, network.contract.padded(size)))
    return Source(name, graph, network.contract, size, TorchBackend(network), "torch")


def to_onnx(network: Network, padded_size: Size) -> onnx.ModelProto:
    """The deployed form as torch exports it, before any pass."""
    blank = np.zeros((padded_size.height, padded_size.width), np.float32)
    inputs = host_stages(network.contract).prepare(blank).inputs
    buffer = io.BytesIO()
    torch.onnx.export(
        network.deployed(),
        tuple(map(torch.from_numpy, inputs)),
        buffer,
        opset_version=_OPSET,
        input_names=["input"],
        output_names=["output"],
    )
    return onnx.load_from_string(buffer.getvalue())
