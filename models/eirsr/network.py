"""The whole of EIRSR, in either arrangement, with a switch for each of the paper's ablations."""

from __future__ import annotations

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from irsr.models.eirsr.attention import Rctb
from irsr.models.eirsr.convolution import SIZE_MULTIPLE, Ccb, pointwise_depthwise
from irsr.models.network import Network
from irsr.runtime.contract import Contract, Size, StageSpec
from irsr.runtime.errors import IrsrError

_WIDTH = 16
#: The paper's training patch.
TILE = Size(48, 48)


class Shape(NamedTuple):
    """The counts that set one EIRSR variant apart from another."""

    ccbs: int
    rctbs: int
    heads: int


FULL, TINY = Shape(ccbs=8, rctbs=4, heads=4), Shape(ccbs=2, rctbs=1, heads=2)


class _Local(nn.Module):
    """A chain of CCBs, all of whose outputs are fused."""

    def __init__(self, count: int, uscab: bool) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Ccb(_WIDTH, uscab) for _ in range(count))
        self.fuse = _ending(nn.Conv2d(count * _WIDTH, _WIDTH, 3, padding=1))

    def forward(self, features: Tensor) -> Tensor:
        outputs = []
        for block in self.blocks:
            features = block(features)
            outputs.append(features)
        return self.fuse(torch.cat(outputs, dim=1))


def _ending(convolution: nn.Conv2d) -> nn.Module:
    return nn.Sequential(convolution, nn.GELU(), pointwise_depthwise(_WIDTH, _WIDTH))


class Eirsr(Network):
    """The EIRSR paper's network."""

    def __init__(
        self,
        shape: Shape,
        scale: int,
        *,
        parallel: bool = False,
        strips: int = 4,
        ccb: bool = True,
        uscab: bool = True,
        rctb: bool = True,
        rows: bool = True,
        columns: bool = True,
    ) -> None:
        super().__init__()
        if strips < 0:
            raise IrsrError("strips cannot be negative: 0 gives one for each row and column")
        multiple = math.lcm(SIZE_MULTIPLE, strips or 1)
        stages = StageSpec("packed-detail", 3, {"packing": 1, "contrast_cell": SIZE_MULTIPLE})
        self.contract = Contract(scale, stages, Size(multiple, multiple), SIZE_MULTIPLE)
        # A strip's cost is quadratic in its area, and its statistics are those it was trained on.
        self.largest_tile = TILE

        self.parallel = parallel
        self.head = pointwise_depthwise(1, _WIDTH)
        self.paths = nn.ModuleList([_Local(shape.ccbs, uscab)] if ccb else [])
        if rctb and (rows or columns):
            blocks = (Rctb(_WIDTH, shape.heads, strips, rows, columns) for _ in range(shape.rctbs))
            self.paths.append(nn.Sequential(*blocks, _ending(nn.Conv2d(_WIDTH, _WIDTH, 1))))
        self.tail = nn.Conv2d(_WIDTH, scale**2, 3, padding=1)  # the host does the pixel shuffle

    def forward(self, frame: Tensor) -> Tensor:
        features = shallow = self.head(frame)
        for path in self.paths:
            features = features + path(shallow if self.parallel else features)
        return self.tail(features)
