"""What a family of host stages is. Subclassing `HostStages` is all it takes to add one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, NamedTuple

import msgspec
import numpy as np

from irsr.runtime.arrays import Burst, Frame, Output, Tensor, joined
from irsr.runtime.contract import ParityLimits, Size
from irsr.runtime.errors import IrsrError
from irsr.runtime.records import Record

#: The graph's outputs, a stretch of rows at a time from the top. Each is computed when asked for.
Strips = Iterable[Sequence[Output]]
#: By the name and version that a contract gives.
FAMILIES: dict[tuple[str, int], type[HostStages]] = {}


class Prepared(NamedTuple):
    """The graph's inputs, and whatever `finish` needs to undo the preparation."""

    inputs: list[Tensor]
    context: Any


class Measured(NamedTuple):
    """Which pixels of a padded burst's first frame the camera measured."""

    #: The frame's own size. The rest is padding.
    size: Size
    #: True where a pixel had no data and has been filled in, padded as the frame is.
    missing: Frame | None = None
    #: Each pixel's noise, padded too, if the frame has been cleaned and no longer shows it.
    noise: Frame | None = None


class Cleaned(NamedTuple):
    """A video's frame after the clean-up over time."""

    #: In float32, and less `level`.
    values: Frame
    level: float
    #: The deviation of the noise that is left in each pixel.
    noise: Frame


class Dials(msgspec.Struct, frozen=True):
    """How much to sharpen and to denoise: 0 is off, 1 is as trained, and 2 is the most."""

    sharpen: float = 1
    denoise: float = 1

    def __post_init__(self) -> None:
        for name, value in (("sharpen", self.sharpen), ("denoise", self.denoise)):
            if not 0 <= value <= 2:
                raise IrsrError(f"{name} goes from 0 to 2, and cannot be {value:g}")


class HostStages(Record):
    """The host's work on either side of the graph. A subclass's fields are its settings."""

    scale: int
    name: ClassVar[str]
    #: A change to the arithmetic is a new version, and the old one moves to `frozen.py`.
    version: ClassVar[int] = 1
    #: Whether each output block averages to its source pixel, so that no blur can be undone.
    keeps_block_means: ClassVar[bool] = False
    #: Whether it removes a camera's noise within the range guarantee, and has a field `dials`.
    restores: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        FAMILIES[cls.name, cls.version] = cls

    def prepare(self, burst: Burst, measured: Measured | None = None) -> Prepared:
        """Turn a padded burst of finite values into the graph's inputs.

        A single frame is a burst of one. Without `measured`, every pixel counts as a measurement.
        """
        raise NotImplementedError

    def finish(self, strips: Strips, prepared: Prepared) -> list[Frame]:
        """Turn the graph's outputs into the image, in the frames' type and units.

        A burst model adds each pixel's standard deviation, as float32.
        """
        raise NotImplementedError

    def parity_limits(self) -> ParityLimits:
        """Return the most self-test error that rounding explains. These suit a graph of detail."""
        return ParityLimits(fp32=1e-5, fp16=2e-3)


def whole_outputs(strips: Strips) -> list[Tensor]:
    """Join the strips into the graph's whole outputs."""
    return [np.asarray(joined(parts, axis=-2)) for parts in zip(*strips)]
