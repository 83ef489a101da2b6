"""Bundles that earlier releases built give the results that they gave then.

Each is named after its host stages. Version 1 of them came from 0.1.0, but `packed-correction` from
0.3.0; `packed-detail-2` from 0.2.0; `enhance` and `faithful` from 0.4.0; `unit-range-2` from 0.5.0;
and the rest from 0.3.0.
"""

from pathlib import Path

import cv2
import numpy as np
import pytest

from irsr.runtime import Upscaler
from irsr.runtime.bundle.selftest import self_test
from irsr.runtime.stages.family import FAMILIES

STORED = sorted((Path(__file__).parents[1] / "stored/bundles").glob("*.irsr"))
Y, X = np.mgrid[:40, :48]
BURST = np.stack(
    [
        100 * np.sin((X + 0.4 * k) / 3) * np.cos((Y - 0.3 * k) / 4)
        + (X * Y * (k + 1)) % 7
        + 60 * (X + 0.4 * k > 20)
        for k in range(3)
    ]
).astype(np.float32)


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_it_gives_what_it_gave(path):
    # OpenCV 5's optical flow and resampling differ from 4's, so 0.3.0 was run on each.
    differs = "fused" in path.stem and cv2.getVersionMajor() >= 5
    expected = np.load(path.with_suffix(".opencv5.npy" if differs else ".npy"))
    with Upscaler(path) as upscaler:
        error = np.abs(upscaler(BURST[: upscaler.contract.frames]) - expected)
        assert self_test(upscaler.bundle, upscaler.backend).passed
    if path.stem == "packed-detail-2":  # it opens as version 3, whose corners are independent
        assert upscaler.contract.stages.version == 3
        error[np.ix_([0, 1, -2, -1], [0, 1, -2, -1])] = 0
    # Optical flow differs a little from one OpenCV to the next.
    assert error.mean() < 0.05 if "fused" in path.stem else error.max() < 0.001


def test_every_version_of_every_family_is_stored_or_shipped():
    shipped = Upscaler("piunet-opt").contract.stages
    names = {path.stem for path in STORED} | {f"{shipped.name}-{shipped.version}"}
    ours = [key for key, family in FAMILIES.items() if family.__module__.startswith("irsr.")]
    assert {f"{name}-{version}" for name, version in ours} <= names
