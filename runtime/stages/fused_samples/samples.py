"""The samples that a burst's supporting frames give each pixel of its reference."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from irsr.runtime.arrays import Burst, Frame
from irsr.runtime.stages.contrast import high_pass
from irsr.runtime.stages.registration import Registrar, sample, typical

_WINDOW = (5, 5)
_LEAST_AGREEMENT = 0.3  # a frame that matches less of the reference's detail shows something else


class Guard(NamedTuple):
    """How far a sample may differ from the reference before it is taken for a ghost."""

    #: The squared difference that is let through, as multiples of the texture's and the noise's.
    texture: float
    noise: float
    #: How much more a difference counts if it is all of one sign. Aliasing never is.
    one_sided: float
    #: More of the texture's for each squared pixel of offset, which is where aliasing shows.
    off_grid: float = 0


class Samples(NamedTuple):
    """One frame's nearest sample to each pixel of the reference."""

    weight: Frame
    #: Where it lies from that pixel's centre, as (x, y).
    offsets: Frame
    #: How much it exceeds what the reference has there.
    difference: Frame
    #: Which of the frame's pixels it is, as (x, y).
    nearest: Frame


def supporting(burst: Burst) -> Iterator[Frame]:
    """Yield the frames after the reference. A repeat is left out: its noise would count twice."""
    seen = {zlib.crc32(burst[0].data)}
    for frame in burst[1:]:
        if (checksum := zlib.crc32(frame.data)) not in seen:
            seen.add(checksum)
            yield frame


class Sampler:
    """Matches frames to one float32 reference."""

    def __init__(self, reference: Frame, guard: Guard) -> None:
        self._reference, self._guard, self._registrar = reference, guard, Registrar(reference)
        self._unit = np.float32(1 / (np.ptp(reference) or 1))  # keeps squares within float32
        self._texture = cv2.blur(np.square(high_pass(reference) * self._unit), _WINDOW)
        self._most_noise = 3 * typical(self._texture)

    def samples(self, frame: Frame) -> Samples | None:
        """Take a frame's samples, unless it shows something else than the reference does."""
        guard, texture, (rows, columns) = self._guard, self._texture, frame.shape
        positions = self._registrar.locate(frame)
        nearest = np.rint(positions)
        offsets = nearest - positions
        nearest, _ = cv2.convertMaps(nearest, None, cv2.CV_16SC2, nninterpolation=True)  # type: ignore[call-overload]
        expected = sample(self._reference, self._registrar.grid + offsets, cv2.INTER_CUBIC)
        difference = sample(frame, nearest, cv2.INTER_NEAREST) - expected
        difference -= typical(difference)

        # Noise and aliasing explain so much of a difference. More is a ghost in the making.
        relative = np.clip(difference * self._unit, -4, 4)
        energy = cv2.blur(np.square(relative), _WINDOW)
        squares = offsets * offsets
        share = (squares[..., 0] + squares[..., 1]) * guard.off_grid + guard.texture
        allowed = share * texture + (guard.noise * min(typical(energy), self._most_noise) + 1e-12)
        excess = (energy + guard.one_sided * np.square(cv2.blur(relative, _WINDOW))) / allowed
        weight = cv2.erode(np.clip(2 - excess / 2, 0, 1), np.ones((3, 3), np.uint8))
        weight[cv2.inRange(nearest, (0, 0), (columns - 1, rows - 1)) == 0] = 0
        agreement = min(weight.mean(), np.vdot(weight, texture) / (texture.sum() or 1))
        return (
            Samples(weight, offsets, difference, nearest) if agreement >= _LEAST_AGREEMENT else None
        )
