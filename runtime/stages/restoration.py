"""Host stages that keep raw counts away from the graph, and every result within the local range.

    clean  = frame - its row and column stripes - its spikes
    input  = [pack(clean - its 3x3 mean), the noise level] / local contrast
    output = bilinear(clean) + unpack(detail * local contrast) + the spikes,
             clipped to the range of the 5x5 source pixels around each pixel's own

`Faithful` leaves the stripes in, and also centres each block on its source pixel.

The graph's input is within about -1..1 whatever the scene holds, which is what FP16 and INT8 need.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import ClassVar

import cv2
import numpy as np

from irsr.runtime.arrays import (
    OPENCV_DEPTHS,
    Frame,
    Output,
    Tensor,
    cast_like,
    less_level,
    pack,
    resize,
    unpacked_lines,
)
from irsr.runtime.errors import IrsrError
from irsr.runtime.stages.bands import bands, enlarged_rows
from irsr.runtime.stages.contrast import cell_peaks, envelope, high_pass, level
from irsr.runtime.stages.local_range import LocalRange, along_rows
from irsr.runtime.stages.noise import noise_level
from irsr.runtime.stages.protocol import Example, Measured, Prepared, Strips
from irsr.runtime.stages.spikes import Spikes
from irsr.runtime.stages.stripes import stripe_offsets

PACKING = 2
#: The packed pixels, and the noise level.
PLANES = PACKING**2 + 1
_BAND = 64  # packed rows that are finished at once
_CELL = 8  # pixels a side that share one measure of contrast
_NOISE_REACH = 2  # deviations of the noise, which the contrast is never below
_NOISE_LIKE = 2.5  # detail with less than this times the noise's energy counts as noise


@dataclass(frozen=True)
class Dials:
    """How much to sharpen and to denoise: 0 is off, 1 is as trained, and 2 is the most."""

    sharpen: float = 1
    denoise: float = 1

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not 0 <= value <= 2:
                raise IrsrError(f"{name} goes from 0 to 2, and cannot be {value:g}")


@dataclass(frozen=True)
class _Context:
    frame: Frame
    level: float
    #: The frame less its level, and less any stripes that were taken out.
    clean: Frame
    contrast: Frame
    limits: LocalRange
    #: For each pixel, how much of the graph's correction the dials keep. None is all of it.
    strength: Frame | None
    spikes: Spikes | None


@dataclass(frozen=True)
class Enhance:
    """Undoes blur, noise and stripes."""

    scale: int
    dials: Dials = field(default_factory=Dials)
    _source_in_extra: ClassVar[bool] = False

    def prepare(self, frame: Frame, measured: Measured | None = None) -> Prepared:
        return self._prepare(frame, measured, without_spikes=True)

    def _prepare(self, frame: Frame, measured: Measured | None, without_spikes: bool) -> Prepared:
        width, height = measured.size if measured else frame.shape[::-1]
        missing = measured.missing if measured else None
        zero = level(frame[:height, :width])
        clean = less_level(frame, zero)
        # Measured without padding or filling, so that neither can change the result.
        own = (clean if missing is None else np.where(missing, np.nan, clean))[:height, :width]
        noise = noise_level(own)
        self._remove_stripes(clean, own)

        peaks = cell_peaks(detail := high_pass(clean), _CELL)
        spikes = Spikes.find(clean, detail, peaks, noise) if without_spikes else None
        if spikes:
            clean[spikes.rows, spikes.columns] -= spikes.heights
            peaks = cell_peaks(detail := high_pass(clean), _CELL)
        told = np.float32(_NOISE_REACH * noise * max(1, self.dials.denoise))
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
            _store(*addends, context.limits.rows(rows), result[rows.start * scale :][: len(fine)])
        return [result]

    def example(self, frame: Frame, truth: Frame, rng: np.random.Generator) -> Example:
        """`extra` holds the least and the greatest output that `finish` lets through."""
        prepared, scale = self._prepare(frame, None, without_spikes=False), self.scale
        context = prepared.context
        base = resize(context.clean, scale)
        truth = less_level(truth, context.level)
        bicubic = resize(less_level(frame, context.level), scale, cv2.INTER_CUBIC)
        base_error = max(float(cv2.norm(truth, bicubic)) / truth.size**0.5, 1e-4 * np.ptp(truth))
        # Bounded below, because a frame can be flat where its truth is not.
        contrast = np.maximum(context.contrast, 1e-4 * base_error)[None, None]

        def as_output(fine: Frame) -> Tensor:
            return pack(fine - base, PACKING * scale) / contrast

        sources = [*context.limits, *[frame] * self._source_in_extra]
        blocks = (resize(less_level(s, context.level), scale, cv2.INTER_NEAREST) for s in sources)
        extra = np.concatenate([as_output(each) for each in blocks], axis=1)
        return Example(prepared.inputs[0], as_output(truth), contrast / base_error, extra)

    def _remove_stripes(self, clean: Frame, own: Frame) -> None:
        """From the padded frame `clean`, in place, as they are measured in its `own` pixels."""
        share = np.float32(min(1, self.dials.denoise))
        rows, columns = (
            cv2.copyMakeBorder(share * offsets, 0, length - len(offsets), 0, 0, cv2.BORDER_REFLECT)
            for offsets, length in zip(stripe_offsets(own), clean.shape)
        )
        clean -= rows.reshape(-1, 1)
        clean -= columns.ravel()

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
    """Removes nothing, and keeps each block's mean. Its `extra` also holds the source pixel."""

    _source_in_extra = True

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


def _store(fine: Frame, offset: Frame | float, limits: LocalRange, result: Frame) -> None:
    """Put `fine + offset` in `result`. The clip comes after rounding, so nothing can undo it."""
    if (depth := OPENCV_DEPTHS.get(result.dtype.type)) is None:
        wide = np.add(fine, offset, dtype=np.float64)
        limits.clip(wide)
        result[...] = cast_like(wide, result)
    else:
        cv2.add(fine, offset, result, dtype=depth)  # type: ignore[arg-type]
        limits.clip(result)
