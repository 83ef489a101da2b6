"""Scoring an upscaler beside bicubic: pool each frame, enlarge it again, compare."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
from tqdm import tqdm

from irsr.evaluation.degradation import degrade
from irsr.evaluation.metrics import psnr, ssim
from irsr.evaluation.sources import find_sources, read_measurements
from irsr.runtime.arrays import Frame, resize
from irsr.runtime.errors import FrameError

Upscale = Callable[[Frame], Frame]

_BORDER = 16  # left out of every score, in output pixels
_SMALLEST_SIDE = 2 * _BORDER + 16


@dataclass(frozen=True)
class Score:
    """Means over frames, but for the worst gain."""

    frames: int
    psnr_db: float
    bicubic_psnr_db: float
    gain_db: float
    worst_gain_db: float
    ssim: float
    bicubic_ssim: float

    @classmethod
    def combine(cls, scores: list[Score]) -> Score:
        """One score from the scores of single frames."""
        means = {name: fmean(vars(score)[name] for score in scores) for name in vars(scores[0])}
        worst = min(score.worst_gain_db for score in scores)
        return cls(**{**means, "frames": len(scores), "worst_gain_db": worst})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Evaluation:
    sources: dict[str, Score]
    overall: Score
    #: Files with a frame that is too small or has no contrast, so that no score is defined.
    skipped: list[str]


def bicubic(frame: Frame, scale: int) -> Frame:
    return resize(frame, scale, cv2.INTER_CUBIC)


def score_frame(upscale: Upscale, scale: int, frame: Frame) -> Score | None:
    if min(frame.shape) < _SMALLEST_SIDE:
        return None
    low, truth = degrade(frame, scale)
    inner = np.s_[_BORDER:-_BORDER, _BORDER:-_BORDER]
    baseline = bicubic(low, scale)[inner]
    # Bicubic spreads missing data, and both methods must be judged on the same pixels.
    truth = np.where(np.isnan(baseline), np.nan, truth[inner])
    if np.isnan(truth).all() or np.nanmin(truth) == np.nanmax(truth):
        return None
    ours = upscale(low)[inner]
    ours_db, bicubic_db = psnr(ours, truth), psnr(baseline, truth)
    gain = ours_db - bicubic_db
    return Score(1, ours_db, bicubic_db, gain, gain, ssim(ours, truth), ssim(baseline, truth))


def evaluate(upscale: Upscale, scale: int, folder: Path) -> Evaluation:
    files = [(name, path) for name, paths in find_sources(folder).items() for path in paths]
    scores: dict[str, list[Score]] = {}
    skipped = []
    for name, path in tqdm(files, "scoring", unit="file", disable=None, leave=False):
        for frame in read_measurements(path):
            if score := score_frame(upscale, scale, frame):
                scores.setdefault(name, []).append(score)
            else:
                skipped.append(str(path))
    if not scores:
        raise FrameError(
            f"no frame in {folder} can be scored: each needs some contrast, "
            f"and at least {_SMALLEST_SIDE} pixels a side"
        )
    overall = Score.combine([score for group in scores.values() for score in group])
    return Evaluation(
        {name: Score.combine(group) for name, group in scores.items()}, overall, skipped
    )
