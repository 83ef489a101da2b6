"""The clean-up that the EIRSR paper folds into its network: a guided filter, then sharpening."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, less_level


def guided_filter(frame: Frame, flatten_below: float, radius: int = 2) -> Frame:
    """Apply He, Sun and Tang's filter, guided by the frame itself.

    A window whose deviation is well under `flatten_below` is flattened, and an edge is kept.
    """

    def mean(plane: Frame) -> Frame:
        return cv2.blur(plane, (2 * radius + 1,) * 2)

    level = float(frame.mean())
    centred = less_level(frame, level) / np.float32(flatten_below or 1)
    local = mean(centred)
    variance = np.maximum(mean(centred * centred) - local * local, 0)
    kept = variance / (variance + 1)
    filtered: Frame = (mean(kept) * centred + mean((1 - kept) * local)) * (flatten_below or 1)
    return filtered + level


def sharpened(frame: Frame, amount: float) -> Frame:
    """Subtract `amount` times the frame's Laplacian."""
    return frame - np.float32(amount) * cv2.Laplacian(frame, -1)
