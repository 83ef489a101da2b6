"""Measuring a frame's noise from the frame alone."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame

# Applied both ways, it is blind to slopes and to stripes, and keeps white noise's deviation.
_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32) / np.sqrt(6, dtype=np.float32)
_WINDOW = 16  # pixels a side
_QUIETEST = 0.3  # the share of windows that are taken to hold only noise
_FEWEST_NOISY = 0.1  # the share of windows below which a frame has no noise
_RMS_OVER_MEAN = 1.35  # sqrt(pi / 2), and a little for having chosen the quietest


def noise_level(frame: Frame) -> float:
    """Estimate the deviation of a float32 frame's noise. NaN marks pixels with no data."""
    if min(frame.shape) < 3:
        return 0.0
    response = cv2.sepFilter2D(frame, -1, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)
    windows = _window_means(np.abs(response, out=response))
    windows = known = windows[np.isfinite(windows)]
    if not known.all():
        # A saturated sky or a black border has no noise, and says nothing of the rest.
        windows = _window_means(response)[_window_means(np.sign(response)) > 0.5]
    if len(windows) <= _FEWEST_NOISY * len(known):
        return 0.0
    count = int(_QUIETEST * (len(windows) - 1)) + 1
    return _RMS_OVER_MEAN * float(np.partition(windows, count - 1)[:count].mean(dtype=float))


def _window_means(plane: Frame) -> Frame:
    down, across = (max(1, side // _WINDOW) for side in plane.shape)
    whole = plane[: down * _WINDOW, : across * _WINDOW]
    return cv2.resize(whole, (across, down), interpolation=cv2.INTER_AREA)
