"""From a camera's counts to degrees, and back."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import FrameError, IrsrError

Units = Literal["celsius", "kelvin", "fahrenheit"]

_FREEZING = 273.15
# Degrees to a kelvin, and the reading at absolute zero.
_SCALES = {"celsius": (1.0, -_FREEZING), "kelvin": (1.0, 0.0), "fahrenheit": (1.8, -459.67)}
# The logarithm of the water in saturated air, in g/m3, as a polynomial in degrees Celsius.
_SATURATION = 6.8455e-7, -2.7816e-4, 6.939e-2, 1.5587


class Calibration(Protocol):
    """How one camera's counts stand for temperatures. More counts are always warmer."""

    def degrees(self, counts: Frame, units: Units) -> Frame:
        """Convert counts, of any shape, to float32 degrees."""

    def counts(self, degrees: Frame, units: Units) -> Frame:
        """Convert degrees, of any shape, to counts that are not rounded."""


def _from_kelvin(kelvin: Frame, units: Units) -> Frame:
    step, zero = _SCALES[units]
    return np.asanyarray(kelvin * step + zero, np.float32)


def _to_kelvin(degrees: Frame | float, units: Units) -> Frame:
    step, zero = _SCALES[units]
    return np.subtract(degrees, zero, dtype=float) / step


@dataclass(frozen=True)
class FixedScale:
    """Counts that the camera has already turned into fractions of a kelvin."""

    counts_per_kelvin: float

    def degrees(self, counts: Frame, units: Units) -> Frame:
        return _from_kelvin(np.divide(counts, self.counts_per_kelvin, dtype=float), units)

    def counts(self, degrees: Frame, units: Units) -> Frame:
        return _to_kelvin(degrees, units) * self.counts_per_kelvin


LEPTON_SCALE, P2_PRO_SCALE = FixedScale(100), FixedScale(64)


@dataclass(frozen=True)
class Planck:
    """FLIR's calibration. A black body at T kelvin gives r1 / (r2 (exp(b / T) - f)) - o counts.

    The camera sees the object and what it reflects through air, a window halfway, and more air.
    Each of those passes a share of the signal, and radiates the rest at its own temperature.
    """

    r1: float
    r2: float
    b: float
    f: float
    o: float
    emissivity: float
    metres: float
    reflected_kelvin: float
    air_kelvin: float
    window_kelvin: float
    window_transmission: float
    #: Relative, from 0 to 1.
    humidity: float
    #: The air absorbs in two bands: alpha 1 and 2, beta 1 and 2, and the first band's share.
    absorption: tuple[float, ...]

    def degrees(self, counts: Frame, units: Units) -> Frame:
        """Convert counts to degrees, or to NaN where the surroundings alone would give more."""
        gain, background = self._path()
        signal = np.subtract(counts, background, dtype=float) / gain + self.o
        with np.errstate(all="ignore"):
            kelvin = self.b / np.log(self.r1 / (self.r2 * signal) + self.f)
        return _from_kelvin(np.where((signal > 0) & (kelvin > 0), kelvin, np.nan), units)

    def counts(self, degrees: Frame, units: Units) -> Frame:
        gain, background = self._path()
        return gain * self._black_body(_to_kelvin(degrees, units)) + background

    @property
    def is_usable(self) -> bool:
        """Whether it can convert. A camera that does not measure leaves its constants at 0."""
        gain, background = self._path()
        return min(self.r1, self.r2, self.b, gain) > 0 and math.isfinite(gain + background)

    def _black_body(self, kelvin: Frame | float) -> Frame:
        with np.errstate(all="ignore"):
            return self.r1 / (self.r2 * (np.exp(self.b / np.maximum(kelvin, 0)) - self.f)) - self.o

    @np.errstate(all="ignore")
    def _path(self) -> tuple[float, float]:
        """The share of a black body's signal that arrives, and the counts that all else adds."""
        water = self.humidity * np.exp(np.polyval(_SATURATION, self.air_kelvin - _FREEZING))
        alphas, betas, share = self.absorption[:2], self.absorption[2:4], self.absorption[4]
        bands = np.exp(-np.sqrt(self.metres / 2) * (alphas + np.sqrt(water) * np.array(betas)))
        air = share * bands[0] + (1 - share) * bands[1], self.air_kelvin
        surface = self.emissivity, self.reflected_kelvin
        gain, background = 1.0, 0.0
        for passed, kelvin in (surface, air, (self.window_transmission, self.window_kelvin), air):
            gain *= passed
            background = passed * background + (1 - passed) * float(self._black_body(kelvin))
        return gain, background


@dataclass(frozen=True)
class Conversion:
    """The degrees that a user asks for, and any settings that replace a FLIR file's own."""

    units: Units
    emissivity: float | None = None
    #: The temperature of what the object reflects, in `units`.
    reflected: float | None = None

    def __post_init__(self) -> None:
        if self.units not in _SCALES:
            raise IrsrError(f"there are no units {self.units!r}: choose from {', '.join(_SCALES)}")
        if self.emissivity is not None and not 0 < self.emissivity <= 1:
            raise IrsrError("the emissivity must be above 0, and at most 1")
        if self.reflected is not None and not 0 < _to_kelvin(self.reflected, self.units) < math.inf:
            raise IrsrError(f"the reflected temperature, in {self.units}, must be above 0 K")

    def adjusted(self, calibration: Calibration | None) -> Calibration:
        """Return a source's calibration with these settings, or refuse one that cannot serve."""
        if calibration is None:
            raise FrameError(
                "irsr knows degrees only for FLIR's files, the P2 Pro's JPEG, and the lepton, "
                "p2pro and tc001 presets: leave out --units to keep the values as they are, or "
                "export degrees with the maker's tool (for DJI, its Thermal SDK) and upscale those"
            )
        settings = {} if self.emissivity is None else {"emissivity": self.emissivity}
        if self.reflected is not None:
            settings["reflected_kelvin"] = float(_to_kelvin(self.reflected, self.units))
        if isinstance(calibration, Planck):
            calibration = replace(calibration, **settings)  # type: ignore[arg-type]
            if not calibration.is_usable:
                raise FrameError(
                    "its FLIR data has no usable calibration: leave out --units to keep its counts"
                )
        elif settings:
            raise FrameError(
                "its camera has already allowed for emissivity and reflection: "
                "leave out --emissivity and --reflected, and set them in the camera"
            )
        return calibration
