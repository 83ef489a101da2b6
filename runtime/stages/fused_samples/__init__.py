"""Host stages that reduce a burst of any length to a few planes, for a small network to finish.

Each supporting frame gives every reference pixel its nearest sample, at a known sub-pixel offset.
Nothing is interpolated, so the aliasing that holds the fine detail survives. How the samples differ
from the reference is averaged on the output's grid. That takes only sums, so order does not matter.
Each output pixel is held within the range of the samples of the 5x5 reference pixels around it.
"""

from __future__ import annotations

from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from irsr.runtime.arrays import (
    Burst,
    Frame,
    less_level,
    opencv_values,
    pack,
    resize,
    unpack,
)
from irsr.runtime.contract import ParityLimits
from irsr.runtime.stages.changes import deviation, local_texture, smoothed_change, unchanged
from irsr.runtime.stages.contrast import level
from irsr.runtime.stages.family import HostStages, Measured, Prepared, Strips, whole_outputs
from irsr.runtime.stages.fused_samples.fine_grid import FineGrid
from irsr.runtime.stages.fused_samples.fusion import PACKING, Fusion, normalised
from irsr.runtime.stages.fused_samples.samples import Guard, Sampler, supporting
from irsr.runtime.stages.local_range import LocalRange
from irsr.runtime.stages.registration import sample
from irsr.runtime.stages.restoration.noise import noise_level
from irsr.runtime.stages.restoration.stripes import without_stripes

#: The graph's log of the spread is divided by this, to share an INT8 range with the detail.
LOG_SPREAD_GAIN = 4.0
_CERTAIN = 4.5  # deviations, from which a change is taken to be real
_NOISE_REACH = 2  # deviations of the noise, which the contrast is never below


class Context(NamedTuple):
    """What `finish` needs to know of a burst."""

    like: Frame
    level: float
    base: Frame
    contrast: Frame
    #: How much the frame varies around each pixel. The uncertainty is a multiple of it.
    activity: Frame
    #: The range that the frames show around each pixel.
    limits: LocalRange | None = None


class FusedSamples(HostStages):
    """Registers a burst, and hands the graph its samples as fused planes."""

    name, version = "fused-samples", 3
    guard: ClassVar[Guard] = Guard(0.1, 1.2, 9, off_grid=2)

    def parity_limits(self) -> ParityLimits:
        return ParityLimits(fp32=1e-5, fp16=5e-3)

    def prepare(
        self, burst: Burst, measured: Measured | None = None, guard: Guard | None = None
    ) -> Prepared:
        zero = level(burst[0])
        reference = without_stripes(less_level(burst[0], zero))
        grid, sampler = FineGrid(reference, self.scale), Sampler(reference, guard or self.guard)
        low, high = (opencv_values(burst[0]).copy() for _ in range(2))
        for frame in supporting(burst):
            if samples := sampler.samples(without_stripes(less_level(frame, zero))):
                grid.add(samples)
                shown = sample(opencv_values(frame), samples.nearest, cv2.INTER_NEAREST)
                shown = np.where(samples.weight > 0.5, shown, low)
                low, high = np.minimum(low, shown), np.maximum(high, shown)

        # A faint target that moves passes each frame's guard, and shows only against all of them.
        shift, _ = grid.by_pixel()
        change = smoothed_change(shift)
        grid.weigh(unchanged(change, deviation(change), local_texture(reference + shift), _CERTAIN))

        fusion = Fusion.of(grid, reference, self.scale, refine=True)
        noise = np.float32(_NOISE_REACH * noise_level(fusion.frame))
        contrast = np.maximum(fusion.contrast, noise)
        planes = [*fusion.planes, pack(change, PACKING), np.full_like(contrast, noise)[None, None]]
        limits = LocalRange(LocalRange.of(low).low, LocalRange.of(high).high)
        context = Context(burst, zero, fusion.base, contrast, fusion.activity, limits)
        return Prepared([normalised(planes, contrast)], context)

    def finish(self, strips: Strips, prepared: Prepared) -> list[Frame]:
        context, block = prepared.context, PACKING * self.scale
        detail, log_spread = np.split(whole_outputs(strips)[0], [block**2], axis=1)
        fine = unpack(detail * context.contrast, block) + context.base
        spread = context.activity * np.exp(LOG_SPREAD_GAIN * unpack(log_spread, PACKING))
        return [self._image(fine, context), resize(spread, self.scale)]

    def _image(self, fine: Frame, context: Context) -> Frame:
        assert context.limits
        context.limits.store(fine, context.level, image := np.empty_like(fine, context.like.dtype))
        return image
