"""Host stages that keep block means exact, for `eirsr` and the first design of `eirsr-t-opt`.

    input  = pack((frame - its 3x3 mean) / local contrast)
    output = bilinear(frame) + unpack(detail * local contrast), each block re-centred on its source

The graph's input is within about -1..1 whatever the scene holds, which is what FP16 and INT8 need.
A hot pixel changes the contrast only around itself.
"""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np

from irsr.runtime.arrays import (
    OPENCV_DEPTHS,
    Frame,
    average_pool,
    cast_like,
    less_level,
    pack,
    resize,
    unpack,
)
from irsr.runtime.stages.bands import bands, enlarged_rows
from irsr.runtime.stages.border import Border
from irsr.runtime.stages.contrast import high_pass, level, local_contrast, training_units
from irsr.runtime.stages.protocol import Example, Measured, Prepared, Strips

_BAND = 32  # packed rows that are finished at once


@dataclass(frozen=True)
class _Context:
    frame: Frame
    level: float
    centred: Frame
    contrast: Frame


@dataclass(frozen=True)
class PackedDetail:
    scale: int
    packing: int = 2
    contrast_cell: int = 8
    #: Version 2 restrains the border's blocks, and version 3 keeps its corners independent.
    version: int = 1

    def prepare(self, frame: Frame, measured: Measured | None = None) -> Prepared:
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
        border = Border(scale, sides_apart=self.version > 2)
        for rows, detail in bands(strips, packing, _BAND):
            contrast = context.contrast[rows.start // packing : rows.stop // packing]
            band = unpack(np.asarray(detail) * contrast, packing * scale)
            band += enlarged_rows(context.centred, rows, scale, margin=1)
            fine = result[rows.start * scale : rows.stop * scale]
            self._store(band, context.frame[rows], context.level, fine)
            if self.version > 1:
                border.gather(band)
        if self.version > 1:
            border.restrain(context.frame, result)
        return [result]

    def example(self, frame: Frame, truth: Frame, rng: np.random.Generator) -> Example:
        prepared = self.prepare(frame)
        context = prepared.context
        base = resize(context.centred, self.scale)
        self._store(base, context.centred, 0.0, base)
        detail = pack(less_level(truth, context.level) - base, self.packing * self.scale)
        contrast, base_error = training_units(detail, context.contrast)
        return Example(prepared.inputs[0], detail / contrast, contrast / base_error)

    def _store(self, fine: Frame, frame: Frame, level: float, result: Frame) -> None:
        """Shift each block of `fine` to average to its pixel of `frame`, into `result`."""
        scale, (rows, columns) = self.scale, frame.shape
        blocks = fine.reshape(rows, scale, columns * scale)
        means = average_pool(fine, scale)
        depth = OPENCV_DEPTHS.get(frame.dtype.type)
        if depth is None:
            wide_shift = np.repeat(frame.astype(np.float64) - means, scale, axis=1)
            result[...] = cast_like(blocks + wide_shift[:, None], frame).reshape(fine.shape)
            return
        shift = cv2.merge([frame - means] * scale).reshape(rows, columns * scale)
        for row in range(scale):
            cv2.add(blocks[:, row], shift, result[row::scale], dtype=depth)


class PackedCorrection(PackedDetail):
    """The same without the re-centring, which would put back the noise that a graph took out."""

    def _store(self, fine: Frame, frame: Frame, level: float, result: Frame) -> None:
        if (depth := OPENCV_DEPTHS.get(frame.dtype.type)) is None:
            result[...] = cast_like(np.add(fine, level, dtype=np.float64), frame)
        else:
            cv2.add(fine, (level, 0, 0, 0), result, dtype=depth)  # type: ignore[call-overload]
