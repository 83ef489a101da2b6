"""PIUnet's blocks as they train. A tensor is (bursts x frames) x channels x rows x columns."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

_BOTTLENECK = 8
_NORM_GROUPS = 6


class FromTrunk(nn.Conv2d):
    """A convolution that reads the trunk's channels, and so grows when they are padded."""


class ToTrunk(nn.Conv2d):
    """A convolution that writes the trunk's channels."""


class BurstGroupNorm(nn.GroupNorm):
    """GroupNorm whose statistics span all of a burst's frames, as they would on a 3-D tensor."""

    def __init__(self, width: int, frames: int) -> None:
        super().__init__(max(g for g in range(1, _NORM_GROUPS + 1) if width % g == 0), width)
        self.frames = frames

    def forward(self, features: Tensor) -> Tensor:
        volumes = features.unflatten(0, (-1, self.frames)).transpose(1, 2)
        return super().forward(volumes).transpose(1, 2).flatten(0, 1)


class Unit(nn.Module):
    """A convolution within each frame, then attention across the frames at each pixel."""

    def __init__(
        self, width: int, frames: int, norm: str, *, activate: bool, inputs: int = 0
    ) -> None:
        """Make a unit. Only the first has `inputs`, since it reads the frames and not the trunk."""
        super().__init__()
        self.reads_frames = bool(inputs)
        self.frames, self.activate = frames, activate
        self.convolution = nn.Conv2d(inputs or width, width, 3, padding=1)
        self.attention = nn.MultiheadAttention(width, num_heads=1, batch_first=True)
        self.first_norm, self.second_norm = (
            BurstGroupNorm(width, frames) if norm == "group" else nn.BatchNorm2d(width)
            for _ in range(2)
        )

    def forward(self, features: Tensor) -> Tensor:
        features = functional.leaky_relu(self.first_norm(self.convolution(features)))
        pixels = features.unflatten(0, (-1, self.frames)).permute(0, 3, 4, 1, 2)
        sequences = pixels.flatten(0, 2)
        attended, _ = self.attention(sequences, sequences, sequences)
        mixed = (sequences + attended).reshape(pixels.shape).permute(0, 3, 4, 1, 2).flatten(0, 1)
        features = self.second_norm(mixed)
        return functional.leaky_relu(features) if self.activate else features


class FrameMean(nn.Module):
    """Each burst's mean frame."""

    def __init__(self, width: int, frames: int) -> None:
        super().__init__()
        self.width, self.frames = width, frames

    def forward(self, features: Tensor) -> Tensor:
        return features.unflatten(0, (-1, self.frames)).mean(1)


class Tefa(nn.Module):
    """Temporally equivariant feature attention: two units, a channel gate and a skip."""

    def __init__(self, width: int, frames: int, norm: str) -> None:
        super().__init__()
        narrow = max(1, width // _BOTTLENECK)
        self.first = Unit(width, frames, norm, activate=True)
        self.second = Unit(width, frames, norm, activate=False)
        self.mean = FrameMean(width, frames)
        self.squeeze, self.excite = FromTrunk(width, narrow, 1), ToTrunk(narrow, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        inner = self.second(self.first(features))
        summary = self.mean(inner.mean((2, 3), keepdim=True))
        gate = torch.sigmoid(self.excite(functional.leaky_relu(self.squeeze(summary))))
        # One burst's gate broadcasts over its frames, which saves the NPU a layer.
        gates = gate if len(gate) == 1 else gate.repeat_interleave(self.mean.frames, dim=0)
        return features + inner * gates


class Tern(nn.Module):
    """Temporally equivariant registration: each frame is filtered by a 5x5 kernel of its own.

    It returns the mean of the filtered frames, or each of them if `pool` is off.
    """

    SIDE = 5

    def __init__(self, width: int, frames: int, norm: str, *, pool: bool) -> None:
        super().__init__()
        self.unit = Unit(width, frames, norm, activate=True)
        self.kernels = nn.Conv2d(width, self.SIDE**2, 1)
        self.mean = FrameMean(width, frames) if pool else None
        assert self.kernels.bias is not None
        with torch.no_grad():  # start close to leaving each frame where it is
            self.kernels.weight *= 0.1
            self.kernels.bias.zero_()[self.SIDE**2 // 2] = 1

    def forward(self, features: Tensor) -> Tensor:
        kernels = self.kernels(self.unit(features).mean((2, 3), keepdim=True))
        kernels = kernels.reshape(-1, 1, self.SIDE, self.SIDE)
        filtered = functional.conv2d(
            features.transpose(0, 1), kernels, padding=self.SIDE // 2, groups=len(kernels)
        ).transpose(0, 1)
        return self.mean(filtered) if self.mean else filtered


class ConfidentMean(nn.Module):
    """A mean over frames, weighted at each pixel by attention times confidence squared."""

    def __init__(self, width: int, frames: int) -> None:
        super().__init__()
        self.attention, self.confidence = FromTrunk(width, 1, 1), FromTrunk(width, 1, 1)
        self.mean = FrameMean(width, frames)

    def forward(self, features: Tensor) -> Tensor:
        # The ratio normalises the attention over the frames. The floor keeps it finite in FP16.
        attention = torch.sigmoid(self.attention(features))
        confidence = torch.sigmoid(self.confidence(features))
        weights = (attention * confidence * confidence).expand_as(features) + 1e-3
        return self.mean(features * weights) / self.mean(weights)
