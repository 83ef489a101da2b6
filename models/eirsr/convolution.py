"""EIRSR's convolutional blocks at full size: the CCB, and the USCAB that ends it."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

_ROUNDS = _LEVELS = 3
#: The USCAB halves a map three times.
SIZE_MULTIPLE = 2**_LEVELS


def pointwise_depthwise(inputs: int, outputs: int) -> nn.Module:
    pointwise = nn.Conv2d(inputs, outputs, 1, bias=False)
    depthwise = nn.Conv2d(outputs, outputs, 3, padding=1, groups=outputs)
    return nn.Sequential(pointwise, nn.GELU(), depthwise, nn.GELU())


def _mix(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 1), nn.BatchNorm2d(outputs), nn.GELU())


class _Halving(nn.Module):
    """A 3x3 convolution to a quarter of the channels, then a pixel unshuffle."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(width, width // 4, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return functional.pixel_unshuffle(self.narrow(features), 2)

    def folded(self) -> nn.Conv2d:
        """The unshuffle would go to the CPU. One 4x4 kernel of stride 2 does the work of both."""
        assert self.narrow.bias is not None
        phases = [(x, 1 - x, y, 1 - y) for y in (0, 1) for x in (0, 1)]
        kernels = torch.stack([functional.pad(self.narrow.weight, each) for each in phases], dim=1)
        width = self.narrow.in_channels
        strided = nn.Conv2d(width, width, 4, stride=2, padding=1)
        strided.weight = nn.Parameter(kernels.flatten(0, 1))
        strided.bias = nn.Parameter(self.narrow.bias.repeat_interleave(4))
        return strided


class Uscab(nn.Module):
    """A U of shared convolutions, then a spatial gate and a channel gate."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.down = _Halving(width)
        self.up = nn.Conv2d(width, 4 * width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        context = features
        for _ in range(_LEVELS):
            context = functional.gelu(self.down(context))
        variance = (context - context.mean((2, 3), keepdim=True)).square().mean((2, 3), True)
        deviation = (variance + 1e-12).sqrt()  # the root of 0 has no gradient
        for _ in range(_LEVELS):
            context = functional.gelu(functional.pixel_shuffle(self.up(context), 2))
        gated = features * functional.normalize(context + features, dim=1, eps=1e-6)
        return gated * (gated.mean((2, 3), keepdim=True) + deviation)


class Ccb(nn.Module):
    """Three rounds of distillation through the same two branches, fused and gated."""

    def __init__(self, width: int, uscab: bool) -> None:
        super().__init__()
        self.keep, self.refine = _mix(width, width // 2), pointwise_depthwise(width, width // 2)
        self.squeeze, self.fuse = _mix(width, width // 2), _mix(2 * width, width)
        self.gate = Uscab(width) if uscab else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        running, kept = features, []
        for _ in range(_ROUNDS):
            kept.append(self.keep(running))
            running = torch.cat([kept[-1], self.refine(running)], dim=1)
        return features + self.gate(self.fuse(torch.cat([*kept, self.squeeze(running)], dim=1)))
