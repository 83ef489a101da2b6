"""Published networks that people bring as ONNX files, written from their papers.

Each is in its deployed shape, and spelled as such networks usually are, so that it puts to the
passes what a user's export would. The weights are seeded noise: only the layers matter here.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

_leaky = partial(functional.leaky_relu, negative_slope=0.05)


def _conv(inputs: int, outputs: int, side: int = 3, groups: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, side, padding=side // 2, groups=groups)


def _upsampler(width: int, colours: int, scale: int, side: int = 3) -> nn.Module:
    return nn.Sequential(_conv(width, colours * scale**2, side), nn.PixelShuffle(scale))


def espcn(scale: int) -> nn.Module:
    """Shi and others, 2016."""
    layers = _conv(1, 64, 5), nn.Tanh(), _conv(64, 32), nn.Tanh()
    return nn.Sequential(*layers, _upsampler(32, 1, scale))


def fsrcnn(scale: int) -> nn.Module:
    """Dong, Loy and Tang, 2016, with d = 56, s = 12 and m = 4."""
    shapes = [(1, 56, 5), (56, 12, 1), *[(12, 12, 3)] * 4, (12, 56, 1)]
    layers = [layer for shape in shapes for layer in (_conv(*shape), nn.PReLU(shape[1]))]
    return nn.Sequential(*layers, nn.ConvTranspose2d(56, 1, 9, scale, 4, scale - 1))


def _prelu_stack(width: int, count: int) -> list[nn.Module]:
    return [layer for _ in range(count) for layer in (_conv(width, width), nn.PReLU(width))]


class Sesr(nn.Module):
    """SESR-M5, collapsed: Bhardwaj and others, 2022."""

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.first, self.body = _conv(1, 16, 5), nn.Sequential(*_prelu_stack(16, 5))
        self.last, self.shuffle = _conv(16, scale**2, 5), nn.PixelShuffle(scale)

    def forward(self, picture: Tensor) -> Tensor:
        features = self.first(picture)
        return torch.clamp(self.shuffle(self.last(self.body(features) + features) + picture), 0, 1)


class Xlsr(nn.Module):
    """Ayazoglu, 2021."""

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.entries = nn.ModuleList(_conv(3, 8) for _ in range(4))
        blocks = [(_conv(32, 32, groups=4), nn.ReLU(), _conv(32, 32, 1)) for _ in range(3)]
        self.body = nn.Sequential(_conv(32, 32, 1), *sum(blocks, ()))
        self.side, self.join = _conv(3, 16), _conv(48, 32, 1)
        self.last = _upsampler(32, 3, scale)

    def forward(self, picture: Tensor) -> Tensor:
        features = self.body(torch.cat([entry(picture).relu() for entry in self.entries], 1))
        joined = self.join(torch.cat([features, self.side(picture).relu()], 1)).relu()
        return torch.clamp(self.last(joined), 0, 1)


class _ContrastAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = nn.Sequential(_conv(width, 4, 1), nn.ReLU(), _conv(4, width, 1), nn.Sigmoid())

    def forward(self, features: Tensor) -> Tensor:
        def mean(values: Tensor) -> Tensor:
            total = values.sum(3, keepdim=True).sum(2, keepdim=True)
            return total / (values.size(2) * values.size(3))

        deviation = mean((features - mean(features)).pow(2)).pow(0.5)
        gate: Tensor = self.gate(deviation + functional.adaptive_avg_pool2d(features, 1))
        return features * gate


class _SpatialAttention(nn.Module):
    """It looks at the map at about a sixth of its size, and so resizes by no whole factor."""

    def __init__(self, width: int, narrow: int, depth: int) -> None:
        super().__init__()
        self.squeeze, self.side = _conv(width, narrow, 1), _conv(narrow, narrow, 1)
        inner = [layer for _ in range(depth) for layer in (nn.ReLU(), _conv(narrow, narrow))]
        self.coarse = nn.Sequential(nn.Conv2d(narrow, narrow, 3, 2), nn.MaxPool2d(7, 3), *inner[1:])
        self.expand = _conv(narrow, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        narrow = self.squeeze(features)
        wide = functional.interpolate(self.coarse(narrow), features.shape[2:], mode="bilinear")
        return features * torch.sigmoid(self.expand(wide + self.side(narrow)))


class _ImdnBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.steps = nn.ModuleList(_conv(inputs, 64) for inputs in (64, 48, 48))
        self.last = _conv(48, 16)
        self.attention, self.join = _ContrastAttention(64), _conv(64, 64, 1)

    def forward(self, features: Tensor) -> Tensor:
        kept, rest = [], features
        for step in self.steps:
            distilled, rest = torch.split(_leaky(step(rest)), [16, 48], 1)
            kept.append(distilled)
        joined: Tensor = self.join(self.attention(torch.cat([*kept, self.last(rest)], 1)))
        return joined + features


class _RfdnBlock(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.distil = nn.ModuleList(_conv(50, 25, 1) for _ in range(3))
        self.refine = nn.ModuleList(_conv(50, 50) for _ in range(3))
        self.last = _conv(50, 25)
        self.join = nn.Sequential(_conv(100, 50, 1), _SpatialAttention(50, 12, depth=3))

    def forward(self, features: Tensor) -> Tensor:
        kept = []
        for distil, refine in zip(self.distil, self.refine):
            kept.append(_leaky(distil(features)))
            features = _leaky(refine(features) + features)
        joined: Tensor = self.join(torch.cat([*kept, _leaky(self.last(features))], 1))
        return joined


class _Distilling(nn.Module):
    """Blocks in a row, whose outputs are all joined: IMDN and RFDN."""

    def __init__(self, block: Callable[[], nn.Module], count: int, width: int, scale: int) -> None:
        super().__init__()
        self.first, self.blocks = _conv(3, width), nn.ModuleList(block() for _ in range(count))
        self.join, self.smooth = _conv(count * width, width, 1), _conv(width, width)
        self.last = _upsampler(width, 3, scale)

    def forward(self, picture: Tensor) -> Tensor:
        maps = [self.first(picture)]
        for block in self.blocks:
            maps.append(block(maps[-1]))
        features = self.smooth(_leaky(self.join(torch.cat(maps[1:], 1)))) + maps[0]
        enlarged: Tensor = self.last(features)
        return enlarged


def imdn(scale: int) -> nn.Module:
    """Hui, Gao, Yang and Wang, 2019."""
    return _Distilling(_ImdnBlock, 6, 64, scale)


def rfdn(scale: int) -> nn.Module:
    """Liu, Tang and Wu, 2020, at the width of its challenge entry."""
    return _Distilling(_RfdnBlock, 4, 50, scale)


class _Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(*layers)

    def forward(self, features: Tensor) -> Tensor:
        added: Tensor = self.body(features)
        return added + features


def rlfn(scale: int) -> nn.Module:
    """Kong and others, 2022."""

    def block() -> nn.Module:
        steps = [layer for _ in range(3) for layer in (_conv(52, 52), nn.LeakyReLU(0.05))]
        return nn.Sequential(_Residual(*steps), _conv(52, 52, 1), _SpatialAttention(52, 16, 1))

    body = _Residual(*(block() for _ in range(6)), _conv(52, 52))
    return nn.Sequential(_conv(3, 52), body, _upsampler(52, 3, scale))


class Span(nn.Module):
    """Wan and others, 2024, with its branches folded."""

    mean: Tensor

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.45, 0.44, 0.40]).reshape(1, 3, 1, 1))
        self.first, self.smooth, self.join = _conv(3, 48), _conv(48, 48), _conv(192, 48, 1)
        self.entries = nn.ModuleList(_conv(48, 48) for _ in range(6))
        self.rests = nn.ModuleList(
            nn.Sequential(nn.SiLU(), _conv(48, 48), nn.SiLU(), _conv(48, 48)) for _ in range(6)
        )
        self.last = _upsampler(48, 3, scale)

    def forward(self, picture: Tensor) -> Tensor:
        maps = [self.first(picture - self.mean)]
        for entry, rest in zip(self.entries, self.rests):
            made = rest(entered := entry(maps[-1]))
            maps.append((made + maps[-1]) * (made.sigmoid() - 0.5))
        taps = maps[0], self.smooth(maps[-1]), maps[1], entered
        enlarged: Tensor = self.last(self.join(torch.cat(taps, 1)))
        return enlarged


class SrVggNetCompact(nn.Module):
    """Real-ESRGAN's small network, with 16 inner layers: Wang and others, 2021."""

    def __init__(self, scale: int) -> None:
        super().__init__()
        layers = _conv(3, 64), nn.PReLU(64), *_prelu_stack(64, 16), _upsampler(64, 3, scale)
        self.body, self.skip = nn.Sequential(*layers), nn.Upsample(scale_factor=scale)

    def forward(self, picture: Tensor) -> Tensor:
        enlarged: Tensor = self.body(picture) + self.skip(picture)
        return enlarged


