"""A generated night street in degrees Celsius: a picture that a person can judge by eye."""

from __future__ import annotations

import math

import cv2
import numpy as np

from irsr.evaluation.scenes import SUPERSAMPLING, photograph, texture
from irsr.runtime.arrays import Frame

_WIDTH, _HEIGHT, _KERB = 320, 256, 190


class _Canvas:
    """Draws in the frame's pixels, on a finer grid."""

    def __init__(self) -> None:
        sky = np.linspace(-4, 9, _HEIGHT * SUPERSAMPLING, dtype=np.float32)
        self.degrees = np.repeat(sky[:, None], _WIDTH * SUPERSAMPLING, axis=1)

    def polygon(self, degrees: float, *corners: tuple[float, float]) -> None:
        points = np.rint(np.array(corners) * SUPERSAMPLING).astype(np.int32)
        cv2.fillPoly(self.degrees, [points], (degrees,))

    def box(self, degrees: float, x: float, y: float, width: float, height: float) -> None:
        self.polygon(degrees, (x, y), (x + width, y), (x + width, y + height), (x, y + height))

    def line(self, degrees: float, x: float, y: float, dx: float, dy: float, width: float) -> None:
        start, end = (
            np.rint(np.array([[x, y], [x + dx, y + dy]]) * SUPERSAMPLING).astype(int).tolist()
        )
        cv2.line(self.degrees, start, end, (degrees,), round(width * SUPERSAMPLING))

    def disc(self, degrees: float, x: float, y: float, radius: float) -> None:
        self.line(degrees, x, y, 0, 0, 2 * radius)


def street(seconds: float = 0) -> Frame:
    """Draw the demo's thermal street scene at some moment. The car drives, and the people walk."""
    rng, canvas = np.random.default_rng(3), _Canvas()
    for left, width, top in ((6, 88, 70), (104, 74, 104), (214, 100, 56)):
        _house(canvas, rng, left, width, top)
    canvas.box(11, 0, _KERB, _WIDTH, _HEIGHT)
    canvas.line(14, 0, _KERB + 14, _WIDTH, 9, 2)
    canvas.line(15, 196, 24, 0, _KERB - 18, 2.5)
    for drop in (0, 9):
        canvas.line(13, 196, 28 + drop, -196, -19, 1)
        canvas.line(13, 196, 28 + drop, 124, -24, 1)
    for x, y, height, speed in ((176, 168, 44, -9), (226, 160, 62, 13), (282, 172, 36, -6)):
        stride = math.cos(6 * speed * seconds / height)
        _person(canvas, _travelled(x, speed * seconds, 20), y, height, stride)
    _car(canvas, _travelled(36, 30 * seconds, 110), 206)
    rows, columns = canvas.degrees.shape
    canvas.degrees += 0.25 * texture(rng, columns, rows, 14 * SUPERSAMPLING)
    return photograph(canvas.degrees, rng, blur=0.5, noise=0.05)


def _travelled(start: float, distance: float, margin: float) -> float:
    """Move along the street. What is `margin` beyond one side comes back from the other."""
    return (start + distance + margin) % (_WIDTH + 2 * margin) - margin


def _house(canvas: _Canvas, rng: np.random.Generator, left: int, width: int, top: int) -> None:
    canvas.box(rng.uniform(12, 15), left, top, width, _KERB - top)
    canvas.polygon(8, (left - 4, top), (left + width / 2, top - 26), (left + width + 4, top))
    for y in range(top + 9, _KERB - 24, 27):
        for x in range(left + 7, left + width - 16, 22):
            canvas.box(23, x, y, 14, 17)
            canvas.box(rng.uniform(15, 20), x + 2, y + 2, 10, 13)


def _car(canvas: _Canvas, x: float, y: float) -> None:
    canvas.polygon(19, (x + 16, y), (x + 30, y - 16), (x + 64, y - 16), (x + 80, y))
    canvas.polygon(9, (x + 23, y - 1), (x + 32, y - 13), (x + 62, y - 13), (x + 72, y - 1))
    canvas.box(21, x, y, 100, 17)
    for wheel in (x + 20, x + 80):
        canvas.disc(28, wheel, y + 18, 9.5)
        canvas.disc(17, wheel, y + 18, 4.5)


def _person(canvas: _Canvas, x: float, y: float, height: float, stride: float) -> None:
    unit = height / 8
    canvas.line(26, x, y + 1.9 * unit, 0, 2.1 * unit, 1.6 * unit)
    for side in (-1, 1):
        swing = side * unit * abs(stride)
        canvas.line(28, x + side * 0.8 * unit, y + 1.6 * unit, swing, 2.6 * unit, 0.5 * unit)
        canvas.line(27, x + side * 0.3 * unit, y + 4 * unit, swing, 4 * unit, 0.7 * unit)
    canvas.disc(33, x, y + 0.4 * unit, 0.6 * unit)
