"""Learning a sensor's fixed pattern and its bad pixels, from what stays put as the scene moves."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, resize
from irsr.runtime.stages.contrast import cell_peaks, high_pass
from irsr.runtime.stages.registration import CELL
from irsr.runtime.stages.restoration.spikes import Spikes, neighbours
from irsr.runtime.stages.restoration.stripes import without_stripes
from irsr.runtime.streaming.bad_pixels import BadPixels
from irsr.runtime.streaming.clean_up.running_mean import Update

_LIMITS = 0, (1 << 14) - 1, (1 << 15) - 1, (1 << 16) - 1  # counts at which sensors end
_OUTLIER = 6  # deviations of the noise, from the median of a pixel's 3x3
_ALONE = 3  # times its neighbours' range
_MISMATCH = 0.3  # the share of its excess that the prediction may explain
# A pixel gains a point for each moving frame in which it is an outlier that the scene does not
# explain. It loses a little in each other one, so that blinking adds up and chance does not.
_PROOF, _MOST_POINTS, _FORGIVEN = 5, 20, 0.05
_SLOWEST_LEARNING = 1 / 60


class Sensor:
    """Corrects float32 frames of one shape. Call `corrected`, and then `learn`, for each."""

    def __init__(self, shape: tuple[int, ...], level: float | None) -> None:
        """Start with no faults. `level` was taken off the counts, or is None to ignore limits."""
        self._limits = np.subtract(() if level is None else _LIMITS, level or 0).astype(np.float32)
        self._pattern, self._points = np.zeros((2, *shape), np.float32)
        self._moving_frames = 0
        self._bad = np.zeros(shape, bool)
        self._repair: BadPixels | None = None

    def forget_pattern(self) -> None:
        self._pattern[...], self._moving_frames = 0, 0

    def corrected(self, frame: Frame, noise: float) -> tuple[Frame, Frame]:
        """Remove the stripes and all that has been learned. A second copy also lacks outliers."""
        self._find_saturated(frame, noise)
        frame = self._frame = without_stripes(frame - self._pattern)
        excess = frame - cv2.medianBlur(frame, 3)
        self._outliers = np.flatnonzero(np.abs(excess) > _OUTLIER * noise)
        self._excess = excess.flat[self._outliers]
        guide = frame.copy()
        guide.flat[self._outliers] -= self._excess
        return self._repair.repaired(frame) if self._repair else frame, guide

    def learn(self, update: Update, noise: float) -> None:
        """Learn from the last frame's error, where the scene has moved past the sensor."""
        if update.motion is None:
            return
        self._moving_frames += 1
        rate = max(_SLOWEST_LEARNING, 1 / (self._moving_frames + 3))
        rates = resize(np.clip(2 * update.motion - 1, 0, 1) * rate, CELL, cv2.INTER_NEAREST)
        self._pattern += np.clip(update.error, -2 * noise, 2 * noise) * rates * (update.frames > 2)

        places, excess = self._outliers, self._excess
        unexplained = np.abs(update.error.flat[places] / excess - 1) < _MISMATCH
        suspect = (unexplained | self._bad.flat[places]) & (rates.flat[places] > rate / 2)
        places, excess = places[suspect], excess[suspect]
        # Less the highest and lowest neighbours, since bad pixels also come in pairs.
        around = np.sort(neighbours(self._frame, np.unravel_index(places, self._bad.shape)), axis=0)
        places = places[np.abs(excess) > _ALONE * (around[-2] - around[1])]
        self._points -= _FORGIVEN
        self._points.flat[places] += 1
        self._count_points()

    def _find_saturated(self, frame: Frame, noise: float) -> None:
        if any(extreme in self._limits for extreme in cv2.minMaxLoc(frame)[:2]):
            detail = high_pass(frame)
            if spikes := Spikes.find(frame, detail, cell_peaks(detail, CELL), noise):
                places = spikes.rows, spikes.columns
                self._points[places] += _MOST_POINTS * np.isin(frame[places], self._limits)
                self._count_points()

    def _count_points(self) -> None:
        np.clip(self._points, 0, _MOST_POINTS, out=self._points)
        bad = (self._points > _PROOF) | (self._bad & (self._points > 0))
        if not np.array_equal(bad, self._bad):
            self._bad, self._repair = bad, BadPixels(bad) if 0 < bad.mean() < 0.5 else None
