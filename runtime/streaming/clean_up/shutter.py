"""Noticing when a camera closes its shutter to calibrate itself."""

from __future__ import annotations

import numpy as np

from irsr.runtime.arrays import Frame, average_pool
from irsr.runtime.stages.registration import CELL, typical

_LONGEST = 30  # frames, after which a flat view is taken to be the scene
_FLAT, _FAINT = 3, 0.05  # the most contrast of a shutter: in noise deviations, or of the scene's


class Shutter:
    """Follows a video. A shutter is a flat frame that suddenly replaces most of a scene."""

    def __init__(self) -> None:
        self._scene: Frame | None = None
        #: How many frames in a row have shown it.
        self.closed_for = 0

    def is_closed(self, frame: Frame, noise: float) -> bool:
        """Take in the next frame, and return whether it shows the shutter."""
        cells = average_pool(frame, CELL)
        if self._scene is not None and self.closed_for < _LONGEST:
            before, now = _contrast(self._scene), _contrast(cells)
            is_flat = now <= max(_FLAT * noise, _FAINT * before) and before > 3 * now
            if is_flat and typical(cells - self._scene, np.abs) > 2 * noise:
                self.closed_for += 1
                return True
        self._scene, self.closed_for = cells, 0
        return False


def _contrast(cells: Frame) -> float:
    """Measure the range, leaving out the few cells that dead pixels may have moved."""
    ordered, few = np.sort(cells, axis=None), cells.size // 30
    return float(ordered[-1 - few] - ordered[few])
