"""Host stages for a conventional network, which takes a whole picture in a fixed range.

    input  = the frame mapped to `input_range`, on each of `channels`
    output = clip(pixel_shuffle(graph's output) + enlarged input), mapped back

The last three steps are those that the build moved out of the graph. 8-bit frames map from 0..255.
Others have no fixed white, and map from their own range.
"""

from __future__ import annotations

from typing import Literal, NamedTuple, Optional, get_args

import cv2
import numpy as np

from irsr.runtime.arrays import (
    Burst,
    Frame,
    Tensor,
    cast_like,
    exact_float,
    less_level,
    resize,
    unpack,
)
from irsr.runtime.contract import ParityLimits
from irsr.runtime.records import Positive
from irsr.runtime.stages.family import HostStages, Measured, Prepared, Strips, whole_outputs

Skip = Literal["nearest", "linear", "cubic"]
SKIPS = get_args(Skip)


class _Context(NamedTuple):
    frame: Frame
    picture: Frame
    #: frame = offset + gain * picture
    offset: float
    gain: float


class UnitRange(HostStages):
    """Hands the graph the whole picture, mapped to a fixed range."""

    name = "unit-range"
    channels: Positive = 1
    input_range: tuple[float, float] = (0.0, 1.0)
    shuffle: Positive = 1
    #: For colour: whether the channels run colour by colour (CRD) or phase by phase (DCR).
    shuffle_order: Literal["CRD", "DCR"] = "CRD"
    skip: Optional[Skip] = None
    clip: Optional[tuple[float, float]] = None

    def parity_limits(self) -> ParityLimits:
        # The graph spends its bits on the level too, and with no skip every layer rounds that.
        return ParityLimits(fp32=1e-4, fp16=5e-2 if self.skip else 0.15)

    def prepare(self, burst: Burst, measured: Measured | None = None) -> Prepared:
        (frame,) = burst
        if frame.dtype == np.uint8:
            return self.mapped(frame, 0.0, 255.0)
        return self.mapped(frame, float(frame.min()), float(frame.max()))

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

    def unshuffled(self, tensor: Tensor) -> list[Frame]:
        """Return the graph's output as a full-size plane for each colour."""
        phases, size = self.shuffle**2, tensor.shape[2:]
        if self.shuffle == 1:
            return list(tensor[0])
        if self.shuffle_order == "CRD":
            colours = tensor.reshape(-1, phases, *size)
        else:
            colours = tensor.reshape(phases, -1, *size).swapaxes(0, 1)
        return [unpack(colour[None], self.shuffle) for colour in colours]

    def mapped(self, frame: Frame, black: float, white: float) -> Prepared:
        """Prepare a frame so that `black` and `white` become the ends of the input range."""
        low, high = self.input_range
        # A constant frame gets a gain of 0, and so comes back as it was.
        gain = (white - black) / (high - low)
        picture = less_level(frame, black) / np.float32(gain or 1) + np.float32(low)
        tensor = np.repeat(picture[None, None], self.channels, axis=1)
        return Prepared([tensor], _Context(frame, picture, black - low * gain, gain))


def enlarged(picture: Frame, scale: int, method: str) -> Frame:
    """Enlarge a picture by one of the `SKIPS`."""
    if method == "nearest":
        return unpack(np.broadcast_to(picture, (1, scale**2, *picture.shape)), scale)
    return resize(picture, scale, cv2.INTER_LINEAR if method == "linear" else cv2.INTER_CUBIC)
