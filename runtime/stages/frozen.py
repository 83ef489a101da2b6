"""Earlier versions of host stages, which stored bundles and weights name. They never change."""

from __future__ import annotations

import numpy as np

from irsr.runtime.arrays import Burst, Frame, less_level, store_sum
from irsr.runtime.stages.contrast import level
from irsr.runtime.stages.family import Measured, Prepared
from irsr.runtime.stages.fused_samples import Context, FusedSamples
from irsr.runtime.stages.fused_samples.fine_grid import FineGrid
from irsr.runtime.stages.fused_samples.fusion import Fusion, normalised
from irsr.runtime.stages.fused_samples.samples import Guard, Sampler, supporting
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


class FusedSamplesV2(FusedSamples):
    """Leaves the stripes in, has no test for faint targets, and limits no pixel's range."""

    version = 2

    def prepare(
        self, burst: Burst, measured: Measured | None = None, guard: Guard | None = None
    ) -> Prepared:
        reference = less_level(burst[0], zero := level(burst[0]))
        grid, sampler = FineGrid(reference, self.scale), Sampler(reference, guard or self.guard)
        for frame in supporting(burst):
            if samples := sampler.samples(less_level(frame, zero)):
                grid.add(samples)
        fusion = Fusion.of(grid, reference, self.scale, refine=self.version > 1)
        planes = fusion.planes if self.version > 1 else fusion.planes[:-1]
        context = Context(burst, zero, fusion.base, fusion.contrast, fusion.activity)
        return Prepared([normalised(planes, fusion.contrast)], context)

    def _image(self, fine: Frame, context: Context) -> Frame:
        store_sum(fine, context.level, image := np.empty_like(fine, context.like.dtype))
        return image


class FusedSamplesV1(FusedSamplesV2):
    """Also does not correct for where the samples fell, or tell the graph the noise."""

    version = 1
    guard = Guard(0.2, 1.0, 6)
