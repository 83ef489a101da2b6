"""A mean of recent frames that follows the camera's motion.

Resampling the mean for every frame would blur it. So it stays on a grid of its own, twice as fine
as the frames', and moves only by whole steps of that. Each frame is predicted from it, and a share
of the error is carried back to it.
"""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, average_pool, resize
from irsr.runtime.stages.changes import deviation, local_texture, smoothed_change, unchanged
from irsr.runtime.stages.registration import CELL, QuickRegistrar, pixel_grid, sample, typical

_CERTAIN = 4.7  # deviations, from which a change is taken to be real
_FILTERED, _BURSTS = 0.7, 0.47  # of the noise within one frame
_FINE_SHARE = 0.22  # of the unsmoothed error, which catches a change in the finest detail
_RESAMPLING_ERROR = 0.12  # of the texture, by which a moved prediction is wrong
_MOST_BEND = 2.0  # pixels that the grids may differ by, before the mean takes the frame's grid
# How much better than standing still the flow must explain a frame: to start, and to go on.
_BETTER = 1.15, 1.03
_SAME_SCENE = 0.4  # the share of a frame that must match, or else there has been a cut


class Update(NamedTuple):
    """The result of one frame, on that frame's own grid."""

    mean: Frame
    #: How many frames each pixel averages.
    frames: Frame
    #: The frame less its prediction.
    error: Frame
    #: How far the level of the whole frame has just moved.
    drift: float = 0
    resampled: bool = False
    #: How many pixels each cell's scene has moved since the last frame, if the camera surely has.
    motion: Frame | None = None


