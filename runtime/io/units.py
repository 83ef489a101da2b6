"""From a camera's counts to degrees, and back."""

from __future__ import annotations

from typing import Literal, Protocol

from irsr.runtime.arrays import Frame

Units = Literal["celsius", "kelvin", "fahrenheit"]


class Calibration(Protocol):
    """How one camera's counts stand for temperatures. More counts are always warmer."""

    def degrees(self, counts: Frame, units: Units) -> Frame:
        """Convert counts, of any shape, to float32 degrees."""

    def counts(self, degrees: Frame, units: Units) -> Frame:
        """Convert degrees, of any shape, to counts that are not rounded."""
