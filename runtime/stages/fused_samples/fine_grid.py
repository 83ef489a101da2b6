"""Samples at scattered sub-pixel positions, gathered onto the output's grid."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, average_pool, resize
from irsr.runtime.stages.fused_samples.samples import Samples
from irsr.runtime.stages.local_range import along_rows

_OVERRELAXATION = 1.5  # one longer step does the work of two
_NEAR_CELLS = np.ones((5, 5), np.uint8)


class FineGrid:
    """Weighted sums of samples, binned twice as finely as the output and then filtered once."""

    def __init__(self, reference: Frame, scale: int) -> None:
        rows, columns = reference.shape
        self._bins, self._unit = 2 * scale, np.float32(np.ptp(reference) or 1)
        self._sums = np.zeros((2, rows * self._bins, columns * self._bins), np.float32)
        self._own = np.float32(1 / self._bins**2)  # the reference's weight in an output pixel
        self._pitch = columns * self._bins
        self._corners = self._bins * (np.arange(rows)[:, None] * self._pitch + np.arange(columns))
        self._count, self._total, self._squares = np.zeros((3, rows, columns), np.float32)

    def add(self, samples: Samples) -> None:
        """Add one frame's samples, each at its offset from a pixel of the reference."""
        weight, offsets, difference, _ = samples
        value = difference / self._unit
        weighted = weight * value
        bins = ((offsets + np.float32(0.5)) * np.float32(self._bins - 1e-3)).astype(np.int32)
        places = (self._corners + (bins[..., 1] * self._pitch + bins[..., 0])).ravel()
        for sums, term in zip(self._sums, (weight, weighted)):
            np.add.at(sums.ravel(), places, term.ravel())
        self._count += weight
        self._total += weighted
        cv2.accumulateProduct(weighted, value, self._squares)

    def weigh(self, factors: Frame) -> None:
        """Multiply the weight of every sample so far by its reference pixel's factor."""
        by_row = self._sums.reshape(2, len(factors), self._bins, -1)
        by_row *= along_rows(factors, self._bins)
        for sums in (self._count, self._total, self._squares):
            sums *= factors

    def by_pixel(self) -> tuple[Frame, Frame]:
        """Return the mean and the deviation of the differences in each reference pixel."""
        count = self._count + 1  # the reference is one more sample, with a difference of 0
        mean = self._total / count
        variance = np.maximum(self._squares / count - mean * mean, 0)
        return mean * self._unit, np.sqrt(variance) * self._unit

    def by_output_pixel(self, refine: bool) -> tuple[Frame, Frame]:
        """Return the mean difference, and how well it is known: 0 from the reference alone."""
        weight = _by_tent(self._sums[0]) + self._own
        mean = _by_tent(self._sums[1]) * self._unit / weight
        return self._refined(mean, weight) if refine else mean, 1 - np.sqrt(self._own / weight)

    def _refined(self, estimate: Frame, weight: Frame) -> Frame:
        """One step from the means towards a surface that meets every sample.

        A mean is off wherever the samples lie to one side of a pixel on a slope.
        """
        scale = self._bins // 2
        surface = resize(estimate / self._unit, 2, cv2.INTER_CUBIC)
        at_reference = resize(surface, 1 / self._bins)
        surface *= self._sums[0]
        missed = _by_tent(np.subtract(self._sums[1], surface, out=surface))
        missed -= resize(at_reference * self._own, scale, cv2.INTER_NEAREST)
        refined: Frame = estimate + missed * (_OVERRELAXATION * self._unit) / weight
        return refined

    def noise(self, deviation: Frame, cell: int) -> Frame:
        """Estimate for each cell the noise that is left in a pixel's mean, ignoring edges."""
        cells = average_pool(deviation, cell)
        quietest = cv2.blur(cv2.erode(cells, _NEAR_CELLS), _NEAR_CELLS.shape)
        noise: Frame = quietest * 3 / np.sqrt(average_pool(self._count, cell) + 1)
        return noise


def _by_tent(bins: Frame) -> Frame:
    """The two filters make a tent: each sample is shared between the output pixels around it."""
    return average_pool(cv2.GaussianBlur(bins, (3, 3), 0), 2)
