"""Host stages that reduce a burst of any length to a few planes, for a small network to finish.

Each supporting frame gives every reference pixel its nearest sample, at a known sub-pixel offset.
Nothing is interpolated, so the aliasing that holds the fine detail survives. How the samples differ
from the reference is averaged on the output's grid. That takes only sums, so order does not matter.
"""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import ClassVar, NamedTuple

import cv2
import numpy as np

from irsr.runtime.arrays import (
    Burst,
    Frame,
    average_pool,
    cast_like,
    exact_float,
    less_level,
    pack,
    resize,
    unpack,
)
from irsr.runtime.arrays import store_sum as store_sum
from irsr.runtime.contract import ParityLimits
from irsr.runtime.records import Positive as Positive
from irsr.runtime.stages.contrast import high_pass, level, local_contrast
from irsr.runtime.stages.family import HostStages, Measured, Prepared, Strips, whole_outputs
from irsr.runtime.stages.fused_samples.fine_grid import FineGrid
from irsr.runtime.stages.registration import CELL, Registrar, sample, typical

PACKING = 2
#: The graph's log of the spread is divided by this, to share an INT8 range with the detail.
LOG_SPREAD_GAIN = 4.0
_TENT_DEVIATION = 0.47  # output pixels: as a 3x3 Gaussian, the tent that spreads each sample
_WINDOW = (5, 5)
_LEAST_AGREEMENT = 0.3  # a frame that matches less of the reference's detail shows something else


class Guard(NamedTuple):
    """How far a sample may differ from the reference before it is taken for a ghost."""

    #: The squared difference that is let through, as multiples of the texture's and the noise's.
    texture: float
    noise: float
    #: How much more a difference counts if it is all of one sign. Aliasing never is.
    one_sided: float
    #: More of the texture's for each squared pixel of offset, which is where aliasing shows.
    off_grid: float = 0


class _Context(NamedTuple):
    like: Frame
    level: float
    base: Frame
    contrast: Frame
    #: How much the frame varies around each pixel. The uncertainty is a multiple of it.
    activity: Frame


class FusedSamples(HostStages):
    """Registers a burst, and hands the graph its samples as fused planes."""

    name, version = "fused-samples", 2
    guard: ClassVar[Guard] = Guard(0.1, 1.2, 9, off_grid=2)
    refines: ClassVar[bool] = True
    noise_planes: ClassVar[int] = 1

    def parity_limits(self) -> ParityLimits:
        return ParityLimits(fp32=1e-5, fp16=5e-3)

    def prepare(
        self, burst: Burst, measured: Measured | None = None, guard: Guard | None = None
    ) -> Prepared:
        zero = level(burst[0])
        reference = less_level(burst[0], zero)
        grid = FineGrid(reference, self.scale)
        others = (less_level(each, zero) for each in _distinct(burst))
        for samples in _samples(reference, others, guard or self.guard):
            grid.add(*samples)
        shift, misfit = grid.by_pixel()
        fine_shift, confidence = grid.by_output_pixel(self.refines)

        # The base is the fused frame, which has lost the reference's noise. The correction is what
        # the samples say beyond it.
        fused = reference + shift
        spread_shift = resize(shift, self.scale, cv2.INTER_CUBIC)
        correction = fine_shift - cv2.GaussianBlur(spread_shift, (3, 3), _TENT_DEVIATION)
        detail = high_pass(fused)
        magnitude = np.maximum(np.abs(detail), average_pool(np.abs(correction), self.scale))
        contrast = local_contrast(magnitude, CELL, PACKING)
        activity = cv2.GaussianBlur(magnitude, (7, 7), 0)
        # Every plane scales with the scene, so the quiet beside a hot object gives the graph zeros.
        confidence *= resize(activity, self.scale)
        coarse = [pack(plane, PACKING) for plane in (detail, misfit)]
        fine = [pack(plane, PACKING * self.scale) for plane in (correction, confidence)]
        noise = [resize(grid.noise(misfit, CELL), CELL // PACKING)[None, None]] * self.noise_planes
        tensor = np.concatenate([coarse[0], *fine, coarse[1], *noise], axis=1)
        tensor /= contrast
        base = resize(fused, self.scale, cv2.INTER_CUBIC)
        context = _Context(burst, zero, base, contrast, activity)
        return Prepared([np.clip(tensor, -2, 2, out=tensor)], context)

    def finish(self, strips: Strips, prepared: Prepared) -> list[Frame]:
        context, block = prepared.context, PACKING * self.scale
        detail, log_spread = np.split(whole_outputs(strips)[0], [block**2], axis=1)
        fine = unpack(detail * context.contrast, block) + context.base
        image = np.add(fine, context.level, dtype=exact_float(context.like))
        spread = context.activity * np.exp(LOG_SPREAD_GAIN * unpack(log_spread, PACKING))
        return [cast_like(image, context.like), resize(spread, self.scale)]


def _distinct(burst: Frame) -> Iterator[Frame]:
    """The supporting frames. A repeat, as during a shutter freeze, would count its noise twice."""
    seen = {zlib.crc32(burst[0].data)}
    for frame in burst[1:]:
        if (checksum := zlib.crc32(frame.data)) not in seen:
            seen.add(checksum)
            yield frame


def _samples(
    reference: Frame, frames: Iterator[Frame], guard: Guard
) -> Iterator[tuple[Frame, ...]]:
    """For each frame: its samples' weights, offsets, and differences from the reference."""
    registrar, (rows, columns) = Registrar(reference), reference.shape
    unit = np.float32(1 / (np.ptp(reference) or 1))  # keeps squares within float32
    texture = cv2.blur(np.square(high_pass(reference) * unit), _WINDOW)
    most_noise = 3 * typical(texture)
    for frame in frames:
        positions = registrar.locate(frame)
        nearest = np.rint(positions)
        offsets = nearest - positions
        expected = sample(reference, registrar.grid + offsets, cv2.INTER_CUBIC)
        difference = sample(frame, nearest, cv2.INTER_NEAREST) - expected
        difference -= typical(difference)

        # Noise and aliasing explain so much of a difference. More is a ghost in the making.
        relative = np.clip(difference * unit, -4, 4)
        energy = cv2.blur(np.square(relative), _WINDOW)
        by_axis = np.array([[guard.off_grid, guard.off_grid, guard.texture]], np.float32)
        share = cv2.transform(offsets * offsets, by_axis)
        allowed = share * texture + (guard.noise * min(typical(energy), most_noise) + 1e-12)
        excess = (energy + guard.one_sided * np.square(cv2.blur(relative, _WINDOW))) / allowed
        weight = cv2.erode(np.clip(2 - excess / 2, 0, 1), np.ones((3, 3), np.uint8))
        weight[cv2.inRange(nearest, (0, 0), (columns - 1, rows - 1)) == 0] = 0  # type: ignore[call-overload]
        if min(weight.mean(), np.vdot(weight, texture) / (texture.sum() or 1)) >= _LEAST_AGREEMENT:
            yield weight, offsets, difference
