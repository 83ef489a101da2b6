"""Host stages for a conventional network, which takes a whole picture in a fixed range.

    input  = the frame mapped to `input_range`, on each of `channels`
    output = clip(pixel_shuffle(graph's output) + enlarged input), mapped back

The last three steps are those that the build moved out of the graph. 8-bit frames map from 0..255.
Others have no fixed white, and map from their own range. Colour planes are averaged.

Version 2 adds three things, and a build names it only for a graph that needs one of them:

    input  = pixel_unshuffle(the mapped frame), phases in reading order
    output = mix(clip(pixel_shuffle(graph's output) + skip_gain x enlarged input)), mapped back
"""

from __future__ import annotations

import json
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
    pack,
    resize,
    unpack,
)
from irsr.runtime.contract import ParityLimits, StageSpec
from irsr.runtime.records import Positive, as_json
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
            base = self._base(context.picture, self.skip)
            planes = [plane + base for plane in planes]
        if self.clip:
            planes = [np.clip(plane, self.clip[0], self.clip[1]) for plane in planes]
        values = np.multiply(self._grey(planes), context.gain, dtype=exact_float(context.frame))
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
        return Prepared([self._input(picture)], _Context(frame, picture, black - low * gain, gain))

    def _input(self, picture: Frame) -> Tensor:
        return np.repeat(picture[None, None], self.channels, axis=1)

    def _base(self, picture: Frame, skip: Skip) -> Frame:
        return enlarged(picture, self.scale, skip)

    def _grey(self, planes: list[Frame]) -> Frame:
        return planes[0] if len(planes) == 1 else np.mean(planes, axis=0)


class UnitRangeV2(UnitRange):
    """Also packs the input, scales the skip, and converts the colours after the clip."""

    version = 2
    unshuffle: Positive = 1
    skip_gain: float = 1.0
    #: A weight for each colour plane, and then an offset.
    mix: Optional[list[float]] = None

    def oldest_spec(self) -> StageSpec:
        """Name these stages as version 1 if that can hold them, so that older releases run them."""
        older = {name: getattr(self, name) for name in UnitRange.__struct_fields__}
        stages = UnitRange(**older) if self == UnitRangeV2(**older) else self
        settings = json.loads(as_json(stages))
        del settings["scale"]
        return StageSpec(self.name, stages.version, settings)

    def _input(self, picture: Frame) -> Tensor:
        return super()._input(picture) if self.unshuffle == 1 else pack(picture, self.unshuffle)

    def _base(self, picture: Frame, skip: Skip) -> Frame:
        return super()._base(picture * np.float32(self.skip_gain), skip)

    def _grey(self, planes: list[Frame]) -> Frame:
        if not self.mix:
            return super()._grey(planes)
        *weights, offset = map(np.float32, self.mix)
        return np.asarray(sum((w * plane for w, plane in zip(weights, planes)), offset))


def enlarged(picture: Frame, scale: int, method: str) -> Frame:
    """Enlarge a picture by one of the `SKIPS`."""
    if method == "nearest":
        return unpack(np.broadcast_to(picture, (1, scale**2, *picture.shape)), scale)
    return resize(picture, scale, cv2.INTER_LINEAR if method == "linear" else cv2.INTER_CUBIC)
