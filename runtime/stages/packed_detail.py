"""Host stages that keep raw counts away from the graph, and block means exact.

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
    Frame,
    Tensor,
    average_pool,
    cast_like,
    less_level,
    pack,
    resize,
    unpack,
)
from irsr.runtime.stages.contrast import high_pass, level, local_contrast
from irsr.runtime.stages.protocol import Example, Prepared

_BAND = 32  # packed rows finished at a time, so that they stay in the cache
# The types that float32 holds exactly, and that OpenCV rounds and saturates in one pass.
_OPENCV_DEPTHS = {
    "uint8": cv2.CV_8U,
    "uint16": cv2.CV_16U,
    "int16": cv2.CV_16S,
    "float32": cv2.CV_32F,
}


@dataclass(frozen=True)
class _Context:
    frame: Frame
    centred: Frame
    contrast: Frame


@dataclass(frozen=True)
class PackedDetail:
    scale: int
    packing: int = 2
    contrast_cell: int = 8

    def prepare(self, frame: Frame) -> Prepared:
        centred = less_level(frame, level(frame))
        detail = high_pass(centred)
        contrast = local_contrast(detail, self.contrast_cell, self.packing)
        packed = pack(detail, self.packing)
        packed /= contrast
        return Prepared([packed], _Context(frame, centred, contrast))

    def finish(self, outputs: list[Tensor], prepared: Prepared) -> list[Frame]:
        context = prepared.context
        scale, packing = self.scale, self.packing
        base = resize(context.centred, scale)
        result = np.empty(base.shape, context.frame.dtype)
        for top in range(0, len(context.contrast), _BAND):
            packed, source, fine = (
                slice(top * step, (top + _BAND) * step) for step in (1, packing, packing * scale)
            )
            band = unpack(outputs[0][:, :, packed] * context.contrast[packed], packing * scale)
            band += base[fine]
            self._recentre(band, context.frame[source], result[fine])
        return [result]

    def example(self, frame: Frame, truth: Frame, rng: np.random.Generator) -> Example:
        prepared = self.prepare(frame)
        context = prepared.context
        base = resize(context.centred, self.scale)
        self._recentre(base, context.centred, base)
        detail = pack(less_level(truth, level(frame)) - base, self.packing * self.scale)
        base_error = max(float(detail.std(dtype=np.float64)), 1e-4 * float(context.contrast.max()))
        # Bounded below, because a frame can be flat where its truth is not.
        contrast = np.maximum(context.contrast, 1e-4 * base_error)[None, None]
        return Example(prepared.inputs[0], detail / contrast, contrast / base_error)

    def _recentre(self, fine: Frame, frame: Frame, result: Frame) -> None:
        """Shift each block of `fine` to average to its pixel of `frame`, into `result`."""
        scale, (rows, columns) = self.scale, frame.shape
        blocks = fine.reshape(rows, scale, columns * scale)
        means = average_pool(fine, scale)
        depth = _OPENCV_DEPTHS.get(frame.dtype.name)
        if depth is None:
            wide_shift = np.repeat(frame.astype(np.float64) - means, scale, axis=1)
            result[...] = cast_like(blocks + wide_shift[:, None], frame).reshape(fine.shape)
            return
        shift = cv2.merge([frame - means] * scale).reshape(rows, columns * scale)
        for row in range(scale):
            cv2.add(blocks[:, row], shift, result[row::scale], dtype=depth)
