"""The generated street as a live source, seen through the camera model."""

from __future__ import annotations

import time
from collections.abc import Iterator

import numpy as np

from irsr.evaluation.degradation import through_camera, with_sensor_noise
from irsr.evaluation.street import street
from irsr.runtime.arrays import Frame
from irsr.runtime.io.units import Units
from irsr.runtime.streaming.protocol import Source

_FPS, _POOLING, _NOISE_KELVIN = 25.0, 2, 0.15


class _Centikelvin:
    """A count is a hundredth of a kelvin, as on a radiometric Lepton."""

    _SLOPE_AND_ZERO = {
        "kelvin": (0.01, 0.0),
        "celsius": (0.01, -273.15),
        "fahrenheit": (0.018, -459.67),
    }

    def degrees(self, counts: Frame, units: Units) -> Frame:
        slope, zero = self._SLOPE_AND_ZERO[units]
        return (counts * slope + zero).astype(np.float32)

    def counts(self, degrees: Frame, units: Units) -> Frame:
        slope, zero = self._SLOPE_AND_ZERO[units]
        return (degrees - zero) / slope


def street_camera(seed: int) -> Source:
    """Return an endless 160x128 camera that keeps real time. `seed` gives its blur and stripes."""
    calibration, grain = _Centikelvin(), np.random.default_rng(seed)

    def frames() -> Iterator[Frame]:
        start = time.monotonic()
        while True:
            scene = street(time.monotonic() - start)
            # Seeded alike each time, so that the lens and the sensor's pattern stay as they are.
            seen, _ = through_camera(scene, _POOLING, np.random.default_rng(seed))
            celsius = with_sensor_noise(seen, _NOISE_KELVIN, 0, grain)
            yield calibration.counts(celsius, "celsius").round().astype(np.uint16)
            time.sleep((start - time.monotonic()) % (1 / _FPS))

    return Source("a generated street", frames(), _FPS, calibration=calibration)
