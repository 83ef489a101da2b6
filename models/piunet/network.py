"""The network. A variant is a few values."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from irsr.models.network import Network
from irsr.models.piunet import deployed
from irsr.models.piunet.blocks import ConfidentMean, FromTrunk, Tefa, Tern, Unit
from irsr.runtime.contract import Contract, Size, StageSpec
from irsr.runtime.errors import IrsrError
from irsr.runtime.stages.registration import CELL


@dataclass(frozen=True)
class Variant:
    """The choices that set one PIUnet variant apart from another."""

    #: Every frame is given the first beside it, and the result builds on that one.
    reference: bool = False
    norm: str = "batch"
    #: The residual's learned gain lies between these fractions of the reference's deviation.
    gain: tuple[float, float] | None = None
    confident_pooling: bool = False


ORIGINAL = Variant()
RESIDUAL = Variant(reference=True, gain=(0.2, 0.8))
RESIDUAL_V2 = Variant(reference=True, norm="group", gain=(0.05, 0.5))
FUSION = Variant(reference=True)
FUSION_V2 = Variant(reference=True, confident_pooling=True)


class Piunet(Network):
    """Valsesia and Magli's permutation-invariant network, and its variants."""

    output_names = ("residual", "log_scale")

    def __init__(
        self,
        variant: Variant,
        scale: int,
        *,
        width: int = 42,
        blocks: int = 16,
        frames: int = 9,
        levels: list[float] | None = None,
    ) -> None:
        super().__init__()
        if not (2 <= frames <= 32 and 1 <= width <= 256 and 1 <= blocks <= 64):
            raise IrsrError("PIUnet takes 2 to 32 frames, a width up to 256 and up to 64 blocks")
        stages = StageSpec("frame-stack", 1, {"reference": variant.reference, "levels": levels})
        self.contract = Contract(
            scale, stages, Size(CELL, CELL), 16, frames, reference=variant.reference, levels=levels
        )
        self.gain_range, shape = variant.gain, (width, frames, variant.norm)
        self.embedding = Unit(*shape, activate=False, inputs=1 + variant.reference)
        self.blocks = nn.Sequential(*(Tefa(*shape) for _ in range(blocks)))
        self.middle = Unit(*shape, activate=True)
        self.tern = Tern(*shape, pool=not variant.confident_pooling)
        self.pooling = ConfidentMean(width, frames) if variant.confident_pooling else nn.Identity()
        self.image = FromTrunk(width, scale**2, 3, padding=1)
        self.uncertainty = nn.Sequential(
            FromTrunk(width, width, 3, padding=1),
            nn.BatchNorm2d(width),
            nn.LeakyReLU(),
            nn.Conv2d(width, 1, 1),
        )
        if variant.gain:
            self.gain = nn.Sequential(FromTrunk(width, 16, 1), nn.ReLU(), nn.Conv2d(16, 1, 1))
        for parameter in self.image.parameters():  # start from the base
            nn.init.zeros_(parameter)

    def _folded(self, block: nn.Module) -> nn.Module | None:
        return deployed.folded(block)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Return the residual before its shuffle, and the log of each pixel's Laplace scale."""
        embedded = self.embedding(frames)
        fused = self.pooling(self.tern(embedded + self.middle(self.blocks(embedded))))
        residual = self.image(fused)
        if self.gain_range:
            low, high = self.gain_range
            opening = torch.sigmoid(self.gain(fused.mean((2, 3), keepdim=True)))
            residual = residual * (low + (high - low) * opening)
        if self.contract.scale > 1:
            fused = functional.interpolate(fused, scale_factor=self.contract.scale, mode="bilinear")
        return residual, self.uncertainty(fused)
