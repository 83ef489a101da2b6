"""How large each model is, and how much arithmetic it does.

Counting takes seconds and needs torch, so `irsr models` prints a saved count. A test keeps it true:

    python -m irsr.models.census > models/shipped/census.json
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from irsr.models.network import Network
from irsr.models.registry import MODELS
from irsr.runtime.contract import Size

_SMALL_FRAME = Size(64, 64)


def census() -> Iterator[dict[str, Any]]:
    """Yield the size, the arithmetic and the shipped weights of each model at each scale."""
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
                "multiply_adds_per_pixel": _multiply_adds(network if model.tile else deployed),
                "weights": list(model.shipped_weights(scale)),
                "summary": model.summary,
            }


def _parameters(network: Network) -> int:
    return sum(each.numel() for each in network.parameters())


def _multiply_adds(network: Network) -> int:
    """Those of convolutions and matrix products, for each pixel of the input frame."""
    # Attention within strips is counted at its own tile. For the rest a corner says as much.
    corner = 4 if network.contract.is_burst else 2  # a half holds one of eirsr-t-opt's tokens
    size, part = (network.largest_tile, 1) if network.largest_tile else (_SMALL_FRAME, corner)
    inputs = [
        t[..., : t.shape[-2] // part, : t.shape[-1] // part] for t in network.blank_inputs(size)
    ]
    # The counter does not know the CPU's fused attention.
    with torch.no_grad(), sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network.eval()(*inputs)
    return round(counter.get_total_flops() / 2 * part**2 / (size.width * size.height))


if __name__ == "__main__":
    print("[\n" + ",\n".join(map(json.dumps, census())) + "\n]")
