"""From counts to the 256 levels that a screen shows. The network never sees any of this."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import IrsrError

_COUNTS = np.arange(1 << 16, dtype=np.float32)
_WHITE = 255
_SAMPLES = 20_000
# Shares of the pixels. They are finer at the ends, which is where a small hot object lands.
_TAIL = np.array([0, 0.001, 0.005, 0.015])
_SHARES = np.concatenate([_TAIL, np.linspace(0, 1, 33)[1:-1], 1 - _TAIL[::-1]])
# Beside the plateau, a little linear contrast, so that thinly filled ranges are not flat.
_LINEAR_SHARE, _MOST_LINEAR = 0.3, 0.03
# When these quantiles all move by more than those shares of their span at once, the camera's level
# has jumped. When most move, each its own way, there has been a cut or a change of gain.
_MIDDLE, _JUMP, _CUT = np.linspace(0.15, 0.85, 8), 0.04, 0.15


@dataclass(frozen=True)
class Mapping:
    """How counts become the levels that a screen shows."""

    #: `plateau`, `percentile` or `locked`.
    method: str = "plateau"
    #: The percentiles, or for `locked` the counts, that become black and white.
    range: tuple[float, float] | None = None
    #: The most levels that one count may take. It keeps a blank wall from turning into noise.
    max_gain: float = 2.0
    #: The time constant with which the mapping follows the scene, in seconds.
    damping: float = 1.0

    def __post_init__(self) -> None:
        if (self.method == "locked" and not self.range) or (
            self.method == "plateau" and self.range
        ):
            raise IrsrError("--range goes with --mapping locked, which needs it, or percentile")
        low, high = self.range or (0, 1)
        if not 0 <= low < high <= (100 if self.method == "percentile" else _COUNTS[-1]):
            raise IrsrError(
                "--range takes two rising numbers: percentiles, or for locked counts or degrees"
            )
        if not (0 < self.max_gain < math.inf and self.damping >= 0):
            raise IrsrError("--max-gain must be positive, and --damping cannot be negative")


class Display:
    """Follows a video, and gives each frame a table from its counts to levels."""

    def __init__(self, mapping: Mapping) -> None:
        self.mapping, self._seconds = mapping, 0.0
        self._curve: Frame | None = None
        self._middle = np.zeros_like(_MIDDLE)

    def follow(self, frame: Frame, seconds: float) -> Frame | None:
        """Take in the video's next frame, and return its table. 8-bit video is mapped already."""
        if frame.dtype == np.uint8:
            return None
        elapsed, self._seconds = max(0, seconds - self._seconds), max(seconds, self._seconds)
        step = max(1, round(math.sqrt(frame.size / _SAMPLES)))
        counts = np.sort(frame[::step, ::step], axis=None, kind="stable")
        if self.mapping.method == "locked" and self.mapping.range:
            self._curve = _through(np.array(self.mapping.range), np.array([0, _WHITE]), 0)
        elif counts[0] < counts[-1]:  # a constant frame says nothing of the scene
            self._allow_for_jumps(counts[(_MIDDLE * len(counts)).astype(int)].astype(float))
            self._approach(self._wanted(counts), elapsed)
        if self._curve is None:
            return np.full(len(_COUNTS), _WHITE // 2, np.uint8)
        return (self._curve + np.float32(0.5)).astype(np.uint8)

    def _allow_for_jumps(self, middle: Frame) -> None:
        """Move the curve with a jump in level, and forget it after a cut."""
        changes, span = middle - self._middle, max(np.ptp(self._middle), 20 / self.mapping.max_gain)
        self._middle, shift = middle, round(changes.mean())
        if self._curve is not None and abs(shift) > max(_JUMP * span, 3 * np.ptp(changes)):
            self._curve = self._curve.take(np.arange(len(_COUNTS)) - shift, mode="clip")
            changes -= shift
        if np.sort(np.abs(changes))[len(changes) // 2] > _CUT * span:
            self._curve = None

    def _approach(self, wanted: Frame, elapsed: float) -> None:
        if self._curve is None or not self.mapping.damping:
            self._curve = wanted
        else:  # a gap in the video counts for little, or the picture would jump after it
            share = -math.expm1(-min(elapsed / self.mapping.damping, 0.25))
            self._curve += np.float32(share) * (wanted - self._curve)

    def _wanted(self, counts: Frame) -> Frame:
        """Return the curve that suits a frame's sorted counts."""
        mapping = self.mapping
        plateau = mapping.method == "plateau"
        shares = _SHARES if plateau else np.divide(mapping.range or (1, 99), 100)
        # Spread a little, since many pixels may have one count.
        knots = counts[(shares * (len(counts) - 1)).astype(int)] + (shares - 0.5)
        widths = np.diff(knots)
        portions = _plateau(np.diff(shares), widths) if plateau else np.ones(1)
        rises = np.minimum(_WHITE * portions / portions.sum(), mapping.max_gain * widths)
        levels = np.concatenate([[0], rises.cumsum()]) + (_WHITE - rises.sum()) / 2
        return _through(knots, levels, mapping.max_gain)


def _plateau(pixels: Frame, widths: Frame) -> Frame:
    """Levels go where the pixels are, but no more densely than at a typical pixel.

    The empty range between a scene and a hot object gets few, so the scene keeps its look.
    """
    linear = statistics.median((pixels / widths).tolist()) * widths  # numpy's is slower on so few
    return np.minimum(pixels, linear) + _LINEAR_SHARE * np.minimum(linear, _MOST_LINEAR)


def _through(knots: Frame, levels: Frame, slope: float) -> Frame:
    """The curve through those points, going on at `slope` until it is black or white."""
    if slope:
        ends = knots[0] - levels[0] / slope - 1e-3, knots[-1] + (_WHITE - levels[-1]) / slope + 1e-3
        knots = np.concatenate([ends[:1], knots, ends[1:]])
        levels = np.concatenate([[0], levels, [_WHITE]])
    # A scene spans few of the counts, and interpolating them all would outlast a small frame.
    first, last = np.clip([math.ceil(knots[0]), math.floor(knots[-1]) + 1], 0, len(_COUNTS))
    curve = np.empty_like(_COUNTS)
    curve[:first], curve[last:] = levels[0], levels[-1]
    curve[first:last] = np.interp(_COUNTS[first:last], knots, levels)
    return curve
