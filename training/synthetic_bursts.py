"""Training bursts with a real camera's troubles: noise, stripes, drift, movement and bad frames."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.evaluation.bursts import camera_shift, displaced, span
from irsr.evaluation.scenes import texture
from irsr.runtime.arrays import Frame, average_pool
from irsr.runtime.contract import Contract


def troubled_burst(truth: Frame, contract: Contract, rng: np.random.Generator) -> Frame:
    """Make a burst of `truth`, with some of the troubles that the model should cope with."""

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

    views = [truth] + [displaced(truth, rng, shift, warp) for _ in range(count - 1)]
    if contract.any_frames and sometimes(0.15):
        _add_parallax(views, rng)
    if sometimes(0.15):
        _move_an_object(views, rng)
    if count > 1 and sometimes(0.1):  # unrelated, or a shutter
        views[rng.integers(1, count)] = np.rot90(truth, 2) * rng.integers(2)
    burst = np.stack([average_pool(view.astype(np.float32), contract.scale) for view in views])

    # A patch has less range than its frame, so this reaches well past the usual 1% of a frame's.
    noise = span(truth) * np.exp(rng.uniform(np.log(0.003), np.log(0.06))) * (not sometimes(0.12))
    burst += noise * rng.standard_normal(burst.shape, np.float32)
    if sometimes(0.2):  # a column's offset belongs to the sensor, and stays put as the scene moves
        burst += noise * rng.uniform(0, 0.7) * rng.standard_normal(burst.shape[-1], np.float32)
    if contract.reference and sometimes(0.3):
        burst[1:] += 3 * noise * rng.standard_normal((count - 1, 1, 1), np.float32)
    return burst


def _add_parallax(views: list[Frame], rng: np.random.Generator) -> None:
    """Part of the scene slides over the rest, a little further in each frame."""
    near = texture(rng, views[0].shape[1], len(views[0]), int(rng.integers(12, 60))) > 0.5
    step = rng.normal(0, 1, 2) * np.exp(rng.uniform(np.log(0.05), np.log(1.5)))
    for index, view in enumerate(views[1:], start=1):
        move = np.column_stack([np.eye(2), index * step])
        size, edges = view.shape[::-1], cv2.BORDER_REPLICATE
        slid = cv2.warpAffine(view, move, size, flags=cv2.INTER_CUBIC, borderMode=edges)
        np.copyto(view, slid, where=np.roll(near, (index * step[::-1]).astype(int), (0, 1)))


def _move_an_object(views: list[Frame], rng: np.random.Generator) -> None:
    """Something that crosses the supporting frames, and is not in the reference."""
    start, step = rng.uniform(0, 1, 2) * views[0].shape[::-1], rng.normal(0, 4, 2)
    radius, value = int(rng.integers(2, 24)), float(rng.normal(0, span(views[0])))
    for index, view in enumerate(views[1:]):
        cv2.circle(view, (start + index * step).astype(int).tolist(), radius, (value,), cv2.FILLED)
