"""Palettes, and the raw formats in which frames go out."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, average_pool

# Red, green and blue at evenly spaced levels.
_ANCHORS = {
    "white-hot": [(0, 0, 0), (255, 255, 255)],
    "black-hot": [(255, 255, 255), (0, 0, 0)],
    "ironbow": [
        *[(0, 0, 10), (35, 0, 130), (135, 0, 155), (200, 25, 125), (235, 80, 20)],
        *[(250, 140, 0), (255, 205, 20), (255, 255, 245)],
    ],
}
PALETTES = tuple(_ANCHORS)


class Palette:
    """Turns the 256 display levels into pixels of each output format."""

    def __init__(self, name: str = "white-hot") -> None:
        self.name, anchors = name, np.array(_ANCHORS[name])
        places = np.linspace(0, len(anchors) - 1, 256)
        channels = [np.interp(places, range(len(anchors)), each) for each in anchors.T]
        self._rgb = np.stack(channels, axis=1).round().astype(np.uint8)[:, None]
        self.is_grey = bool((anchors == anchors[:, :1]).all())
        # Each colour as a 2x2 block, for OpenCV to give its BT.601 video levels.
        planes = cv2.cvtColor(self._rgb.repeat(2, 0).repeat(2, 1), cv2.COLOR_RGB2YUV_I420).ravel()
        self._luma, self._chroma = planes[:1024:4].copy(), planes[1024:].reshape(2, 256)

    def gray(self, levels: Frame) -> Frame:
        return cv2.LUT(levels, self._rgb[:, 0, 0].copy())

    def rgb24(self, levels: Frame) -> Frame:
        return cv2.applyColorMap(levels, self._rgb)

    def bgr24(self, levels: Frame) -> Frame:
        return cv2.applyColorMap(levels, self._rgb[..., ::-1].copy())

    def nv12(self, levels: Frame) -> Frame:
        small = average_pool(levels, 2)
        chroma = cv2.merge([cv2.LUT(small, table) for table in self._chroma])
        return np.vstack([cv2.LUT(levels, self._luma), chroma.reshape(len(small), -1)])
