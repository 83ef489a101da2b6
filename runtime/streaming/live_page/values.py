"""The values that the page shows: degrees where the source has them, and otherwise counts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.io.units import Calibration, Units

_COLDEST_KELVIN = 170  # no uncooled camera sees a whole scene this cold


@dataclass
class Values:
    """Converts between a source's counts and the values that are shown."""

    calibration: Calibration | None
    units: Units

    def check(self, frame: Frame) -> None:
        """Go back to counts if the degrees are absurd, as a non-radiometric Lepton's are."""
        if self.calibration and self.calibration.degrees(frame, "kelvin").max() < _COLDEST_KELVIN:
            self.calibration = None

    @property
    def name(self) -> str:
        return self.units if self.calibration else "counts"

    def of(self, counts: Frame) -> Frame:
        return self.calibration.degrees(counts, self.units) if self.calibration else counts

    def listed(self, counts: Sequence[float] | Frame) -> list[float]:
        return self.of(np.array(counts, float)).tolist()

    def counts(self, values: Sequence[float]) -> list[float]:
        if not self.calibration:
            return list(values)
        with np.errstate(all="ignore"):  # a temperature that no camera has gives NaN or infinity
            return self.calibration.counts(np.array(values), self.units).tolist()
