"""Three published networks for mobile NPUs, in their deployed shapes, to compare ours with.

Each takes and returns a picture in 0..1, and keeps its pixel shuffle and skip in the graph.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from irsr.models.network import Network
from irsr.runtime.contract import Contract, StageSpec


def _convolution(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def _pass_through(convolution: nn.Conv2d, noise: float) -> None:
    """Start as a copy of the input, plus `noise` times the usual random weights."""
    assert convolution.bias is not None
    outputs = torch.arange(convolution.out_channels)
    with torch.no_grad():
        convolution.weight *= noise
        convolution.weight[outputs, outputs % convolution.in_channels, 1, 1] += 1
        convolution.bias.zero_()


class _Peer(Network):
    def __init__(self, scale: int, *layers: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(*layers)
        self.shuffle = nn.PixelShuffle(scale)
        convolutions = [layer for layer in layers if isinstance(layer, nn.Conv2d)]
        self.contract = Contract(scale, StageSpec("unit-range"), overlap=len(convolutions))
        self._initialise(convolutions)

    def _initialise(self, convolutions: list[nn.Conv2d]) -> None:
        """With a skip: features that carry the picture, and no detail yet."""
        for convolution in convolutions[:-1]:
            _pass_through(convolution, noise=0.5)
        for parameter in convolutions[-1].parameters():
            nn.init.zeros_(parameter)

    def _clipped(self, picture: Tensor) -> Tensor:
        # Not in training, where a clipped pixel would get no gradient to bring it back.
        return picture if self.training else picture.clamp(0, 1)


class Abpn(_Peer):
    """Anchor-based plain net: Du, Liu, Tang and Wu, 2021."""

    def __init__(self, scale: int) -> None:
        widths = [1, 28, 28, 28, 28, 28, scale**2]
        hidden = [(_convolution(*pair), nn.ReLU()) for pair in zip(widths, widths[1:])]
        super().__init__(scale, *sum(hidden, ()), _convolution(scale**2, scale**2))

    def forward(self, picture: Tensor) -> Tensor:
        anchor = torch.cat([picture] * self.contract.scale**2, dim=1)
        return self._clipped(self.shuffle(self.body(picture) + anchor))


class EcbsrM4C16(_Peer):
    """ECBSR: Zhang, Zeng and Zhang, 2021. It trains here as it deploys, without its branches."""

    def __init__(self, scale: int) -> None:
        hidden = [(_convolution(inputs, 16), nn.PReLU(16)) for inputs in (1, 16, 16, 16, 16)]
        super().__init__(scale, *sum(hidden, ()), _convolution(16, scale**2))

    def forward(self, picture: Tensor) -> Tensor:
        enlarged: Tensor = self.shuffle(self.body(picture) + picture)
        return enlarged


class QuickSrNetSmall(_Peer):
    """QuickSRNet: Berger and others, 2023. It has no skip, and starts as the identity instead."""

    def __init__(self, scale: int) -> None:
        hidden = [(_convolution(inputs, 32), nn.Hardtanh(0, 1)) for inputs in (1, 32, 32)]
        super().__init__(scale, *sum(hidden, ()), _convolution(32, scale**2))

    def _initialise(self, convolutions: list[nn.Conv2d]) -> None:
        for convolution in convolutions:
            _pass_through(convolution, noise=0.1)

    def forward(self, picture: Tensor) -> Tensor:
        enlarged: Tensor = self.shuffle(self._clipped(self.body(picture)))
        return enlarged
