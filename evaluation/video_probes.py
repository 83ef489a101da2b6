"""What a video's clean-up does to simple footage. The noise has a deviation of 1."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, average_pool
from irsr.runtime.stages.registration import pixel_grid, sample

#: Enlarges a video's frames in order, as `Upscaler.video` does.
EnlargeVideo = Callable[[Iterable[Frame]], Iterable[Frame]]


def hand_held(scene: Frame, count: int, margin: int = 16, seed: int = 0) -> Iterator[Frame]:
    """Yield views of a float32 scene that wander by about a pixel a frame, within its margin."""
    rng, place = np.random.default_rng(seed), np.zeros(2, np.float32)
    grid = pixel_grid(scene.shape)[margin:-margin, margin:-margin]
    for _ in range(count):
        place = (0.95 * place + rng.normal(0, 0.8, 2)).clip(-margin, margin).astype(np.float32)
        yield sample(scene, grid + place, cv2.INTER_LANCZOS4)


def noisy(frames: Iterable[Frame], seed: int = 1) -> Iterator[Frame]:
    """Add new white noise to each frame."""
    rng = np.random.default_rng(seed)
    return (frame + rng.standard_normal(frame.shape, np.float32) for frame in frames)


def flicker(frames: Iterable[Frame]) -> float:
    """Measure the median, over pixels, of the deviation of the change from frame to frame."""
    return float(np.median(np.diff(np.array(list(frames), np.float32), axis=0).std(axis=0)))


def moving_point_kept(enlarge: EnlargeVideo, background: Frame, peak: float, blur: float) -> float:
    """Measure the share of its peak that a point keeps as it moves 2 pixels a frame."""
    points, places = np.zeros_like(background), np.s_[12:-12:24, 12:-12:40]
    points[places] = 1
    points = cv2.GaussianBlur(points, (0, 0), blur)
    points = points * np.float32(peak / points.max())
    video = [background + np.roll(points, 2 * step, axis=1) for step in range(-19, 1)]
    with_points, without = (list(enlarge(noisy(each)))[-1] for each in (video, [background] * 20))
    added = average_pool(with_points - without, len(without) // len(background))
    return float(added[places].mean()) / peak
