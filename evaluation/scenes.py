"""Generated thermal scenes, for training, calibration and checks that need no data."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, average_pool

SUPERSAMPLING = 3


def clutter(rng: np.random.Generator, width: int, height: int, *, ideal: bool = False) -> Frame:
    """Draw overlapping shapes of every size, about one unit apart in temperature.

    An `ideal` scene has a few flat shapes and a perfect lens. It teaches a network not to ring.
    """
    fine_width, fine_height = width * SUPERSAMPLING, height * SUPERSAMPLING
    canvas = np.zeros((fine_height, fine_width), np.float32)
    density = rng.uniform(0.3, 1.5) if ideal else log_uniform(rng, 1, 10)
    count = max(3, round(density * width * height / 1000))
    radii = SUPERSAMPLING * np.minimum(2.5 / rng.uniform(0.01, 1, count) ** 0.9, 120)
    lean = rng.choice([0, rng.normal(0, 4), rng.uniform(0, 90)])  # buildings share a direction
    snap = ideal and rng.random() < 0.5
    for radius in np.sort(radii * (3 if ideal else 1))[::-1]:
        _draw_shape(canvas, rng, radius, lean, snap)
    if ideal:
        return average_pool(canvas, SUPERSAMPLING)
    canvas *= 1 + 0.4 * texture(rng, fine_width, fine_height, 40 * SUPERSAMPLING)
    for grain in (2, 5, 14):
        grit = texture(rng, fine_width, fine_height, grain * SUPERSAMPLING)
        canvas += log_uniform(rng, 0.001, 0.02) * grain * grit
    noise = log_uniform(rng, 0.002, 0.05)
    return photograph(canvas, rng, blur=rng.uniform(0.35, 1.2), noise=noise)


def straight_edges(rng: np.random.Generator, side: int, pixel: int) -> Frame:
    """Draw one to three perfect steps right across, most of them between two `pixel`s."""
    places = np.arange(side) + 0.5
    angle = 0 if rng.random() < 0.7 else rng.normal(0, 0.15)
    across = places * np.cos(angle) + places[:, None] * np.sin(angle)
    edges = rng.uniform(0.1, 0.9, rng.integers(1, 4)) * side
    if rng.random() < 0.7:
        edges = (edges / pixel).round() * pixel
    steps = [rng.normal() * np.clip(across - edge + 0.5, 0, 1) for edge in edges]
    return np.sum(steps, axis=0, dtype=np.float32)


def texture(rng: np.random.Generator, width: int, height: int, grain: int) -> Frame:
    """Make smooth noise whose features are about `grain` pixels across."""
    coarse = rng.standard_normal((height // grain + 2, width // grain + 2), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _draw_shape(
    canvas: Frame, rng: np.random.Generator, radius: float, lean: float, snap: bool
) -> None:
    centre = rng.uniform(0, 1, 2) * canvas.shape[::-1]
    warmth = rng.laplace(0, 0.6)
    angle = lean + 90 * rng.integers(2) if rng.random() < 0.7 else rng.uniform(0, 180)
    along = np.array([np.cos(np.deg2rad(angle)), np.sin(np.deg2rad(angle))])
    across = np.array([-along[1], along[0]])
    # Corners land on whole sensor pixels when snapped: the sharpest step that a frame can hold.
    grid = 2 * SUPERSAMPLING if snap else 1

    def bar(middle: Frame, length: float, breadth: float) -> None:
        signs = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
        corners = middle + signs[:, :1] * length * along + signs[:, 1:] * breadth * across
        if snap:
            left, top = (corners.min(axis=0).clip(0) // grid * grid).astype(int)
            right, bottom = (corners.max(axis=0).clip(0) // grid * grid).astype(int)
            canvas[top:bottom, left:right] = warmth
        else:
            cv2.fillConvexPoly(canvas, (corners * 16).astype(np.int32), (warmth,), shift=4)

    kind = rng.random()
    if kind < 0.35:
        bar(centre, radius * rng.uniform(1, 2), radius * rng.uniform(0.3, 1))
    elif kind < 0.5:  # a wire or a pole
        bar(centre, radius * 5, SUPERSAMPLING * rng.uniform(0.3, 2))
    elif kind < 0.58:  # railings, tiles or rows of windows
        pitch = SUPERSAMPLING * rng.uniform(4, 14)
        breadth = pitch * rng.uniform(0.1, 0.35)
        for offset in np.arange(-radius - pitch, radius + pitch, pitch):
            bar(centre + offset * across, radius * 1.5, breadth)
    elif kind < 0.8:
        axes = 2 * radius, 2 * radius * rng.uniform(0.3, 1)
        cv2.ellipse(canvas, (tuple(centre), axes, float(angle)), (warmth,), cv2.FILLED)
    else:
        corners = centre + rng.normal(0, radius, (rng.integers(3, 7), 2))
        cv2.fillPoly(canvas, [corners.astype(np.int32)], (warmth,))


def photograph(canvas: Frame, rng: np.random.Generator, blur: float, noise: float) -> Frame:
    """Imitate an uncooled camera: lens blur (in pixels), pixel area, noise and column stripes."""
    frame = average_pool(cv2.GaussianBlur(canvas, (0, 0), blur * SUPERSAMPLING), SUPERSAMPLING)
    frame += noise * rng.standard_normal(frame.shape, np.float32)
    frame += noise * rng.uniform(0, 0.5) * rng.standard_normal(frame.shape[1], np.float32)
    return frame
