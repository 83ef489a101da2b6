"""PIUnet's blocks in forms that stay on the NPU, for one burst. Each equals its training form."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from irsr.models.piunet import blocks

#: Pixels that share one attention call. More waste arithmetic on masked pairs. Fewer need more
#: calls, and each costs 7 kB of the compiled model and 0.3 MB of the compiler's memory.
_GROUP = 16
#: Each block's second unit takes twice the pixels, unless its calls would be longer than this.
_LONGEST_CALL = 288
_LEAST_FACTOR = 1 / 16  # that features may be scaled by, and stay well within FP16's range
_MASKED = -1e4


def _convolution(kernel: Tensor, bias: Tensor | None = None) -> nn.Conv2d:
    kernel = kernel if kernel.ndim == 4 else kernel[..., None, None]
    outputs, inputs, side, _ = kernel.shape
    layer = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=bias is not None)
    layer.weight = nn.Parameter(kernel.detach().float())
    if bias is not None:
        layer.bias = nn.Parameter(bias.detach().float())
    return layer


def _padded(tensor: Tensor, *axes: int) -> Tensor:
    """Zeros up to a whole FP16 channel group, which the NPU would store anyway."""
    for axis in axes:
        shape = list(tensor.shape)
        shape[axis] = -shape[axis] % 8
        tensor = torch.cat([tensor, tensor.new_zeros(shape)], axis)
    return tensor


def _padded_width(width: int) -> int:
    return len(_padded(torch.zeros(width), 0))


def folded(block: nn.Module) -> nn.Module | None:
    """Return a block's deployed form, if it has one of its own."""
    if isinstance(block, blocks.FrameMean):
        return FrameMean(_padded_width(block.width), block.frames)
    if isinstance(block, blocks.FromTrunk):
        return _convolution(_padded(block.weight, 1), block.bias)
    if isinstance(block, blocks.ToTrunk) and block.bias is not None:
        return _convolution(_padded(block.weight, 0), _padded(block.bias, 0))
    if isinstance(block, blocks.Unit):
        return Unit(block)
    return Tern(block) if isinstance(block, blocks.Tern) else None


def _split_norm(norm: nn.BatchNorm2d | nn.GroupNorm) -> tuple[Tensor, Tensor]:
    """The factor and shift that can fold into the convolution before: none, for a GroupNorm."""
    if not isinstance(norm, nn.BatchNorm2d):
        return torch.ones_like(norm.weight), torch.zeros_like(norm.bias)
    assert norm.running_mean is not None and norm.running_var is not None
    factor = norm.weight / (norm.running_var + norm.eps).sqrt()
    return factor, norm.bias - factor * norm.running_mean


class Unit(nn.Module):
    """A unit with its norms and projections folded into convolutions.

    With x the features after the first norm, and s and t the second norm's factor and shift:

        scores = (Wq x_i + bq) . (Wk x_j + bk) = (Wk' Wq x_i + Wk' bq) . x_j + a constant in j
        output = s (x + Wo (Wv sum(p x_j) + bv) + bo) + t

    So the features are their own keys and values, and are transposed once each way. A positive s
    passes through the activation into the first convolution, which makes the skip a plain sum.
    """

    def __init__(self, unit: blocks.Unit) -> None:
        super().__init__()
        convolution, attention = unit.convolution, unit.attention
        assert convolution.bias is not None
        self.frames, self.activate = unit.frames, unit.activate
        self.sharpness = attention.embed_dim**-0.5

        is_second = not (unit.activate or unit.reads_frames)
        self.group = _GROUP * (2 if is_second and 2 * _GROUP * unit.frames <= _LONGEST_CALL else 1)
        last_factor, last_shift = _split_norm(unit.second_norm)
        moves = bool((last_factor >= _LEAST_FACTOR).all())
        moved = last_factor if moves else torch.ones_like(last_factor)

        factor, shift = (moved * each for each in _split_norm(unit.first_norm))
        kernel = factor[:, None, None, None] * convolution.weight
        kernel = _padded(kernel, 0) if unit.reads_frames else _padded(kernel, 0, 1)
        self.convolution = _convolution(kernel, _padded(factor * convolution.bias + shift, 0))

        wq, wk, wv = attention.in_proj_weight.chunk(3)
        bq, _, bv = attention.in_proj_bias.chunk(3)
        wo, bo = attention.out_proj.weight, attention.out_proj.bias
        wq, wk, wv = wq / moved, wk / moved, wv / moved
        self.query = _convolution(_padded(wk.T @ wq, 0, 1), _padded(wk.T @ bq, 0))
        # On one row this stride changes nothing, but without it the compiler adds two transposes.
        self.query.stride = (2, 1)
        self.value = _convolution(
            _padded(last_factor[:, None] * (wo @ wv), 0, 1),
            _padded(last_factor * (wo @ bv + bo) + last_shift, 0),
        )
        self.skip = nn.Identity() if moves else _convolution(_padded(last_factor.diag(), 0, 1))
        self.first_norm, self.second_norm = (
            GroupNorm(norm, unit.frames) if isinstance(norm, nn.GroupNorm) else nn.Identity()
            for norm in (unit.first_norm, unit.second_norm)
        )
        pixel = torch.arange(unit.frames * self.group) % self.group
        self.register_buffer("mask", torch.where(pixel[:, None] == pixel, 0, _MASKED)[None, None])

    def forward(self, features: Tensor) -> Tensor:
        return self.in_groups(features).reshape(self.frames, -1, *map(int, features.shape[2:]))

    def in_groups(self, features: Tensor) -> Tensor:
        """Return the result with a row for each group of pixels."""
        features = functional.leaky_relu(self.first_norm(self.convolution(features)))
        frames, width = map(int, features.shape[:2])
        groups = features.reshape(frames, width, -1, self.group)
        tokens = groups.permute(2, 1, 0, 3).reshape(-1, width, 1, frames * self.group)
        queries = self.query(tokens).permute(0, 2, 3, 1)
        scores = queries @ tokens.permute(0, 2, 1, 3) * self.sharpness + self.mask
        attended = (scores.softmax(-1) @ tokens.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)
        attended = attended.reshape(-1, width, frames, self.group).permute(2, 1, 0, 3)
        features = self.second_norm(self.value(attended) + self.skip(groups))
        return functional.leaky_relu(features) if self.activate else features


