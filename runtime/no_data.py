"""Pixels that hold no measurement: NaN, infinity, or a marker near the float type's limit."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame

_LARGEST_MEASUREMENT = np.float64(1e30)


def find_no_data(frame: Frame) -> Frame | None:
    """A mask of such pixels, or None if there are none."""
    if frame.dtype.kind != "f" or float(np.abs(frame).max()) < _LARGEST_MEASUREMENT:
        return None
    return ~(np.abs(frame, dtype=np.float64) < _LARGEST_MEASUREMENT)


def fill_no_data(frame: Frame, missing: Frame) -> Frame:
    """Give each missing pixel its nearest measured neighbour's value, so that it cannot spread."""
    if missing.all():
        return np.zeros_like(frame)
    _, nearest = cv2.distanceTransformWithLabels(
        missing.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5, labelType=cv2.DIST_LABEL_PIXEL
    )
    return frame[~missing][nearest - 1]  # labels count the measured pixels in reading order


def restore_no_data(result: Frame, marks: Frame | float, missing: Frame, scale: int) -> None:
    for row in range(scale):
        for column in range(scale):
            np.copyto(result[row::scale, column::scale], marks, where=missing, casting="unsafe")
