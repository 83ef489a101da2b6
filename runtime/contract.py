"""What a model declares about itself. Everything downstream reads this, never the model's name."""

from __future__ import annotations

import math
import re
from typing import Any, NamedTuple, Optional

from irsr.runtime.errors import IrsrError
from irsr.runtime.records import Positive, Record


class Size(NamedTuple):
    """A width and a height, in pixels."""

    width: Positive
    height: Positive

    @classmethod
    def parse(cls, text: str) -> Size:
        """Read a size that is written as WIDTHxHEIGHT."""
        match = re.fullmatch(r"([1-9]\d*)[xX]([1-9]\d*)", text.strip())
        if not match:
            raise IrsrError(f"{text!r} is not a size: write WIDTHxHEIGHT, such as 640x512")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


class ParityLimits(Record, omit_defaults=True):
    """The largest error that passes the self-test, in each precision."""

    fp32: float
    fp16: float
    #: Set by an INT8 build, from the simulator's own error.
    int8: float = 0


class StageSpec(Record):
    """Names a family of host stages, its version and its settings."""

    name: str
    version: int = 1
    settings: dict[str, Any] = {}


class Contract(Record):
    """What the host must know to run a model: its scale, stages, sizes and frames."""

    scale: Positive
    stages: StageSpec
    #: The graph's input covers a whole number of these, in frame pixels.
    size_multiple: Size = Size(1, 1)
    #: Frame pixels that are discarded along each inner edge of a tile.
    overlap: int = 0
    #: More than 1 makes it a burst model, which also gives each pixel's uncertainty.
    frames: Positive = 1
    #: Whether a burst may have more or fewer frames than that.
    any_frames: bool = False
    #: Whether the result lines up with the first frame. If not, no frame is special.
    reference: bool = True
    #: Whether a small frame is mirrored to fill the graph, as one that pools over all of it needs.
    mirror: bool = True
    #: The mean and deviation of the only data that it suits, for a model that has such.
    levels: Optional[list[float]] = None

    @property
    def is_burst(self) -> bool:
        return self.frames > 1

    @property
    def grid(self) -> int:
        """The step at which tiles can start, so that all of them see the same pixel phase."""
        return math.gcd(*self.size_multiple)

    def padded(self, size: Size) -> Size:
        """Return the graph's size for frames of `size`. It is never too small to tile with."""
        smallest = 4 * round_up(self.overlap, self.grid)
        sides = zip(size, self.size_multiple)
        return Size(*(round_up(max(side, smallest), multiple) for side, multiple in sides))


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
