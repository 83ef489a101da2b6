"""What a model declares about itself. Everything downstream reads this, never the model's name."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from irsr.runtime.errors import IrsrError


class Size(NamedTuple):
    width: int
    height: int

    @classmethod
    def parse(cls, text: str) -> Size:
        match = re.fullmatch(r"([1-9]\d*)[xX]([1-9]\d*)", text.strip())
        if not match:
            raise IrsrError(f"{text!r} is not a size: write WIDTHxHEIGHT, such as 640x512")
        return cls(int(match[1]), int(match[2]))

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


@dataclass(frozen=True)
class StageSpec:
    """A pair of host stages. A change to their arithmetic is a new version."""

    name: str
    version: int = 1
    settings: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Contract:
    scale: int
    stages: StageSpec
    #: The graph's input covers a whole number of these, in frame pixels.
    size_multiple: Size = Size(1, 1)  # noqa: RUF009 (a tuple, so safe to share)
    #: Frame pixels that are discarded along each inner edge of a tile.
    overlap: int = 0
    #: More than 1 makes it a burst model, which also gives each pixel's uncertainty.
    frames: int = 1
    #: Whether a burst may have more or fewer frames than that.
    any_frames: bool = False
    #: Whether the result lines up with the first frame. If not, no frame is special.
    reference: bool = True
    #: Whether a small frame is mirrored to fill the graph, as one that pools over all of it needs.
    mirror: bool = True
    #: The mean and deviation of the only data that it suits, for a model that has such.
    levels: list[float] | None = None

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Contract:
        nested = {
            "stages": StageSpec(**fields["stages"]),
            "size_multiple": Size(*fields["size_multiple"]),
        }
        return cls(**{**fields, **nested})

    @property
    def is_burst(self) -> bool:
        return self.frames > 1

    @property
    def grid(self) -> int:
        """Tiles start on multiples of this, so that all of them see the same pixel phase."""
        return math.gcd(*self.size_multiple)

    def padded(self, size: Size) -> Size:
        """The graph's size for frames of `size`. It is never too small to tile larger ones."""
        smallest = 4 * round_up(self.overlap, self.grid)
        sides = zip(size, self.size_multiple)
        return Size(*(round_up(max(side, smallest), multiple) for side, multiple in sides))


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple
