"""Scoring a model beside bicubic: degrade each frame, enlarge it again, compare."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import NormalDist, fmean

import cv2
import numpy as np

from irsr.evaluation.bursts import observe
from irsr.evaluation.degradation import CAMERA, POOL, chosen_degradation, filmed
from irsr.evaluation.metrics import psnr, ssim
from irsr.evaluation.proba_v import PEAK, best_match, find_scenes, read_scene
from irsr.evaluation.sources import find_sources, read_measurements
from irsr.runtime.arrays import Frame, resize
from irsr.runtime.contract import Contract
from irsr.runtime.errors import FrameError
from irsr.runtime.progress import Bar, progress
from irsr.runtime.records import Record

#: From a burst to the image, and perhaps its uncertainty: `Upscaler.planes`.
Run = Callable[[Frame], list[Frame]]

_Pair = tuple[Frame, Frame]  # an image and its truth
_BORDER = 16  # left out of every score, in output pixels
_SMALLEST_SIDE = 2 * _BORDER + 16
_INTERVALS = (10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 99)


class Score(Record):
    """A model's quality beside bicubic. All but the worst gain and the peak error are means."""

    frames: int
    psnr_db: float
    bicubic_psnr_db: float
    gain_db: float
    worst_gain_db: float
    ssim: float
    bicubic_ssim: float
    #: The mean error and the largest, in the frames' own units.
    bias: float
    peak_error: float
    #: By a normal interval's percentage, the share of pixels that lie within it.
    coverage: dict[int, float] = {}

    @classmethod
    def combine(cls, scores: list[Score]) -> Score:
        """Make one score from the scores of single frames."""
        averaged = "psnr_db", "bicubic_psnr_db", "gain_db", "ssim", "bicubic_ssim", "bias"
        return cls(
            frames=len(scores),
            worst_gain_db=min(score.worst_gain_db for score in scores),
            peak_error=max(score.peak_error for score in scores),
            coverage={key: fmean(s.coverage[key] for s in scores) for key in scores[0].coverage},
            **{name: fmean(getattr(score, name) for score in scores) for name in averaged},
        )


class Evaluation(Record):
    """The scores of a folder of frames, by source and overall."""

    #: PSNR, or for PROBA-V scenes cPSNR.
    metric: str
    #: How the inputs were made from the frames.
    degradation: str
    sources: dict[str, Score]
    overall: Score
    #: Files with a frame that is too small or has no contrast, so that no score is defined.
    skipped: list[str]


def bicubic(frame: Frame, scale: int) -> Frame:
    return resize(frame, scale, cv2.INTER_CUBIC)


def camera_seed(path: Path) -> int:
    """Give each file a camera of its own, whatever else its folder holds."""
    return zlib.crc32(os.fsencode(path.stem))


def score_frame(
    run: Run, contract: Contract, frame: Frame, degradation: str = POOL, seed: int = 0
) -> Score | None:
    """Score one frame, or return None if it is too small or flat. `seed` picks the camera."""
    if min(frame.shape) < _SMALLEST_SIDE or np.isnan(frame).all():
        return None
    if degradation == CAMERA:
        given, truth = filmed(frame, contract.scale, contract.frames, np.random.default_rng(seed))
    else:
        given, truth = observe(frame, contract)
    inner = np.s_[_BORDER:-_BORDER, _BORDER:-_BORDER]
    baseline = bicubic(given[0], contract.scale)[inner]
    # Bicubic spreads missing data, and both methods must be judged on the same pixels.
    truth = np.where(np.isnan(baseline), np.nan, truth[inner])
    if np.isnan(truth).all() or np.nanmin(truth) == np.nanmax(truth):
        return None
    image, *spread = (plane[inner] for plane in run(given))
    return _score((image, truth), (baseline, truth), spread)


def score_scene(run: Run, contract: Contract, folder: Path) -> Score:
    """Score a PROBA-V scene by cPSNR, beside bicubic of the frames' mean."""
    burst, truth = read_scene(folder, contract)
    (image, spread), baseline = run(burst), bicubic(burst.mean(axis=0), contract.scale)
    pairs = best_match(image, truth), best_match(baseline, truth)
    return _score(*pairs, [best_match(spread, truth)[0]], PEAK)


def _score(ours: _Pair, baseline: _Pair, spread: list[Frame], peak: int | None = None) -> Score:
    """Score an image and bicubic, each against its own truth."""
    ours_db, bicubic_db = psnr(*ours, peak), psnr(*baseline, peak)
    error, gain = ours[0].astype(np.float64) - ours[1], ours_db - bicubic_db
    known = np.isfinite(error)
    sizes = np.abs(error[known])
    coverage = {
        percent: float(np.mean(sizes <= NormalDist().inv_cdf(0.5 + percent / 200) * each[known]))
        for each in spread
        for percent in _INTERVALS
    }
    errors = float(error[known].mean()), float(sizes.max())
    return Score(
        1, ours_db, bicubic_db, gain, gain, ssim(*ours), ssim(*baseline), *errors, coverage
    )


def evaluate(
    run: Run, contract: Contract, folder: Path, degradation: str | None = None
) -> Evaluation:
    """Score every frame in a folder, under the `degradation` that suits the model by default."""
    scenes = find_scenes(folder) if contract.is_burst else []
    chosen = POOL if scenes else chosen_degradation(contract, degradation)

    def scores_of(path: Path) -> Iterator[Score | None]:
        if scenes:
            yield score_scene(run, contract, path)
        else:
            frames = progress(read_measurements(path), "frame")
            for seed, frame in enumerate(frames, camera_seed(path)):
                yield score_frame(run, contract, frame, chosen, seed)

    items = [(scene.parent.name, scene) for scene in scenes] or [
        (name, path) for name, paths in find_sources(folder).items() for path in paths
    ]
    scores: dict[str, list[Score]] = {}
    skipped = []
    for name, path in Bar(items, "scoring"):
        for score in scores_of(path):
            if score:
                scores.setdefault(name, []).append(score)
            else:
                skipped.append(str(path))
    if not scores:
        raise FrameError(
            f"no frame in {folder} can be scored: each needs some contrast, "
            f"and at least {_SMALLEST_SIDE} pixels a side"
        )
    overall = Score.combine([score for group in scores.values() for score in group])
    by_source = {name: Score.combine(group) for name, group in scores.items()}
    return Evaluation("cPSNR" if scenes else "PSNR", chosen, by_source, overall, skipped)
