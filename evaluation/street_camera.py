"""The generated street as a live source, seen through the camera model."""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np

from irsr.evaluation.degradation import through_camera, with_sensor_noise
from irsr.evaluation.street import street
from irsr.runtime.arrays import Frame
from irsr.runtime.io.units import LEPTON_SCALE
from irsr.runtime.streaming.protocol import Source

_FPS, _POOLING, _NOISE_KELVIN = 25.0, 2, 0.15


def street_camera(seed: int) -> Source:
    """Return an endless 160x128 camera that keeps real time. `seed` gives its blur and stripes."""
    grain = np.random.default_rng(seed)

    def frames() -> Iterator[Frame]:
        start = time.monotonic()
        while True:
            scene = street(time.monotonic() - start)
            # Seeded alike each time, so that the lens and the sensor's pattern stay as they are.
            seen, _ = through_camera(scene, _POOLING, np.random.default_rng(seed))
            celsius = with_sensor_noise(seen, _NOISE_KELVIN, 0, grain)
            yield LEPTON_SCALE.counts(celsius, "celsius").round().astype(np.uint16)
            time.sleep((start - time.monotonic()) % (1 / _FPS))

    return Source("a generated street", frames(), _FPS, calibration=LEPTON_SCALE)