class FrameMean(nn.Module):
    """The mean over frames, as a convolution: one over the batch axis would go to the CPU."""

    def __init__(self, width: int, frames: int, mix: Tensor | None = None) -> None:
        """Make the layer. `mix` is a matrix to apply to the mean."""
        super().__init__()
        mix = torch.eye(width) if mix is None else mix
        self.convolution = _convolution(mix.repeat(1, frames) / frames)

    def forward(self, features: Tensor) -> Tensor:
        return self.convolution(features.reshape(1, -1, *map(int, features.shape[2:])))


class GroupNorm(nn.Module):
    """GroupNorm from means and convolutions: the compiler's own is wrong on some boards."""

    def __init__(self, norm: nn.GroupNorm, frames: int) -> None:
        super().__init__()
        width = _padded_width(norm.num_channels)
        spare, size = width - norm.num_channels, norm.num_channels // norm.num_groups
        groups = [torch.full((size, size), 1 / size)] * norm.num_groups
        mix = functional.pad(torch.block_diag(*groups), (0, spare) * 2)
        self.mean = FrameMean(width, frames, mix)
        self.eps = norm.eps
        for name, values in (("factor", norm.weight), ("shift", norm.bias)):
            self.register_buffer(name, _padded(values.detach(), 0).reshape(1, -1, 1, 1))

    def forward(self, features: Tensor) -> Tensor:
        centred = features - self.mean(features.mean((2, 3), keepdim=True))
        variance = self.mean((centred * centred).mean((2, 3), keepdim=True))
        return centred / (variance + self.eps).sqrt() * self.factor + self.shift


class Tern(nn.Module):
    """The filter as 25 shifted products. A kernel made at run time would be quicker, but only a
    board could show that it works. The frames are pooled before each shift, so little is moved.
    """

    def __init__(self, tern: blocks.Tern) -> None:
        super().__init__()
        kernels, self.side = tern.kernels, tern.SIDE
        assert kernels.bias is not None
        width, weights = _padded_width(kernels.in_channels), _padded(kernels.weight, 1)
        self.unit = Unit(tern.unit)
        # Each tap's weight, on every channel.
        self.taps = nn.ModuleList(
            _convolution(weight.expand(width, -1, -1, -1).clone(), bias.expand(width).clone())
            for weight, bias in zip(weights, kernels.bias)
        )
        self.mean = folded(tern.mean) if tern.mean else None

    def forward(self, features: Tensor) -> Tensor:
        summary = self.unit.in_groups(features).mean((2, 3), keepdim=True)
        if self.mean:
            features = features.reshape(1, -1, *map(int, features.shape[2:]))
        terms = [features * tap(summary).reshape(len(features), -1, 1, 1) for tap in self.taps]
        terms = [self.mean(term) if self.mean else term for term in terms]
        rows = [terms[start : start + self.side] for start in range(0, len(terms), self.side)]
        return _shifted_sum([_shifted_sum(row, (1, 3)) for row in rows], (3, 1))


def _shifted_sum(terms: list[Tensor], shape: tuple[int, int]) -> Tensor:
    """Add up terms, each read as many pixels away as it lies from the list's middle.

    By Horner's rule every shift is of one pixel, by a kernel of `shape`. That costs the NPU less
    than to pad the features and crop each term.
    """
    middle, width = len(terms) // 2, int(terms[0].shape[1])
    total, padding = terms[middle], (shape[0] // 2, shape[1] // 2)
    for taps, outer_first in (([1.0, 0, 0], terms[:middle]), ([0, 0, 1.0], terms[:middle:-1])):
        kernel = torch.tensor([taps] * width).reshape(width, 1, *shape)
        side = outer_first[0]
        for term in (*outer_first[1:], total):
            side = term + functional.conv2d(side, kernel, padding=padding, groups=width)
        total = side
    return total
