"""The cameras that a model trains on: many more kinds than it is scored on."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from irsr.evaluation.bursts import span
from irsr.evaluation.scenes import log_uniform
from irsr.runtime.arrays import Frame, average_pool
from irsr.training.recipe import Recipe

# A view has less range than its whole frame, so these are more than a frame's usual 0.2-2%.
_USUAL_NOISE, _HEAVY_NOISE = (0.0025, 0.035), (0.03, 0.12)
_USUAL_SOFTNESS, _SLIGHT_SOFTNESS = (0.38, 1.05), (0.0, 0.4)
_POINT_EMPHASIS = 5  # they are so few pixels that erasing them would cost almost nothing


class Shot(NamedTuple):
    """A training pair: what a camera delivered, and the scene that it saw."""

    frame: Frame
    truth: Frame
    #: How much more than usual an error counts at each pixel of the truth, if anywhere it does.
    emphasis: Frame | None = None


def photographed(truth: Frame, scale: int, recipe: Recipe, rng: np.random.Generator) -> Shot:
    """Shoot `truth` with a random camera whose pixels are `scale` times as large.

    The truth may gain small targets and thin lines, which must not be taken for noise.
    """

    def sometimes(chance: float) -> bool:
        return bool(rng.random() < chance)

    noise = span(truth) * log_uniform(rng, *(_HEAVY_NOISE if sometimes(0.05) else _USUAL_NOISE))
    softness = rng.uniform(*(_SLIGHT_SOFTNESS if sometimes(0.07) else _USUAL_SOFTNESS))
    if sometimes(recipe.sharp):
        softness, noise = 0, noise * sometimes(0.3)
    # The truth has a lens's blur already. This much more makes it as wide in the larger pixels.
    blur, emphasis = softness * np.sqrt(scale**2 - 1), None
    if blank := bool(noise) and sometimes(0.04):  # a wall or a clear sky
        truth = truth * np.float32(log_uniform(rng, 0.001, 0.05))
    if noise and sometimes(recipe.points * (3 if blank else 1)):
        points = _points(truth.shape, scale, blur, rng)
        truth = truth + np.float32(noise) * points
        emphasis = 1 + _POINT_EMPHASIS * np.minimum(np.abs(points) / 4, 1)
    if noise and sometimes(0.08):
        truth = truth + np.float32(noise) * _lines(truth.shape, scale, rng)

    frame = average_pool(cv2.filter2D(truth, -1, lens(blur, rng)) if blur else truth, scale)
    if noise:
        frame = _processed(frame + np.float32(noise) * sensor_noise(frame.shape, rng), noise, rng)
    return Shot(frame, truth, emphasis)


def _processed(frame: Frame, noise: float, rng: np.random.Generator) -> Frame:
    """What some cameras do to a frame before they hand it over."""
    if rng.random() < 0.08:  # sharpen it
        soft = cv2.GaussianBlur(frame, (0, 0), rng.uniform(0.7, 1.5))
        frame = frame + np.float32(rng.uniform(0.2, 1.2)) * (frame - soft)
    if rng.random() < 0.08:
        return _through_jpeg(frame, rng)
    if rng.random() < 0.15:  # round it to counts that are coarse beside the noise
        step = np.float32(noise * rng.uniform(0.5, 3))
        return np.rint(frame / step) * step
    return frame


def lens(blur: float, rng: np.random.Generator) -> Frame:
    """Draw a point spread function whose deviation is about `blur` of the truth's pixels."""
    reach = int(3 * blur) + 1
    y, x = np.mgrid[-reach : reach + 1, -reach : reach + 1] / blur
    kind, angle = rng.random(), rng.uniform(0, np.pi)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    radius = np.hypot(x, y)
    if kind < 0.12:  # out of focus
        spread = np.clip((1.85 - radius) * blur + 0.5, 0, 1)
    elif kind < 0.24:  # a tight core within a halo, as diffraction gives
        spread = (1 + radius**2 / 2) ** -2.5
    elif kind < 0.36:  # astigmatic
        stretch = rng.uniform(1, 1.4)
        spread = np.exp(-((along / stretch) ** 2 + (across * stretch) ** 2) / 2)
    elif kind < 0.44:  # smeared by movement, while the pixels warm and cool
        tail = np.maximum(np.abs(along) - rng.uniform(0.8, 2), 0)
        spread = np.exp(-(tail**2 + across**2) / (2 * 0.7**2))
    else:
        spread = np.exp(-(radius**2) / 2)
    return (spread / spread.sum()).astype(np.float32)


def sensor_noise(shape: tuple[int, ...], rng: np.random.Generator, deviation: float = 1) -> Frame:
    """Draw grain of that deviation, with stripes both ways."""
    grain: Frame = rng.standard_normal(shape, np.float32)
    if rng.random() < 0.1:  # as a camera's own filter leaves it
        grain = cv2.GaussianBlur(grain, (5, 5), rng.uniform(0.3, 0.7), None, rng.uniform(0.3, 0.7))
        grain = grain / grain.std()
    grain *= deviation
    for axis, usual in enumerate((0.35, 0.65)):
        strength = rng.uniform(0, 1.6 if rng.random() < 0.1 else usual)
        grain += np.expand_dims(strength * rng.standard_normal(shape[axis], np.float32), 1 - axis)
    return grain


def _points(shape: tuple[int, ...], scale: int, blur: float, rng: np.random.Generator) -> Frame:
    """Distant targets in units of the noise, which peak only a few times above it once blurred."""
    points, count = np.zeros(shape, np.float32), int(shape[0] * shape[1] / scale**2 / 250) + 1
    size = rng.uniform(0.15, 0.4) * scale
    peaks = np.exp(rng.uniform(np.log(4.5), np.log(10), count)) * rng.choice([-1, 1], count)
    area = 2 * np.pi * (size**2 + blur**2 + scale**2 / 12)
    points[rng.integers(shape[0], size=count), rng.integers(shape[1], size=count)] = peaks
    return cv2.GaussianBlur(points * np.float32(area), (0, 0), size)


def _lines(shape: tuple[int, ...], scale: int, rng: np.random.Generator) -> Frame:
    """Poles, wires and horizons that run right across, as stripes do, in units of the noise."""
    axis = int(rng.integers(2))
    profile = np.zeros(shape[axis], np.float32)
    for start in rng.integers(shape[axis], size=3):
        width = shape[axis] if rng.random() < 0.3 else int(rng.integers(scale, 3 * scale + 1))
        profile[start : start + width] += rng.uniform(6, 20) * rng.choice([-1, 1])
    return np.expand_dims(profile, 1 - axis)


def _through_jpeg(frame: Frame, rng: np.random.Generator) -> Frame:
    black, step = frame.min(), (np.ptp(frame) or 1) / np.float32(rng.uniform(120, 255))
    picture = np.rint((frame - black) / step).astype(np.uint8)
    quality = int(rng.integers(70, 98))
    _, encoded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE), np.float32) * step + black