class RunningMean:
    """Averages float32 frames of one `shape`, whose sides are multiples of `CELL`."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._last: Update | None = None
        self._grid = pixel_grid(shape)
        self._whole_grid = self._grid.astype(np.int16)
        self._fine_grid = pixel_grid([2 * side for side in shape]).astype(np.int16)
        #: Where each of the frame's pixels lies on the fine grid.
        self._on_fine = 2 * self._grid + 0.5
        self._fine: Frame = np.zeros(self._fine_grid.shape[:2], np.float32)
        #: How far on each of the last frame's cells lies in `_fine`, in the frame's pixels.
        self._flow = average_pool(0 * self._grid, CELL)

    def add(self, frame: Frame, guide: Frame, noise: float, history: int) -> Update:
        """Take in a frame. `guide` is the same, less any lone pixels that would mislead a flow."""
        if (last := self._last) is None:
            return self._restart(frame)
        flow = QuickRegistrar(guide, self._grid).flow(average_pool(self._fine, 2))
        predicted = sample(self._fine, self._on_fine + resize(2 * flow, CELL), cv2.INTER_LINEAR)
        moved, still = (_misfit(guide, each) for each in (predicted, last.mean))
        # On a blank wall a flow follows the noise, so it has to earn its place.
        most = 4 * typical(still)  # so that one moving object cannot decide it
        before, after = (np.minimum(each, most).mean() for each in (still, moved))
        if resampled := bool(before > _BETTER[last.resampled] * after):
            count = _moved(last.frames, self._whole_grid, flow - self._flow)
        else:
            predicted, count = last.mean, last.frames
        gain, offset = _response(guide, predicted, noise)
        predicted = cv2.addWeighted(predicted, gain, predicted, 0, offset)

        error, texture = frame - predicted, local_texture(predicted)
        if (kept := _kept(error, texture * (resampled / 2), noise)).mean() < _SAME_SCENE:
            return self._restart(frame)
        # As in a Kalman filter: the prediction's variance, in units of the noise's.
        doubt = 1 / (np.minimum(count, history - 1) + np.float32(1e-6))
        if resampled:
            doubt += np.square(np.minimum(texture, 1e3 * noise) * (_RESAMPLING_ERROR / noise))
        share = np.maximum(doubt / (1 + doubt), 1 - kept)
        correction = error * share
        motion = _sure_motion(flow - self._flow, still > 1.5 * moved) if resampled else None
        self._last = Update(
            predicted + correction, 1 / share, error, offset * (gain == 1), resampled, motion
        )
        if not (resampled and self._carried_back(correction, flow, gain, offset)):
            self._take_grid_of(self._last.mean)
        return self._last

    def _carried_back(self, correction: Frame, flow: Frame, gain: float, offset: float) -> bool:
        """Move the mean after the frame and correct it, unless their grids differ too much."""
        steps = np.rint([2 * typical(each) for each in cv2.split(flow)]).astype(np.float32)
        self._flow = flow - steps / 2
        if np.mean(np.abs(self._flow) > _MOST_BEND) > 0.05:
            return False
        size = self._fine.shape[::-1]
        moved = cv2.getRectSubPix(self._fine, size, (np.add(size, -1) / 2 + steps).tolist())
        back = _moved(resize(correction, 2, cv2.INTER_CUBIC), self._fine_grid, -2 * self._flow)
        self._fine = cv2.addWeighted(moved, gain, back, 1, offset, moved)
        return True

    def _take_grid_of(self, mean: Frame) -> None:
        self._fine, self._flow = resize(mean, 2, cv2.INTER_CUBIC), np.zeros_like(self._flow)

    def _restart(self, frame: Frame) -> Update:
        self._take_grid_of(frame)
        self._last = Update(frame, np.ones_like(frame), np.zeros_like(frame))
        return self._last


def _moved(plane: Frame, grid: Frame, flow: Frame) -> Frame:
    """Move each cell of a plane by whole pixels. Whatever comes from outside it is 0."""
    steps, side = np.rint(flow).astype(np.int16), len(plane) // len(flow)
    # Each (x, y) is repeated as one value, several times faster than OpenCV enlarges pairs.
    pairs = steps.view(np.int32)[..., 0].repeat(side, axis=1).repeat(side, axis=0)
    positions = grid + pairs.view(np.int16).reshape(grid.shape)
    return cv2.remap(plane, positions, None, cv2.INTER_NEAREST)


def _kept(error: Frame, texture: Frame, noise: float) -> Frame:
    """Return how far each pixel's past can be trusted, from 0 to 1."""
    change = smoothed_change(error)
    usual = deviation(change)
    # A camera that filters its own noise over time lets it through in rare bursts.
    if deviation(error) < _FILTERED * noise:
        usual = max(usual, _BURSTS * noise)
    usual = min(usual, 1.5 * noise)  # or a change all over the frame could pass for noise
    size = np.maximum(np.abs(change), np.abs(error) * _FINE_SHARE)
    return unchanged(size, usual, texture, _CERTAIN)


def _misfit(frame: Frame, prediction: Frame) -> Frame:
    """Measure each cell's error in a prediction, at a scale where noise counts for little."""
    error = average_pool(frame - prediction, 2)
    return average_pool(np.abs(error - np.float32(typical(error))), CELL // 2)


def _response(frame: Frame, predicted: Frame, noise: float) -> tuple[float, float]:
    """Fit the change in a camera's gain and level. The gain is 1 unless that is clearly wrong."""
    now, before = (average_pool(each, CELL).astype(float) for each in (frame, predicted))
    change = now - before
    if (spread := deviation(change - (offset := typical(change)))) < noise / 2:
        return 1, offset
    centred = before - before.mean()
    slope = float(np.sum(change * centred) / (np.sum(centred**2) or 1))
    rest = change - slope * before
    is_clear = 1.6 * deviation(rest - typical(rest)) < spread
    return (1 + slope, typical(rest)) if is_clear else (1, offset)


def _sure_motion(flow: Frame, better: Frame) -> Frame | None:
    """Return each cell's motion, if most cells move and many are `better` explained for it."""
    across, down = cv2.split(flow)
    is_sure = np.hypot(typical(across), typical(down)) > 0.5 and better.mean() > 0.1
    return cv2.magnitude(across, down) if is_sure else None
