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
from irsr.runtime.stages.protocol import Example, Prepared

_HIGH_PASS = np.array([[-1, -1, -1], [-1, 8, -1], [-1, -1, -1]], np.float32) / 9
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_SMALLEST_CONTRAST = np.float32(1e-30)  # only there to keep 0 / 0 out of flat regions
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
        centred = less_level(frame, _level(frame))
        high_pass = cv2.filter2D(centred, -1, _HIGH_PASS, borderType=cv2.BORDER_REPLICATE)
        contrast = self._local_contrast(high_pass)
        packed = pack(high_pass, self.packing)
        packed /= contrast
        return Prepared([packed], _Context(frame, centred, contrast))

    def finish(self, outputs: list[Tensor], prepared: Prepared) -> Frame:
        context = prepared.context
        fine = unpack(outputs[0] * context.contrast, self.packing * self.scale)
        cv2.add(fine, resize(context.centred, self.scale), fine)
        return self._recentred(fine, context.frame)

    def example(self, frame: Frame, truth: Frame, rng: np.random.Generator) -> Example:
        prepared = self.prepare(frame)
        context = prepared.context
        base = self._recentred(resize(context.centred, self.scale), context.centred)
        detail = pack(less_level(truth, _level(frame)) - base, self.packing * self.scale)
        base_error = max(float(detail.std(dtype=np.float64)), 1e-4 * float(context.contrast.max()))
        # Bounded below, because a frame can be flat where its truth is not.
        contrast = np.maximum(context.contrast, 1e-4 * base_error)[None, None]
        return Example(prepared.inputs[0], detail / contrast, contrast / base_error)

    def _local_contrast(self, high_pass: Frame) -> Frame:
        """A smooth envelope of the magnitude, one value for each packed pixel.

        It is level around the strongest edge nearby, so that edge's profile is not distorted.
        """
        cell = self.contrast_cell
        strips = np.abs(high_pass).reshape(-1, cell, high_pass.shape[1]).max(axis=1)
        peaks = cv2.dilate(strips, np.ones((1, cell), np.uint8), anchor=(0, 0))[:, ::cell]
        envelope = cv2.blur(cv2.dilate(peaks, _NEIGHBOURS), (3, 3), borderType=cv2.BORDER_REPLICATE)
        return resize(np.maximum(envelope, _SMALLEST_CONTRAST), cell // self.packing)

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


def _level(frame: Frame) -> float:
    """A typical pixel's own value: taking it away is exact, and spares float32's precision."""
    sample = np.sort(frame[:: max(1, frame.shape[0] // 8), :: max(1, frame.shape[1] // 8)], None)
    return float(sample[sample.size // 2])
