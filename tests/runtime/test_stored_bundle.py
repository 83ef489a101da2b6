"""A bundle that release 0.3.0 built gives the results that it did."""

from pathlib import Path

import numpy as np

from irsr.runtime import Upscaler

STORED = Path(__file__).parents[1] / "stored"


def test_it_gives_what_it_gave():
    frame = (np.arange(4096).reshape(64, 64) ** 2 % 251).astype("f4")[:40, :48]
    expected = np.load(STORED / "eirsr-t-opt-v2.npz")["result"]
    assert np.abs(Upscaler(STORED / "bundle-v1.irsr")(frame) - expected).max() < 0.001
