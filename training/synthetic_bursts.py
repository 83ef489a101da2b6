"""Training bursts with a real camera's troubles: noise, stripes, drift, movement and bad frames."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.evaluation.bursts import camera_shift, displaced, span
from irsr.evaluation.degradation import lingering
from irsr.evaluation.scenes import log_uniform, texture
from irsr.runtime.arrays import Burst, Frame, average_pool
from irsr.runtime.contract import Contract
from irsr.training.cameras import Shot, lens, sensor_noise
from irsr.training.recipe import Recipe

_SOFTNESS, _NOISE = (0.35, 1.05), (0.003, 0.05)  # the noise, of a view's span
_TARGET_EMPHASIS = 5  # they are so few pixels that erasing them would cost almost nothing


def troubled_burst(truth: Frame, contract: Contract, rng: np.random.Generator) -> Burst:
    """Pool views of `truth` with white noise, and some of the troubles that bursts have."""
    burst = _views(truth, contract, rng)
    # A patch has less range than its frame, so this reaches well past the usual 1% of a frame's.
    noise = span(truth) * np.exp(rng.uniform(np.log(0.003), np.log(0.06))) * (rng.random() >= 0.12)
    burst += noise * rng.standard_normal(burst.shape, np.float32)
    if rng.random() < 0.2:  # a column's offset belongs to the sensor, and stays as the scene moves
        burst += noise * rng.uniform(0, 0.7) * rng.standard_normal(burst.shape[-1], np.float32)
    if contract.reference and rng.random() < 0.3:
        burst[1:] += 3 * noise * rng.standard_normal((len(burst) - 1, 1, 1), np.float32)
    return burst


def filmed_burst(
    truth: Frame, contract: Contract, recipe: Recipe, rng: np.random.Generator
) -> Shot:
    """Film `truth` through a random lens, with noise that lingers and a pattern that stays."""
    scale, noise = contract.scale, np.float32(span(truth) * log_uniform(rng, *_NOISE))
    if blank := rng.random() < 0.08:  # a wall or a clear sky
        truth = truth * np.float32(log_uniform(rng, 0.001, 0.05))
    if rng.random() < recipe.sharp:
        burst = _views(truth, contract, rng)
        burst += noise * rng.standard_normal(burst.shape, np.float32)
    else:
        soft = cv2.filter2D(truth, -1, lens(rng.uniform(*_SOFTNESS) * np.sqrt(scale**2 - 1), rng))
        burst = _views(soft, contract, rng, reach=rng.uniform(1, 3))
        fixed = np.float32(rng.uniform(0, 0.5))  # its share of the noise's variance
        grain = rng.standard_normal(burst.shape, np.float32)
        if rng.random() < 0.2:  # stripes that change from frame to frame
            grain = np.stack([sensor_noise(frame.shape, rng) for frame in burst])
        burst += noise * np.sqrt(1 - fixed) * lingering(grain, rng.uniform(0, 0.9))
        burst += noise * sensor_noise(burst.shape[1:], rng, float(np.sqrt(fixed)))
    if rng.random() < 0.3:
        burst[1:] += 3 * noise * rng.standard_normal((len(burst) - 1, 1, 1), np.float32)
    targets = np.zeros_like(truth)
    if blank or rng.random() < recipe.points:
        targets = _targets(truth.shape, scale, rng)
        step = rng.normal(0, 1.5 * scale, 2)
        for index, frame in enumerate(burst):
            frame += noise * average_pool(
                np.roll(targets, tuple((index * step).astype(int)), (0, 1)), scale
            )
    emphasis = 1 + _TARGET_EMPHASIS * np.minimum(np.abs(targets) / 3, 1)
    return Shot(burst, truth + noise * targets, emphasis)


def _targets(shape: tuple[int, ...], scale: int, rng: np.random.Generator) -> Frame:
    """Draw small, faint targets in units of the noise."""
    targets = np.zeros(shape, np.float32)
    for _ in range(targets.size // (700 * scale**2) + 1):
        top, left = rng.integers(shape) // (pitch := rng.choice([1, scale])) * pitch
        height, width = rng.integers(1, 4, 2).clip(rng.integers(1, 3)) * scale
        targets[top : top + height, left : left + width] = log_uniform(rng, 3.3, 8) * rng.choice(
            [-1, 1]
        )
    return cv2.GaussianBlur(targets, (0, 0), log_uniform(rng, 0.03, 0.6) * scale)


def _views(truth: Frame, contract: Contract, rng: np.random.Generator, reach: float = 1) -> Burst:
    """Pool views of `truth` from a camera that moves `reach` times as far as is usual."""

    def sometimes(chance: float) -> bool:
        return bool(rng.random() < chance)

    count = contract.frames
    if contract.any_frames and sometimes(0.3):
        count = 1 if sometimes(0.35) else int(rng.integers(2, 2 * contract.frames))
    shift, warp = camera_shift(contract)
    if sometimes(0.07):  # on a tripod
        shift, warp = rng.uniform(0, 0.3), 0.0
    elif contract.any_frames and sometimes(0.08):  # rough enough for the flow to fail in places
        shift, warp = 3 * shift, rng.uniform(2, 6)

    views = [truth] + [displaced(truth, rng, reach * shift, warp) for _ in range(count - 1)]
    if contract.any_frames and sometimes(0.15):
        _add_parallax(views, rng)
    if sometimes(0.15):
        _move_an_object(views, rng)
    if count > 1 and sometimes(0.1):  # unrelated, or a shutter
        views[rng.integers(1, count)] = np.rot90(truth, 2) * rng.integers(2)
    return np.stack([average_pool(view.astype(np.float32), contract.scale) for view in views])


def _add_parallax(views: list[Frame], rng: np.random.Generator) -> None:
    """Part of the scene slides over the rest, a little further in each frame."""
    near = texture(rng, views[0].shape[1], len(views[0]), int(rng.integers(12, 60))) > 0.5
    step = rng.normal(0, 1, 2) * np.exp(rng.uniform(np.log(0.05), np.log(1.5)))
    for index, view in enumerate(views[1:], start=1):
        move = np.column_stack([np.eye(2), index * step])
        size, edges = view.shape[::-1], cv2.BORDER_REPLICATE
        slid = cv2.warpAffine(view, move, size, flags=cv2.INTER_CUBIC, borderMode=edges)
        shift = tuple((index * step[::-1]).astype(int))
        np.copyto(view, slid, where=np.roll(near, shift, (0, 1)))


def _move_an_object(views: list[Frame], rng: np.random.Generator) -> None:
    """Something that crosses the supporting frames, and is not in the reference."""
    start, step = rng.uniform(0, 1, 2) * views[0].shape[::-1], rng.normal(0, 4, 2)
    radius, value = int(rng.integers(2, 24)), float(rng.normal(0, span(views[0])))
    for index, view in enumerate(views[1:]):
        cv2.circle(view, (start + index * step).astype(int).tolist(), radius, (value,), cv2.FILLED)
