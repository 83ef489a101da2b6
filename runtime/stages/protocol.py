"""What every pair of host stages offers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from irsr.runtime.arrays import Frame, Output, Tensor, joined
from irsr.runtime.contract import Size

#: The graph's outputs, a stretch of rows at a time from the top. Each is computed when asked for.
Strips = Iterable[Sequence[Output]]


@dataclass(frozen=True)
class Prepared:
    """The graph's inputs, and whatever `finish` needs to undo the preparation."""

    inputs: list[Tensor]
    context: Any


class Measured(NamedTuple):
    """Which pixels of a padded frame the camera measured."""

    #: The frame's own size. The rest is padding.
    size: Size
    #: True where a pixel had no data and has been filled in, padded as the frame is.
    missing: Frame | None = None


class Example(NamedTuple):
    """A training pair.

    `weight * (output - target)` is the error as a fraction of plain interpolation's RMS error, so
    that raw counts, degrees and 8-bit frames all count alike.
    """

    input: Tensor
    target: Tensor
    weight: Tensor
    #: Whatever else of `finish` the loss has to know.
    extra: Tensor | None = None
    #: The target for a cleaned-up truth, which the control term pulls towards.
    cleaned: Tensor | None = None


class HostStages(Protocol):
    """The work on either side of the graph.

    Frames arrive padded, and hold only finite values. A burst is frames x rows x columns.
    """

    def prepare(self, frame: Frame, measured: Measured | None = None) -> Prepared:
        """Without `measured`, every pixel counts as a measurement."""

    def finish(self, strips: Strips, prepared: Prepared) -> list[Frame]:
        """The image, and for a burst its standard deviation as float32, in the frame's units."""

    def example(self, frame: Frame, truth: Frame, rng: np.random.Generator) -> Example:
        """What the graph should return for the patch `frame`, for `finish` to give `truth`."""


def whole_outputs(strips: Strips) -> list[Tensor]:
    return [np.asarray(joined(parts, axis=-2)) for parts in zip(*strips)]
