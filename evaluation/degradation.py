"""From a frame taken as the truth to what a sensor with larger pixels would have seen."""

from __future__ import annotations

import numpy as np

from irsr.runtime.arrays import Frame, average_pool, exact_float


def degrade(frame: Frame, scale: int) -> tuple[Frame, Frame]:
    """The pooled frame and its truth, cropped to match. Both are float, so nothing is rounded."""
    rows, columns = (side // scale * scale for side in frame.shape)
    truth = frame[:rows, :columns].astype(exact_float(frame))
    # Pooled in float64: OpenCV's float32 sums are off by a few thousandths of a count.
    return average_pool(truth.astype(np.float64), scale).astype(truth.dtype), truth


def with_sensor_noise(
    frame: Frame, noise: float, stripes: float, rng: np.random.Generator
) -> Frame:
    """Adds normal noise to each pixel, and a normal offset to each column, of those deviations."""
    grain = np.float32(noise) * rng.standard_normal(frame.shape, np.float32)
    offsets = np.float32(stripes) * rng.standard_normal(frame.shape[1], np.float32)
    noisy: Frame = frame + grain + offsets
    return noisy
