"""Host stages for PIUnet and its variants, whose graphs take every frame on the batch axis.

input = (frames - mean) / deviation, with the reference as a second channel if there is one
image = (pixel_shuffle(first output) + base) * deviation + mean
standard deviation = sqrt(2) * exp(second output) * deviation, as that is a Laplace log-scale
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, cast_like, less_level, resize, unpack
from irsr.runtime.registration import Registrar, sample
from irsr.runtime.stages.protocol import Example, Measured, Prepared, Strips, whole_outputs


@dataclass(frozen=True)
class _Context:
    like: Frame
    base: Frame
    mean: float
    deviation: float


@dataclass(frozen=True)
class FrameStack:
    scale: int
    #: With one, the base is its bicubic enlargement. Without, the bilinear one of the frames' mean.
    reference: bool = False
    #: The mean and deviation that the weights were trained with. None takes each burst's own.
    levels: Sequence[float] | None = None

    def prepare(self, frame: Frame, measured: Measured | None = None) -> Prepared:
        mean, deviation = self.levels or (frame[0].mean(dtype=float), frame[0].std(dtype=float))
        if not (self.levels or self.reference):  # the order of the frames must not matter
            mean, deviation = frame.mean(dtype=float), frame.std(dtype=float)
        stack = less_level(frame, mean) / np.float32(deviation or 1)
        if self.reference:
            stack = _within_a_pixel(stack)
            base = resize(stack[0], self.scale, cv2.INTER_CUBIC)
            tensor = np.stack([stack, np.broadcast_to(stack[0], stack.shape)], axis=1)
        else:
            base, tensor = resize(stack.mean(axis=0), self.scale), stack[:, None]
        return Prepared([tensor], _Context(frame, base, mean, deviation))

    def finish(self, strips: Strips, prepared: Prepared) -> list[Frame]:
        context, (packed, log_scale) = prepared.context, whole_outputs(strips)
        residual = unpack(packed, self.scale)
        if not self.levels:  # the loss forgives an offset, and a temperature does not
            residual -= residual.mean()
        image = (residual + context.base).astype(np.float64) * context.deviation + context.mean
        spread = np.exp(log_scale[0, 0]) * np.float32(np.sqrt(2) * context.deviation)
        return [cast_like(image, context.like), spread]

    def example(self, frame: Frame, truth: Frame, rng: np.random.Generator) -> Example:
        """Where `truth` is NaN, under a cloud for instance, it has no weight."""
        prepared = self.prepare(frame)
        context, clear = prepared.context, np.isfinite(truth)
        target = np.where(clear, less_level(truth, context.mean) / np.float32(context.deviation), 0)
        planes = (each[None, None].astype(np.float32) for each in (target, clear, context.base))
        return Example(prepared.inputs[0], *planes)


def _within_a_pixel(stack: Frame) -> Frame:
    """Move whole pixels to match the reference. What is left is within reach of TERN's kernels."""
    registrar = Registrar(stack[0])
    moved = [sample(each, registrar.locate(each), cv2.INTER_NEAREST) for each in stack[1:]]
    return np.stack([stack[0], *moved])
