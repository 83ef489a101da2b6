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
        fine = unpack(outputs[0] * context.contrast, self.packing * self.scale)
        cv2.add(fine, resize(context.centred, self.scale), fine)
        return [self._recentred(fine, context.frame)]

    def example(self, frame: Frame, truth: Frame, rng: np.random.Generator) -> Example:
        prepared = self.prepare(frame)
        context = prepared.context
        base = self._recentred(resize(context.centred, self.scale), context.centred)
        detail = pack(less_level(truth, level(frame)) - base, self.packing * self.scale)
        base_error = max(float(detail.std(dtype=np.float64)), 1e-4 * float(context.contrast.max()))
        # Bounded below, because a frame can be flat where its truth is not.
        contrast = np.maximum(context.contrast, 1e-4 * base_error)[None, None]
        return Example(prepared.inputs[0], detail / contrast, contrast / base_error)

    def _recentred(self, fine: Frame, frame: Frame) -> Frame:
        """Shift each block of `fine` to average to its pixel of `frame`, in `frame`'s type."""
        scale, (rows, columns) = self.scale, frame.shape
        blocks = fine.reshape(rows, scale, columns * scale)
        means = average_pool(fine, scale)
        depth = _OPENCV_DEPTHS.get(frame.dtype.name)
        if depth is None:
            wide_shift = np.repeat(frame.astype(np.float64) - means, scale, axis=1)
            return cast_like(blocks + wide_shift[:, None], frame).reshape(fine.shape)
        shift = cv2.merge([frame - means] * scale).reshape(rows, columns * scale)
        result = np.empty(blocks.shape, frame.dtype)
        for row in range(scale):
            cv2.add(blocks[:, row], shift, result[:, row], dtype=depth)
        return result.reshape(fine.shape)
