import json

import numpy as np
import pytest

from irsr.evaluation.metrics import psnr, ssim
from irsr.evaluation.scoring import bicubic, score_frame
from irsr.runtime.contract import Contract
from irsr.runtime.io.images import write_frames
from tests.frames import scene


def test_psnr_of_a_known_error():
    truth = scene(span=1000, dtype=float)
    assert psnr(truth + 10, truth) == pytest.approx(40)


def test_ssim_of_one_window_follows_the_definition():
    rng = np.random.default_rng(0)
    y = rng.random((11, 11))
    y[0, :2] = 0, 1
    x = y + rng.normal(0.1, 0.2, y.shape)
    bell = np.exp(-((np.arange(11) - 5) ** 2) / (2 * 1.5**2))
    weights = np.outer(bell, bell).ravel()
    a, b = (np.average(each.ravel(), weights=weights) for each in (x, y))
    (xx, xy), (_, yy) = np.cov(x.ravel(), y.ravel(), aweights=weights, bias=True)
    expected = (2 * a * b + 1e-4) * (2 * xy + 9e-4) / ((a * a + b * b + 1e-4) * (xx + yy + 9e-4))
    assert ssim(7000 + 300 * x, 7000 + 300 * y) == pytest.approx(expected)


def test_bicubic_gains_nothing_over_itself():
    assert (
        score_frame(lambda low: [bicubic(low[0], 3)], Contract(3, None), scene(161, 121)).gain_db
        == 0
    )


def test_eval_scores_each_source(irsr, tmp_path):
    holed = scene(dtype=np.float32)
    holed[50, 50] = np.nan
    frames = {"007/a.png": scene(), "007/deep/b.png": scene(seed=1), "c.tiff": holed}
    for name, frame in {**frames, "flat.png": np.ones((64, 64), np.uint8)}.items():
        write_frames(tmp_path / name, [frame])
    report = json.loads(irsr("eval", tmp_path, "--json").out)
    assert {name: score["frames"] for name, score in report["sources"].items()} == {
        "007": 2,
        ".": 1,
    }
    assert report["overall"]["worst_gain_db"] > 0.5
    assert report["overall"]["ssim"] > report["overall"]["bicubic_ssim"]
    table = irsr("eval", tmp_path)
    assert "007" in table.out
    assert "flat.png" in table.err
