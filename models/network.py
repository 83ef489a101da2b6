"""What every registered model is."""

from __future__ import annotations

import copy
from dataclasses import dataclass

import torch
from torch import nn

from irsr.runtime.arrays import Frame, Tensor
from irsr.runtime.contract import Contract, Size
from irsr.runtime.upscaler import upscale

_LARGEST_TILE = Size(1280, 1024)  # bounds torch's memory


class Network(nn.Module):
    """Maps what its host stages prepare to what they finish."""

    contract: Contract

    def deployed(self) -> Network:
        """A copy for export, in which each block with a `folded` form is replaced by it."""
        network = copy.deepcopy(self).eval()
        for parent in list(network.modules()):
            for name, child in list(parent.named_children()):
                if hasattr(child, "folded"):
                    setattr(parent, name, child.folded())
        return network

    def upscale(self, frame: Frame) -> Frame:
        """What a bundle built for this frame's size would return, computed by torch."""
        size = Size(*map(min, frame.shape[::-1], _LARGEST_TILE))
        return upscale(frame, self.contract, self.contract.padded(size), TorchBackend(self))


@dataclass
class TorchBackend:
    network: nn.Module
    concurrency: int = 1

    def run(self, inputs: list[Tensor]) -> list[Tensor]:
        with torch.inference_mode():
            return [self.network(*map(torch.from_numpy, inputs)).numpy()]

    def close(self) -> None:
        """The network holds only memory."""
