"""Frames side by side as a picture for people. Nothing here is a measurement."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame

_CAPTION_HEIGHT, _GAP = 34, 6


def side_by_side(panels: dict[str, Frame], width: int) -> bytes:
    """A PNG of captioned frames on one colour scale, each shown `width` pixels wide, unsmoothed."""
    coldest, hottest = np.percentile(next(iter(panels.values())), [0.05, 99.95])
    pictures = []
    for caption, frame in panels.items():
        levels = np.clip(255 * (frame - coldest) / (hottest - coldest or 1), 0, 255).astype(
            np.uint8
        )
        size = width, width * frame.shape[0] // frame.shape[1]
        enlarged = cv2.resize(levels, size, interpolation=cv2.INTER_NEAREST)
        coloured = cv2.applyColorMap(enlarged, cv2.COLORMAP_INFERNO)
        picture = np.pad(coloured, ((_CAPTION_HEIGHT, 0), (0, _GAP), (0, 0)))
        white = 255, 255, 255
        cv2.putText(picture, caption, (8, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.7, white, 1, cv2.LINE_AA)
        pictures.append(picture)
    return cv2.imencode(".png", np.hstack(pictures)[:, :-_GAP])[1].tobytes()
