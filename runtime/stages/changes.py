"""Telling a faint change in the scene from noise, so that averaging frames does not erase it."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.stages.contrast import high_pass
from irsr.runtime.stages.registration import typical

_TARGET_BLUR = 0.8  # pixels: about what a lens makes of a point
_DEVIATION_OVER_MEDIAN = 1.48  # of normal values' magnitudes
_DOUBT = 1.2  # deviations, from where a change may be real to where it surely is
_TEXTURE_SHARE = 0.03  # of the detail's energy, which aliasing and errors of flow explain
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def smoothed_change(difference: Frame) -> Frame:
    """Filter the difference between two views of a scene, to bring out a small target."""
    return cv2.GaussianBlur(difference, (5, 5), _TARGET_BLUR)


def deviation(plane: Frame) -> float:
    """Estimate the deviation of a plane that is mostly noise around zero."""
    return _DEVIATION_OVER_MEDIAN * typical(plane, np.abs)


def local_texture(frame: Frame) -> Frame:
    """Measure the mean size of the finest detail around each pixel."""
    return cv2.blur(np.abs(high_pass(frame)), (5, 5))


def unchanged(change: Frame, noise: float, texture: Frame, certain: float) -> Frame:
    """Give 1 where noise and texture explain a smoothed change, and 0 at `certain` times that."""
    allowed = cv2.magnitude(_TEXTURE_SHARE**0.5 * texture, np.full_like(texture, noise)) + 1e-30
    surprise = cv2.dilate(np.abs(change) / allowed, _NEIGHBOURS)
    return np.clip((certain - surprise) / _DOUBT, 0, 1)
