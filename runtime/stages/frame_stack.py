"""Host stages for PIUnet and its variants, whose graphs take every frame on the batch axis.

input = (frames - mean) / deviation, with the reference as a second channel if there is one
image = (pixel_shuffle(first output) + base) * deviation + mean
standard deviation = sqrt(2) * exp(second output) * deviation, as that is a Laplace log-scale
"""

from __future__ import annotations

from typing import NamedTuple, Optional

import cv2
import numpy as np

from irsr.runtime.arrays import Burst, Frame, cast_like, less_level, resize, unpack
from irsr.runtime.contract import ParityLimits
from irsr.runtime.stages.family import HostStages, Measured, Prepared, Strips, whole_outputs
from irsr.runtime.stages.registration import Registrar, sample


class _Context(NamedTuple):
    like: Frame
    base: Frame
    mean: float
    deviation: float


class FrameStack(HostStages):
    """Hands the graph every frame of a burst, normalised."""

    name = "frame-stack"
    #: With one, the base is its bicubic enlargement. Without, the bilinear one of the frames' mean.
    reference: bool = False
    #: The mean and deviation that the weights were trained with. None takes each burst's own.
    levels: Optional[tuple[float, float]] = None

    def parity_limits(self) -> ParityLimits:
        return ParityLimits(fp32=2e-5, fp16=3e-2)

    def prepare(self, burst: Burst, measured: Measured | None = None) -> Prepared:
        mean, deviation = self.levels or (burst[0].mean(dtype=float), burst[0].std(dtype=float))
        if not (self.levels or self.reference):  # the order of the frames must not matter
            mean, deviation = burst.mean(dtype=float), burst.std(dtype=float)
        stack = less_level(burst, mean) / np.float32(deviation or 1)
        if self.reference:
            stack = _within_a_pixel(stack)
            base = resize(stack[0], self.scale, cv2.INTER_CUBIC)
            tensor = np.stack([stack, np.broadcast_to(stack[0], stack.shape)], axis=1)
        else:
            base, tensor = resize(stack.mean(axis=0), self.scale), stack[:, None]
        return Prepared([tensor], _Context(burst, base, mean, deviation))

    def finish(self, strips: Strips, prepared: Prepared) -> list[Frame]:
        context, (packed, log_scale) = prepared.context, whole_outputs(strips)
        residual = unpack(packed, self.scale)
        if not self.levels:  # the loss forgives an offset, and a temperature does not
            residual -= residual.mean()
        image = (residual + context.base).astype(np.float64) * context.deviation + context.mean
        spread = np.exp(log_scale[0, 0]) * np.float32(np.sqrt(2) * context.deviation)
        return [cast_like(image, context.like), spread]


def _within_a_pixel(stack: Frame) -> Frame:
    """Move whole pixels to match the reference. What is left is within reach of TERN's kernels."""
    registrar = Registrar(stack[0])
    moved = [sample(each, registrar.locate(each), cv2.INTER_NEAREST) for each in stack[1:]]
    return np.stack([stack[0], *moved])
