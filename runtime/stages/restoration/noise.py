"""Measuring a frame's noise from the frame alone."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame

# A second difference both ways is blind to slopes and stripes. The 6 keeps white noise's deviation.
_ACROSS = np.array([[1, -2, 1]], np.float32) / 6
_WINDOW = 8, 16  # responses down and across: 16 pixels a side
_QUIETEST = 0.3  # the share of windows that are taken to hold only noise
_FEWEST_NOISY = 0.1  # the share of windows below which a frame has no noise
_RMS_OVER_MEAN = 1.35  # sqrt(pi / 2), and a little for having chosen the quietest


def noise_level(frame: Frame) -> float:
    """Estimate the deviation of a float32 frame's noise. NaN marks pixels with no data."""
    if min(frame.shape) < 3:
        return 0.0
    # Neighbouring rows' responses share most of their pixels, so every other row says as much.
    down = cv2.scaleAdd(frame[1:-1:2], -2, cv2.add(frame[:-2:2], frame[2::2]))
    response = cv2.filter2D(down, -1, _ACROSS)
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
    rows, columns = _WINDOW
    down, across = max(1, len(plane) // rows), max(1, plane.shape[1] // columns)
    whole = plane[: down * rows, : across * columns]
    return cv2.resize(whole, (across, down), interpolation=cv2.INTER_AREA)
