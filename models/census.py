"""How large each model is, and how much arithmetic it does."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from irsr.models.network import Network
from irsr.models.registry import MODELS
from irsr.runtime.contract import Size, round_up

_ANY_SIZE = Size(8, 8)  # only attention within strips costs more for each pixel as the frame grows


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
                    network if model.tile else deployed, network.largest_tile or _ANY_SIZE
                ),
                "weights": list(model.shipped_weights(scale)),
                "summary": model.summary,
            }


def _parameters(network: Network) -> int:
    return sum(each.numel() for each in network.parameters())


def multiply_adds_per_pixel(network: Network, size: Size) -> int:
    """Those of convolutions and matrix products, for each pixel of the input frame."""
    padded = Size(*map(round_up, size, network.contract.size_multiple))
    # The counter does not know the CPU's fused attention.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network.eval()(*network.blank_inputs(padded))
    return round(counter.get_total_flops() / 2 / (padded.width * padded.height))
