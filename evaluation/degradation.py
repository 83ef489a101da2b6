"""From a frame taken as the truth to what a sensor with larger pixels would have seen."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np

from irsr.evaluation.scenes import log_uniform
from irsr.runtime.arrays import Burst, Frame, average_pool, exact_float
from irsr.runtime.contract import Contract
from irsr.runtime.errors import IrsrError
from irsr.runtime.stages import host_stages

#: The two ways to make a model's input from a truth.
CAMERA, POOL = "camera", "pool"
# Measured on native frames of uncooled cameras. The noise is a share of the frame's span, and the
# stripes are shares of the noise.
_SOFTNESS, _NOISE = (0.4, 1.0), (0.002, 0.02)
_COLUMN_STRIPES, _ROW_STRIPES = (0.1, 0.6), (0.0, 0.3)
_MEMORY = 0.0, 0.85  # the correlation of one frame's noise with the next one's


def chosen_degradation(contract: Contract, choice: str | None = None) -> str:
    """Check and return `choice`, or else the degradation that a model is meant for."""
    if choice not in (None, CAMERA, POOL):
        raise IrsrError(f"the degradation must be {CAMERA} or {POOL}, not {choice!r}")
    if choice == CAMERA and not contract.reference:
        raise IrsrError("the camera model moves too far for a model that has no reference frame")
    pooled = contract.is_burst or host_stages(contract).keeps_block_means
    return choice or (POOL if pooled else CAMERA)


def degrade(frame: Frame, scale: int) -> tuple[Frame, Frame]:
    """Return the pooled frame and its truth, cropped to match. Both are float, and unrounded."""
    rows, columns = (side // scale * scale for side in frame.shape)
    truth = frame[:rows, :columns].astype(exact_float(frame))
    # Pooled in float64: OpenCV's float32 sums are off by a few thousandths of a count.
    return average_pool(truth.astype(np.float64), scale).astype(truth.dtype), truth


def through_camera(frame: Frame, scale: int, rng: np.random.Generator) -> tuple[Frame, Frame]:
    """Degrade a frame until it is as soft, noisy and striped as a typical camera's."""
    burst, truth = filmed(frame, scale, 1, rng)
    return burst[0], truth


def filmed(frame: Frame, scale: int, count: int, rng: np.random.Generator) -> tuple[Burst, Frame]:
    """Film a frame with a typical hand-held camera. The first view lines up with the truth.

    The stripes and a third of the noise stay fixed on the sensor, and the rest lingers.
    """
    truth = degrade(frame, scale)[1]
    level, missing = float(np.nanmean(truth, dtype=float)), np.isnan(truth)
    # The truth has a lens's blur already. This much more makes it as wide in the larger pixels.
    blur = rng.uniform(*_SOFTNESS) * np.sqrt(scale**2 - 1)
    soft: Frame = cv2.GaussianBlur(np.where(missing, 0, truth - level).astype(float), (0, 0), blur)
    if missing.any():  # which must not spread
        soft /= np.where(missing, np.nan, cv2.GaussianBlur(1.0 - missing, (0, 0), blur))
    low = average_pool(soft, scale)
    noise = float(np.ptp(np.nanpercentile(truth, [1, 99]))) * log_uniform(rng, *_NOISE)
    stripes = sum(
        rng.normal(0, noise * rng.uniform(*strengths), shape)
        for shape, strengths in ((low.shape[1], _COLUMN_STRIPES), ((len(low), 1), _ROW_STRIPES))
    )
    grain = rng.normal(0, noise, (count, *low.shape))
    if count > 1:
        fixed = rng.normal(0, noise, low.shape)
        grain = (fixed + 2**0.5 * lingering(grain, rng.uniform(*_MEMORY))) / 3**0.5
    views = [low, *(average_pool(view, scale) for view in _wandering(soft, count - 1, rng))]
    return (np.add(views, level) + stripes + grain).astype(truth.dtype), truth


def lingering(grain: Burst, memory: float) -> Burst:
    """Make each frame's noise as like the last one's as a camera's own filter does, in place."""
    for earlier, later in zip(grain, grain[1:]):
        later[...] = memory * earlier + np.sqrt(1 - memory**2) * later
    return grain


def _wandering(scene: Frame, count: int, rng: np.random.Generator) -> Iterator[Frame]:
    """Yield views that drift, shake by a pixel and turn a little, each from where the last was."""
    centre, drift = np.divide(scene.shape[::-1], 2).tolist(), rng.normal(0, 0.7, 2)
    for *shift, turn in np.cumsum(rng.normal([*drift, 0], [1, 1, 0.05], (count, 3)), axis=0):
        move: Frame = cv2.getRotationMatrix2D(centre, turn, 1)
        move[:, 2] += shift
        edges, size = cv2.BORDER_REFLECT, scene.shape[::-1]
        yield cv2.warpAffine(scene.astype("f4"), move, size, None, cv2.INTER_LANCZOS4, edges)


def with_sensor_noise(
    frame: Frame, noise: float, stripes: float, rng: np.random.Generator
) -> Frame:
    """Add normal noise to each pixel, and a normal offset to each column, of those deviations."""
    grain = np.float32(noise) * rng.standard_normal(frame.shape, np.float32)
    return frame + grain + np.float32(stripes) * rng.standard_normal(frame.shape[1], np.float32)
