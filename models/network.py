"""What every registered model is."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from irsr.runtime.arrays import Frame, Tensor
from irsr.runtime.backends.protocol import Traits
from irsr.runtime.contract import Contract, Size
from irsr.runtime.stages import host_stages
from irsr.runtime.stages.family import Dials
from irsr.runtime.upscaler import upscale_planes

_LARGEST_TILE, _LARGEST_BURST_TILE = Size(1280, 1024), Size(320, 256)  # these bound torch's memory


class Network(nn.Module):
    """Maps what its host stages prepare to what they finish."""

    contract: Contract
    output_names: Sequence[str] = ("output",)
    #: The most that torch is given at once, if it is less than memory allows.
    largest_tile: Size | None = None
    #: Whether it is exported a second time for onnxruntime, since its layers depend on the size.
    exports_any_size = False

    def deployed(self) -> Network:
        """Make a copy for export, in which each block with a `folded` form is replaced by it."""
        network = copy.deepcopy(self).eval()
        self._fold_children(network)
        return network

    def planes(self, frame: Frame, dials: Dials | None = None) -> list[Frame]:
        """Compute in torch what a bundle built for this frame's size would return."""
        largest = _LARGEST_TILE if not self.contract.is_burst else _LARGEST_BURST_TILE
        size = Size(*map(min, frame.shape[::-1], self.largest_tile or largest))
        tile = self.contract.padded(size)
        return upscale_planes(frame, self.contract, tile, TorchBackend(self), dials)

    def blank_inputs(self, size: Size) -> tuple[torch.Tensor, ...]:
        """Return the inputs that the host stages prepare from flat frames of `size`."""
        shape = self.contract.frames, size.height, size.width
        prepared = host_stages(self.contract).prepare(np.zeros(shape, np.float32))
        return tuple(map(torch.from_numpy, prepared.inputs))

    def outputs(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        """Run the network, and return a list however many outputs it has."""
        result = self(*inputs)
        return list(result) if isinstance(result, tuple) else [result]

    def _folded(self, block: nn.Module) -> nn.Module | None:
        fold = getattr(block, "folded", None)
        return fold() if fold else None

    def _fold_children(self, parent: nn.Module) -> None:
        for name, child in list(parent.named_children()):
            if folded := self._folded(child):
                setattr(parent, name, folded.eval())
            else:
                self._fold_children(child)


@dataclass
class TorchBackend:
    """A back end that runs a network in torch, as the reference for parity."""

    network: Network
    traits = Traits("torch")  # not `any_size`, since each caller chooses the size

    def run(self, inputs: list[Tensor]) -> list[Tensor]:
        with torch.inference_mode():
            return [each.numpy() for each in self.network.outputs(*map(torch.from_numpy, inputs))]

    def close(self) -> None:
        """Do nothing: the network holds only memory."""
