"""How large each model is, and how much arithmetic it does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from irsr.models.network import Network
from irsr.models.registry import MODELS
from irsr.runtime.contract import Size

_ANY_SIZE = Size(64, 64)


def census() -> Iterator[dict[str, Any]]:
    for model in MODELS.values():
        for scale in model.scales:
            network = model.create(scale)
            deployed = network.deployed()
            yield {
                "model": model.name,
                "scale": scale,
                "parameters": _parameters(network),
                "deployed": _parameters(deployed),
                # A model in small tiles is counted as published, without its padding for the NPU.
                "multiply_adds_per_pixel": multiply_adds_per_pixel(
                    network if model.tile else deployed, model.tile or _ANY_SIZE
                ),
                "weights": list(model.shipped_weights(scale)),
                "summary": model.summary,
            }


def _parameters(network: Network) -> int:
    return sum(each.numel() for each in network.parameters())


def multiply_adds_per_pixel(network: Network, size: Size) -> int:
    """Those of convolutions and matrix products, for each pixel of the input frame."""
    padded = network.contract.padded(size)
    inputs = [each.to("meta") for each in network.blank_inputs(padded)]  # shapes, and no work
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        network.to("meta").eval()(*inputs)
    return round(counter.get_total_flops() / 2 / (padded.width * padded.height))
