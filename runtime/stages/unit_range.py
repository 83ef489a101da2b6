"""Host stages for a conventional network, which takes a whole picture in a fixed range.

    input  = the frame mapped to `input_range`, on each of `channels`
    output = clip(pixel_shuffle(graph's output) + enlarged input), mapped back

The last three steps are those that the build moved out of the graph. 8-bit frames map from 0..255.
Others have no fixed white, and map from their own range.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, Tensor, cast_like, exact_float, less_level, resize, unpack
from irsr.runtime.stages.protocol import Example, Measured, Prepared, Strips, whole_outputs

SKIPS = ("nearest", "linear", "cubic")


@dataclass(frozen=True)
class _Context:
    frame: Frame
    picture: Frame
    #: frame = offset + gain * picture
    offset: float
    gain: float


@dataclass(frozen=True)
class UnitRange:
    scale: int
    channels: int = 1
    input_range: Sequence[float] = (0.0, 1.0)
    shuffle: int = 1
    #: For colour: whether the channels run colour by colour (CRD) or phase by phase (DCR).
    shuffle_order: str = "CRD"
    skip: str | None = None
    clip: Sequence[float] | None = None

    def prepare(self, frame: Frame, measured: Measured | None = None) -> Prepared:
        if frame.dtype == np.uint8:
            return self._mapped(frame, 0.0, 255.0)
        return self._mapped(frame, float(frame.min()), float(frame.max()))

    def finish(self, strips: Strips, prepared: Prepared) -> list[Frame]:
        context = prepared.context
        planes = self.unshuffled(whole_outputs(strips)[0])
        if self.skip:
            base = enlarged(context.picture, self.scale, self.skip)
            planes = [plane + base for plane in planes]
        if self.clip:
            planes = [np.clip(plane, self.clip[0], self.clip[1]) for plane in planes]
        grey = planes[0] if len(planes) == 1 else np.mean(planes, axis=0)
        values = np.multiply(grey, context.gain, dtype=exact_float(context.frame))
        values += context.offset
        return [cast_like(values, context.frame)]

    def example(self, frame: Frame, truth: Frame, rng: np.random.Generator) -> Example:
        # The rest of a real frame would have set the range, and left this patch less contrast.
        span = float(np.ptp(truth))
        spare = span * (np.exp(rng.uniform(0, 2.5)) - 1)
        black = float(truth.min()) - spare * rng.random()
        prepared = self._mapped(frame, black, black + span + spare)
        context = prepared.context
        target = (truth - np.float32(context.offset)) / np.float32(context.gain)
        base_error = (target - enlarged(context.picture, self.scale, "linear")).std()
        weight = np.full((1, 1, *truth.shape), 1 / max(base_error, 1e-3), np.float32)
        return Example(prepared.inputs[0], target[None, None], weight)

    def unshuffled(self, tensor: Tensor) -> list[Frame]:
        """The graph's output as a full-size plane for each colour."""
        phases, size = self.shuffle**2, tensor.shape[2:]
        if self.shuffle == 1:
            return list(tensor[0])
        if self.shuffle_order == "CRD":
            colours = tensor.reshape(-1, phases, *size)
        else:
            colours = tensor.reshape(phases, -1, *size).swapaxes(0, 1)
        return [unpack(colour[None], self.shuffle) for colour in colours]

    def _mapped(self, frame: Frame, black: float, white: float) -> Prepared:
        low, high = self.input_range
        # A constant frame gets a gain of 0, and so comes back as it was.
        gain = (white - black) / (high - low)
        picture = less_level(frame, black) / np.float32(gain or 1) + np.float32(low)
        tensor = np.repeat(picture[None, None], self.channels, axis=1)
        return Prepared([tensor], _Context(frame, picture, black - low * gain, gain))


def enlarged(picture: Frame, scale: int, method: str) -> Frame:
    if method == "nearest":
        return unpack(np.broadcast_to(picture, (1, scale**2, *picture.shape)), scale)
    return resize(picture, scale, cv2.INTER_LINEAR if method == "linear" else cv2.INTER_CUBIC)
