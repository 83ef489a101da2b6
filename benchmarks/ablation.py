"""The EIRSR paper's ablation at a small budget."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from irsr.benchmarks.trials import score_middles, trained
from irsr.evaluation.scoring import Score
from irsr.training.recipe import Recipe

_FAMILY = Recipe(steps=600, batch=4, patch=32, learning_rate=4e-3, optimiser="adam", control=0.2)
# What is left out, the setting that does it, and the paper's loss of PSNR: parallel, serial.
_REMOVED = [
    ("USCAB", "uscab", 0.73, 0.89),
    ("row attention", "rows", 0.78, 1.08),
    ("column attention", "columns", 1.32, 1.56),
    ("CCB", "ccb", 1.42, 1.65),
    ("RCTB", "rctb", 4.7, 5.0),
]


class Row(NamedTuple):
    model: str
    without: str
    gain_db: float
    #: As percentages of the whole model's PSNR.
    loss: float | None
    papers_loss: float | None


def ablation(training: Path, frames: Path) -> Iterator[Row]:
    """Train `eirsr-t` briefly without each of its blocks, and score each."""

    @functools.cache
    def score(parallel: bool, removed: str = "") -> Score:
        settings = ({"parallel": True} if parallel else {}) | ({removed: False} if removed else {})
        return score_middles(trained("eirsr-t", training, _FAMILY, settings=settings), frames, 80)

    def row(name: str, without: str, part: Score, whole: Score, paper: float | None) -> Row:
        return Row(name, without, part.gain_db, 100 * (1 - part.psnr_db / whole.psnr_db), paper)

    for parallel in (True, False):
        name, whole = f"eirsr-t, {'parallel' if parallel else 'serial'}", score(parallel)
        yield Row(name, "", whole.gain_db, None, None)
        for without, setting, *papers in _REMOVED:
            # With one path gone, both arrangements are the same network.
            part = score(parallel and setting not in ("ccb", "rctb"), setting)
            yield row(name, without, part, whole, papers[not parallel])
