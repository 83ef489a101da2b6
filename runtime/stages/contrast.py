"""Taking the level and the local contrast out of a frame, so that a graph sees about -1..1."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, resize

_HIGH_PASS = np.array([[-1, -1, -1], [-1, 8, -1], [-1, -1, -1]], np.float32) / 9
_NEIGHBOURS = np.ones((3, 3), np.uint8)
_SMALLEST_CONTRAST = np.float32(1e-30)  # only there to keep 0 / 0 out of flat regions


def level(frame: Frame) -> float:
    """Pick a typical pixel's value. Subtracting it is exact, and spares float32's precision."""
    sample = np.sort(frame[:: max(1, frame.shape[0] // 8), :: max(1, frame.shape[1] // 8)], None)
    return float(sample[sample.size // 2])


def high_pass(frame: Frame) -> Frame:
    """Subtract from each pixel the mean of the 3x3 around it."""
    return cv2.filter2D(frame, -1, _HIGH_PASS, borderType=cv2.BORDER_REPLICATE)


def cell_peaks(detail: Frame, cell: int) -> Frame:
    """Find the largest magnitude in each square of `cell` pixels a side."""
    strips = np.abs(detail).reshape(-1, cell, detail.shape[1]).max(axis=1)
    peaks = cv2.dilate(strips, np.ones((1, cell), np.uint8), anchor=(0, 0))[:, ::cell]
    return np.ascontiguousarray(peaks)


def local_contrast(detail: Frame, cell: int, packing: int) -> Frame:
    """Make a smooth envelope of the magnitude, with one value for each packed pixel.

    It is level around the strongest edge nearby, so that edge's profile is not distorted.
    """
    return envelope(cell_peaks(detail, cell), cell // packing)


def envelope(peaks: Frame, factor: int) -> Frame:
    """Turn the cells' peaks into the local contrast, with `factor` values to a cell's side."""
    smooth = cv2.blur(cv2.dilate(peaks, _NEIGHBOURS), (3, 3), borderType=cv2.BORDER_REPLICATE)
    return resize(np.maximum(smooth, _SMALLEST_CONTRAST), factor)