#: Each network, its scale and its number of colours.
ZOO: dict[str, tuple[Callable[[int], nn.Module], int, int]] = {
    "ESPCN": (espcn, 2, 1),
    **{f"FSRCNN x{scale}": (fsrcnn, scale, 1) for scale in (2, 3, 4)},
    "SESR": (Sesr, 2, 1),
    "XLSR": (Xlsr, 2, 3),
    "IMDN": (imdn, 2, 3),
    "RFDN": (rfdn, 2, 3),
    "RLFN": (rlfn, 2, 3),
    "SPAN": (Span, 2, 3),
    "SRVGGNetCompact": (SrVggNetCompact, 2, 3),
}


def export_network(name: str, folder: Path) -> Path:
    """Write one of `ZOO` as an ONNX file whose height and width are open."""
    create, scale, colours = ZOO[name]
    network, generator = create(scale).eval(), torch.Generator().manual_seed(0)
    for parameter in network.parameters():
        # This spread carries the picture through a deep stack, where torch's default would fade it.
        spread = parameter[0].numel() ** -0.5 if parameter.ndim == 4 else 0.1
        nn.init.normal_(parameter, std=spread, generator=generator)
    path = folder / f"{name}.onnx"
    torch.onnx.export(
        network,
        (torch.zeros(1, colours, 32, 32),),
        str(path),
        opset_version=17,
        dynamo=False,
        input_names=["input"],
        dynamic_axes={"input": {2: "rows", 3: "columns"}},
    )
    return path
