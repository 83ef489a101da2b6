"""A burst's gathered samples, as the planes that a graph takes."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, Tensor, average_pool, pack, resize
from irsr.runtime.stages.contrast import high_pass, local_contrast
from irsr.runtime.stages.fused_samples.fine_grid import FineGrid
from irsr.runtime.stages.registration import CELL

PACKING = 2
_TENT_DEVIATION = 0.47  # output pixels: as a 3x3 Gaussian, the tent that spreads each sample


class Fusion(NamedTuple):
    """The fused frame, which has lost the reference's noise, and what the samples say beyond it."""

    frame: Frame
    #: The fused frame, enlarged.
    base: Frame
    #: Packed: the detail, the correction, its confidence, the misfit and last the noise.
    planes: list[Tensor]
    contrast: Frame
    activity: Frame

    @classmethod
    def of(cls, grid: FineGrid, reference: Frame, scale: int, refine: bool) -> Fusion:
        """Fuse a grid's samples. `refine` corrects for where they happened to fall."""
        shift, misfit = grid.by_pixel()
        fine_shift, confidence = grid.by_output_pixel(refine)
        fused = reference + shift
        spread_shift = resize(shift, scale, cv2.INTER_CUBIC)
        correction = fine_shift - cv2.GaussianBlur(spread_shift, (3, 3), _TENT_DEVIATION)
        detail = high_pass(fused)
        magnitude = np.maximum(np.abs(detail), average_pool(np.abs(correction), scale))
        activity = cv2.GaussianBlur(magnitude, (7, 7), 0)
        # Every plane scales with the scene, so the quiet beside a hot object gives the graph zeros.
        confidence *= resize(activity, scale)
        fine = [pack(plane, PACKING * scale) for plane in (correction, confidence)]
        noise = resize(grid.noise(misfit, CELL), CELL // PACKING)[None, None]
        planes = [pack(detail, PACKING), *fine, pack(misfit, PACKING), noise]
        base = resize(fused, scale, cv2.INTER_CUBIC)
        return cls(fused, base, planes, local_contrast(magnitude, CELL, PACKING), activity)


def normalised(planes: list[Tensor], contrast: Frame) -> Tensor:
    """Join packed planes into the graph's input, in units of the local contrast."""
    tensor = np.concatenate(planes, axis=1)
    tensor /= contrast
    return np.clip(tensor, -2, 2, out=tensor)
