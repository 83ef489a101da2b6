"""Taking the level and the local contrast out of a frame, so that a graph sees about -1..1."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, Tensor, resize

_HIGH_PASS = np.array([[-1, -1, -1], [-1, 8, -1], [-1, -1, -1]], np.float32) / 9
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_SMALLEST_CONTRAST = np.float32(1e-30)  # only there to keep 0 / 0 out of flat regions


def level(frame: Frame) -> float:
    """A typical pixel's own value: taking it away is exact, and spares float32's precision."""
    sample = np.sort(frame[:: max(1, frame.shape[0] // 8), :: max(1, frame.shape[1] // 8)], None)
    return float(sample[sample.size // 2])


def high_pass(frame: Frame) -> Frame:
    """Each pixel less the mean of the 3x3 around it."""
    return cv2.filter2D(frame, -1, _HIGH_PASS, borderType=cv2.BORDER_REPLICATE)


def cell_peaks(detail: Frame, cell: int) -> Frame:
    """The largest magnitude in each square of `cell` pixels a side."""
    strips = np.abs(detail).reshape(-1, cell, detail.shape[1]).max(axis=1)
    peaks = cv2.dilate(strips, np.ones((1, cell), np.uint8), anchor=(0, 0))[:, ::cell]
    return np.ascontiguousarray(peaks)


def local_contrast(detail: Frame, cell: int, packing: int) -> Frame:
    """A smooth envelope of the magnitude, one value for each packed pixel.

    It is level around the strongest edge nearby, so that edge's profile is not distorted.
    """
    return envelope(cell_peaks(detail, cell), cell // packing)


def envelope(peaks: Frame, factor: int) -> Frame:
    """The local contrast, from the cells' peaks, with `factor` values to a cell's side."""
    smooth = cv2.blur(cv2.dilate(peaks, _NEIGHBOURS), (3, 3), borderType=cv2.BORDER_REPLICATE)
    return resize(np.maximum(smooth, _SMALLEST_CONTRAST), factor)


def training_units(detail: Tensor, contrast: Frame) -> tuple[Tensor, float]:
    """The contrast to divide a target by, and the RMS of the detail that the base misses."""
    base_error = max(float(detail.std(dtype=np.float64)), 1e-4 * float(contrast.max()))
    # Bounded below, because a frame can be flat where its truth is not.
    return np.maximum(contrast, 1e-4 * base_error)[None, None], base_error
