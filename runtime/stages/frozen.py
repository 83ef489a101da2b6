"""Earlier versions of host stages, which stored bundles and weights name. They never change."""

from __future__ import annotations

from irsr.runtime.arrays import Frame, store_sum
from irsr.runtime.stages.fused_samples import FusedSamples, Guard
from irsr.runtime.stages.packed_detail import PackedDetail


class PackedDetailV1(PackedDetail):
    """Does not restrain the blocks along the border."""

    version = 1
    restrains_border = False


class PackedCorrection(PackedDetailV1):
    """Does not centre the blocks, which would put back the noise that the graph took out."""

    name = "packed-correction"
    keeps_block_means = False

    def store(self, fine: Frame, frame: Frame, level: float, result: Frame) -> None:
        store_sum(fine, level, result)


class FusedSamplesV1(FusedSamples):
    """Does not correct for where the samples fell, or tell the graph the noise."""

    version = 1
    guard = Guard(0.2, 1.0, 6)
    refines, noise_planes = False, 0
