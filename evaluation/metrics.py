"""Image quality against a truth.

Thermal frames have no natural peak, so the truth's own range stands in for it.
"""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame

_BEST_PSNR = 200.0  # a perfect match, kept finite for means and for JSON


def psnr(image: Frame, truth: Frame, peak: float | None = None) -> float:
    """Measure the peak signal-to-noise ratio in dB. Pixels with no data are left out."""
    error = np.nanmean(np.square(image.astype(np.float64) - truth)) / (peak or _range(truth)) ** 2
    return float(-10 * np.log10(max(error, 10 ** (-_BEST_PSNR / 10))))


def ssim(image: Frame, truth: Frame) -> float:
    """Measure structural similarity, with an 11x11 Gaussian window and the usual constants."""
    floor, span = np.nanmin(truth), _range(truth)
    x, y = ((plane.astype(np.float64) - floor) / span for plane in (image, truth))

    def local_mean(plane: Frame) -> Frame:
        return cv2.GaussianBlur(plane, (11, 11), 1.5)[5:-5, 5:-5]

    mean_x, mean_y = local_mean(x), local_mean(y)
    squares = mean_x**2 + mean_y**2
    variances = local_mean(x * x + y * y) - squares
    covariance: Frame = local_mean(x * y) - mean_x * mean_y
    luminance = (2 * mean_x * mean_y + 0.01**2) / (squares + 0.01**2)
    structure = (2 * covariance + 0.03**2) / (variances + 0.03**2)
    return float(np.nanmean(luminance * structure))


def _range(truth: Frame) -> float:
    return float(np.nanmax(truth)) - float(np.nanmin(truth))
