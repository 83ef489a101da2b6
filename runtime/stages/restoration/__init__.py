"""Host stages that keep raw counts away from the graph, and every result within the local range.

    clean  = frame - its row and column stripes - its spikes
    input  = [pack(clean - its 3x3 mean), the noise level] / local contrast
    output = bilinear(clean) + unpack(detail * local contrast) + the spikes,
             clipped to the range of the 5x5 source pixels around each pixel's own

`Faithful` leaves the stripes in, and also centres each block on its source pixel.

The graph's input is within about -1..1 whatever the scene holds, which is what FP16 and INT8 need.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from irsr.runtime.arrays import (
    Burst,
    Frame,
    Output,
    average_pool,
    less_level,
    resize,
    unpacked_lines,
)
from irsr.runtime.stages.bands import bands, enlarged_rows
from irsr.runtime.stages.contrast import cell_peaks, envelope, high_pass, level
from irsr.runtime.stages.family import Dials, HostStages, Measured, Prepared, Strips
from irsr.runtime.stages.local_range import LocalRange, along_rows
from irsr.runtime.stages.registration import typical
from irsr.runtime.stages.restoration.noise import noise_level
from irsr.runtime.stages.restoration.spikes import Spikes
from irsr.runtime.stages.restoration.stripes import stripe_offsets

PACKING = 2
#: The packed pixels, and the noise level.
PLANES = PACKING**2 + 1
_BAND = 64  # packed rows that are finished at once
_CELL = 8  # pixels a side that share one measure of contrast
_NOISE_REACH = 2  # deviations of the noise, which the contrast is never below
_NOISE_LIKE = 2.5  # detail with less than this times the noise's energy counts as noise


class _Context(NamedTuple):
    frame: Frame
    level: float
    #: The frame less its level, and less any stripes that were taken out.
    clean: Frame
    contrast: Frame
    limits: LocalRange
    #: For each pixel, how much of the graph's correction the dials keep. None is all of it.
    strength: Frame | None
    spikes: Spikes | None


class Enhance(HostStages):
    """Undoes blur, noise and stripes."""

    name = "enhance"
    restores = True
    dials: Dials = Dials()

    def prepare(
        self, burst: Burst, measured: Measured | None = None, keep_spikes: bool = False
    ) -> Prepared:
        """Prepare a frame. Training does `keep_spikes`, since its loss cannot put them back."""
        (frame,) = burst
        width, height = measured.size if measured else frame.shape[::-1]
        missing = measured.missing if measured else None
        zero = level(frame[:height, :width])
        clean = less_level(frame, zero)
        # Measured without padding or filling, so that neither can change the result.
        own = (clean if missing is None else np.where(missing, np.nan, clean))[:height, :width]
        known = measured.noise if measured else None
        noise = noise_level(own) if known is None else typical(known)
        if known is None:  # a cleaned frame has lost its stripes already
            self._remove_stripes(clean, own)

        peaks = cell_peaks(detail := high_pass(clean), _CELL)
        spikes = None if keep_spikes else Spikes.find(clean, detail, peaks, noise)
        if spikes:
            clean[spikes.rows, spikes.columns] -= spikes.heights
            peaks = cell_peaks(detail := high_pass(clean), _CELL)
        local = noise if known is None else average_pool(known, PACKING)
        told = np.float32(_NOISE_REACH * local * max(1, self.dials.denoise))
        contrast = np.maximum(envelope(peaks, _CELL // PACKING), told)
        planes = np.empty((1, PLANES, *contrast.shape), np.float32)
        for column, half in enumerate(cv2.split(detail.reshape(len(detail), -1, PACKING))):
            for row in range(PACKING):
                np.divide(half[row::PACKING], contrast, out=planes[0, PACKING * row + column])
        np.divide(told, contrast, out=planes[0, -1])
        limits, strength = LocalRange.of(frame, missing), self._strength(detail, noise)
        return Prepared([planes], _Context(frame, zero, clean, contrast, limits, strength, spikes))

    def finish(self, strips: Strips, prepared: Prepared) -> list[Frame]:
        context, scale = prepared.context, self.scale
        result = np.empty(np.multiply(context.frame.shape, scale), context.frame.dtype)
        for rows, detail in bands(strips, PACKING, _BAND):
            contrast = context.contrast[rows.start // PACKING : rows.stop // PACKING]
            fine = enlarged_rows(context.clean, rows, scale)
            _add_unpacked(detail, contrast, fine)
            if context.strength is not None:
                plain = enlarged_rows(context.clean, rows, scale, cv2.INTER_CUBIC)
                fine -= plain
                fine *= enlarged_rows(context.strength, rows, scale)
                fine += plain
            if context.spikes:
                context.spikes.put_back(fine, rows)
            addends = self._addends(fine, context, rows)
            context.limits.rows(rows).store(*addends, result[rows.start * scale :][: len(fine)])
        return [result]

    def _remove_stripes(self, clean: Frame, own: Frame) -> None:
        """From the padded frame `clean`, in place, as they are measured in its `own` pixels."""
        share = np.float32(min(1, self.dials.denoise))
        rows, columns = (
            cv2.copyMakeBorder(each[None], 0, 0, 0, length - len(each), cv2.BORDER_REFLECT) * share
            for each, length in zip(stripe_offsets(own), clean.shape)
        )
        clean -= rows.T
        clean -= columns

    def _strength(self, detail: Frame, noise: float) -> Frame | None:
        """Where the detail is only noise the graph's correction denoises. Elsewhere it sharpens."""
        sharpen, denoise = self.dials.sharpen, min(1, self.dials.denoise)
        if sharpen == denoise == 1:
            return None
        deviations = np.minimum(np.abs(detail), 100 * noise) / noise if noise else 100 + 0 * detail
        energy = cv2.GaussianBlur(np.square(deviations), (7, 7), 0) / _NOISE_LIKE
        return sharpen + (denoise - sharpen) / (1 + np.square(np.square(energy)))

    def _addends(self, fine: Frame, context: _Context, rows: slice) -> tuple[Frame, Frame | float]:
        """Two parts whose sum is the result in the frame's own units."""
        return fine, context.level


class Faithful(Enhance):
    """Removes nothing, and keeps each block's mean."""

    name = "faithful"
    keeps_block_means, restores = True, False

    def _remove_stripes(self, clean: Frame, own: Frame) -> None:
        pass

    def _addends(self, fine: Frame, context: _Context, rows: slice) -> tuple[Frame, Frame | float]:
        source = context.frame[rows].astype(context.limits.low.dtype, copy=False)
        detail = context.limits.rows(rows).centred_detail(fine, source)
        return detail.reshape(fine.shape), resize(source, self.scale, cv2.INTER_NEAREST)


def _add_unpacked(detail: Output, contrast: Frame, fine: Frame) -> None:
    """Do `fine += unpack(detail * contrast)` without the two arrays in between."""
    block = len(fine) // len(contrast)
    factors = along_rows(contrast, block)[:, 0]
    for row, line in enumerate(unpacked_lines(detail, block)):
        cv2.accumulateProduct(line, factors, fine[row::block])
