"""Host stages that keep block means exact, for `eirsr` and the first design of `eirsr-t-opt`.

    input  = pack((frame - its 3x3 mean) / local contrast)
    output = bilinear(frame) + unpack(detail * local contrast), each block re-centred on its source

The graph's input is within about -1..1 whatever the scene holds, which is what FP16 and INT8 need.
A hot pixel changes the contrast only around itself.
"""

from __future__ import annotations

from typing import ClassVar, NamedTuple

import numpy as np

from irsr.runtime.arrays import (
    Burst,
    Frame,
    average_pool,
    less_level,
    opencv_values,
    pack,
    store_sum,
    unpack,
)
from irsr.runtime.records import Positive
from irsr.runtime.stages.bands import bands, enlarged_rows
from irsr.runtime.stages.contrast import high_pass, level, local_contrast
from irsr.runtime.stages.family import HostStages, Measured, Prepared, Strips
from irsr.runtime.stages.local_range import along_rows
from irsr.runtime.stages.packed_detail.border import Border

_BAND = 32  # packed rows that are finished at once


class _Context(NamedTuple):
    frame: Frame
    level: float
    centred: Frame
    contrast: Frame


class PackedDetail(HostStages):
    """Hands the graph a frame's packed detail, and centres each block on its source pixel."""

    name, version = "packed-detail", 3
    keeps_block_means = True
    restrains_border: ClassVar[bool] = True
    packing: Positive = 2
    contrast_cell: Positive = 8

    def prepare(self, burst: Burst, measured: Measured | None = None) -> Prepared:
        (frame,) = burst
        zero = level(frame)
        centred = less_level(frame, zero)
        detail = high_pass(centred)
        contrast = local_contrast(detail, self.contrast_cell, self.packing)
        packed = pack(detail, self.packing)
        packed /= contrast
        return Prepared([packed], _Context(frame, zero, centred, contrast))

    def finish(self, strips: Strips, prepared: Prepared) -> list[Frame]:
        context, scale, packing = prepared.context, self.scale, self.packing
        result = np.empty(np.multiply(context.frame.shape, scale), context.frame.dtype)
        border = Border(scale)
        for rows, detail in bands(strips, packing, _BAND):
            contrast = context.contrast[rows.start // packing : rows.stop // packing]
            band = unpack(np.asarray(detail) * contrast, packing * scale)
            band += enlarged_rows(context.centred, rows, scale, margin=1)
            fine = result[rows.start * scale : rows.stop * scale]
            self.store(band, context.frame[rows], context.level, fine)
            border.gather(band)
        if self.restrains_border:
            border.restrain(context.frame, result)
        return [result]

    def store(self, fine: Frame, frame: Frame, level: float, result: Frame) -> None:
        """Shift each block of `fine` to average to its pixel of `frame`, into `result`."""
        shift = along_rows(opencv_values(frame) - average_pool(fine, self.scale), self.scale)[:, 0]
        for row in range(self.scale):
            store_sum(fine[row :: self.scale], shift, result[row :: self.scale])
