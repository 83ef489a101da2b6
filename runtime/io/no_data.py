"""Pixels that hold no measurement: NaN, infinity, a masked array's mask, or a marker."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame

_LARGEST_MEASUREMENT = 1e30  # beyond it lie markers such as the float type's own limit
#: What maps are often bordered with, though no tag says so.
_USUAL_MARKERS = (-9999, -10000, -32767, -32768)
_FAR_BELOW = 1000  # how far under every other value one of those must lie to be a marker


def find_no_data(frame: Frame) -> Frame | None:
    """Return a mask of the pixels that hold no measurement, or None if there are none."""
    values, missing = np.asarray(frame), np.ma.getmask(frame)
    if values.dtype.kind != "u" and not _plainly_measured(values):
        missing = missing | ~(np.abs(values, dtype=np.float64) < _LARGEST_MEASUREMENT)
        others = values[~(missing | np.isin(values, _USUAL_MARKERS))]
        ceiling = float(others.min()) - _FAR_BELOW if others.size else 0
        missing |= np.isin(values, [marker for marker in _USUAL_MARKERS if marker <= ceiling])
    return np.asarray(missing) if missing.any() else None


def _plainly_measured(values: Frame) -> bool:
    """A quick test that nearly every frame passes. NaN fails it."""
    return float(values.min()) > max(_USUAL_MARKERS) and float(values.max()) < _LARGEST_MEASUREMENT


def fill_no_data(frame: Frame, missing: Frame) -> Frame:
    """Give each missing pixel its nearest measured neighbour's value, so that it cannot spread."""
    if missing.all():
        return np.zeros_like(frame)
    _, nearest = cv2.distanceTransformWithLabels(
        missing.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5, labelType=cv2.DIST_LABEL_PIXEL
    )
    # The labels count the measured pixels in reading order.
    return frame[~missing][np.asarray(nearest, np.int32) - 1]


def restore_no_data(result: Frame, marks: Frame | float, missing: Frame, scale: int) -> None:
    """Put `marks` back in each block of `result` whose source pixel is `missing`."""
    for row in range(scale):
        for column in range(scale):
            np.copyto(result[row::scale, column::scale], marks, where=missing, casting="unsafe")


def step_off_marker(result: Frame, source: Frame, marker: float) -> None:
    """Move each measured pixel that has landed on `marker` one step towards its source pixel."""
    scale, (rows, columns) = len(result) // len(source), np.nonzero(result == marker)
    landed, origins = result[rows, columns], source[rows // scale, columns // scale]
    if result.dtype.kind == "f":
        result[rows, columns] = np.nextafter(landed, origins)
    else:
        result[rows, columns] = landed + (origins > landed) - (origins < landed)
