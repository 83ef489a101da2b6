"""Cleaning a video up over time, ahead of a single-frame model. It waits for no later frame."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, less_level
from irsr.runtime.contract import round_up
from irsr.runtime.errors import FrameError
from irsr.runtime.io.no_data import fill_no_data, find_no_data
from irsr.runtime.stages.contrast import level
from irsr.runtime.stages.family import Cleaned
from irsr.runtime.stages.local_range import LocalRange
from irsr.runtime.stages.registration import CELL, typical
from irsr.runtime.stages.restoration.noise import noise_level
from irsr.runtime.streaming.clean_up.running_mean import RunningMean, Update
from irsr.runtime.streaming.clean_up.sensor import Sensor
from irsr.runtime.streaming.clean_up.shutter import Shutter

_SMALLEST_SIDE, _LARGEST_SIDE = 64, 8192  # pixels, for the flow and for OpenCV's remap
# A camera's noise lingers, so it falls more slowly than the square root of the count.
_NOISE_DECAY, _MOST_UNEVEN = 0.42, 1.7
# In deviations of the noise: how far the mean may pass a frame's local range, how far its level may
# trail the camera's, and how far a still pixel may move before it is seen to.
_RANGE_MARGIN, _MOST_LAG, _SLACK = 3, 1.5, 0.1
# Resampling softens the finest detail, and this much of an unsharp mask makes up for that.
_UNSHARP_AMOUNT, _UNSHARP_BLUR = 0.4, 0.6


class CleanUp:
    """Takes a video's frames in order. A change of size or type starts it afresh."""

    def __init__(self) -> None:
        self._previous: Frame = np.empty(0)
        self._last: Cleaned
        self._lag = 0.0

    def cleaned(self, given: Frame, history: int) -> Cleaned:
        """Average a frame with up to `history - 1` earlier ones, wherever they show the same."""
        frame, missing = np.asarray(given), find_no_data(given)
        frame = frame.copy() if missing is None else fill_no_data(frame, missing)
        if (frame.shape, frame.dtype) != (self._previous.shape, self._previous.dtype):
            self._start(frame)
        elif np.array_equal(frame, self._previous) and not self._shutter.closed_for:
            return self._last  # frozen: its noise must not count twice
        self._previous = frame

        (rows, columns), (height, width) = frame.shape, self._padded_shape
        values = less_level(frame, self._level)
        values = cv2.copyMakeBorder(
            values, 0, height - rows, 0, width - columns, cv2.BORDER_REFLECT
        )
        noise = noise_level(values[:rows, :columns])
        # A flat frame does not show the noise of its rounding.
        noise = max(noise, 1e-6 * float(np.ptp(values)) + 1e-12 if frame.dtype.kind == "f" else 0.3)
        if self._shutter.is_closed(values, noise):
            self._sensor.forget_pattern()  # the camera is measuring its own anew
            return self._last

        corrected, guide = self._sensor.corrected(values, noise)
        update = self._mean.add(corrected, guide, noise, history)
        self._sensor.learn(update, noise)
        mean = self._sharpened(update, LocalRange.of(corrected), _RANGE_MARGIN * noise)
        mean = self._steadied(mean[:rows, :columns], update, noise, history)
        left = cv2.pow(update.frames[:rows, :columns], -_NOISE_DECAY) * np.float32(noise)
        # A change that was let through is real, and the network must not take it for noise.
        left = np.minimum(left, _MOST_UNEVEN * typical(left))
        if self._resampled < 0.9:  # before a still camera, the sensor's own pattern is left too
            left = np.maximum(left, (1 - self._resampled) * noise_level(mean))
        self._last = Cleaned(mean, self._level, left)
        return self._last

    def _sharpened(self, update: Update, limits: LocalRange, margin: float) -> Frame:
        """Make up for the recent resampling, but invent no temperature outside the limits."""
        self._resampled += (update.resampled - self._resampled) / 8
        amount = _UNSHARP_AMOUNT * self._resampled
        soft = cv2.GaussianBlur(update.mean, (3, 3), _UNSHARP_BLUR)
        sharp = cv2.addWeighted(update.mean, 1 + amount, soft, -amount, 0)
        return cv2.min(cv2.max(sharp, limits.low - margin), limits.high + margin)

    def _steadied(self, mean: Frame, update: Update, noise: float, history: int) -> Frame:
        """Average the wobble of the camera's level, and hold a still picture still."""
        lag, most = (self._lag + update.drift) * (1 - 1 / history), _MOST_LAG * noise
        # A real jump is followed at once.
        self._lag = min(max(lag, -most), most) if 0 < abs(update.drift) < 2 * most else 0
        mean = mean - np.float32(self._lag)
        if update.resampled or update.frames.max() == 1:
            return mean
        return cv2.min(cv2.max(self._last.values, mean - _SLACK * noise), mean + _SLACK * noise)

    def _start(self, frame: Frame) -> None:
        if max(frame.shape) > _LARGEST_SIDE:
            raise FrameError(
                f"a video is limited to {_LARGEST_SIDE} pixels a side, unless history is 1"
            )
        shape = tuple(max(_SMALLEST_SIDE, round_up(side, CELL)) for side in frame.shape)
        self._padded_shape, self._level = shape, level(frame)
        self._resampled = self._lag = 0.0
        # The ends of 8-bit video are those of a display, which real targets reach.
        self._sensor = Sensor(shape, self._level if frame.itemsize > 1 else None)
        self._mean, self._shutter = RunningMean(shape), Shutter()
