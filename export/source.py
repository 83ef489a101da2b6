"""What a build starts from: a static graph, its contract, and the model that it must agree with."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Union, cast

from irsr.export.errors import BuildError
from irsr.export.graph import Graph
from irsr.runtime.backends.protocol import Backend
from irsr.runtime.contract import Contract, Size

DEFAULT_SIZE = Size(640, 512)
MAX_GRAPH_SIDE, MAX_GRAPH_PIXELS = 4096, 2048 * 2048
#: As in "640x512", or (width, height).
GivenSize = Union[str, tuple[int, int]]


@dataclass(frozen=True)
class Source:
    """A model as a static graph, before any pass."""

    name: str
    graph: Graph
    contract: Contract
    size: Size
    #: Runs the model as its author gave it, and what to call that in a report.
    reference: Backend
    reference_name: str
    #: The graph with its height and width left open, if the model gives one itself.
    any_size: bytes | None = None

    @property
    def padded_size(self) -> Size:
        return self.contract.padded(self.size)


def graph_sizes(given: GivenSize | Sequence[GivenSize] | None) -> list[Size]:
    """Check one size or several, and drop repeats."""
    is_one = isinstance(given, str) or not all(isinstance(x, (str, Sequence)) for x in given or ())
    listed = cast(Sequence[GivenSize], [given] if is_one else given or [])
    return list(dict.fromkeys(filter(None, map(graph_size, listed))))


def graph_size(given: GivenSize | None) -> Size | None:
    """Parse a size, and refuse one that is too large for a graph."""
    if given is None:
        return None
    size = Size.parse(given if isinstance(given, str) else "{}x{}".format(*given))
    if size.width * size.height > MAX_GRAPH_PIXELS or max(size) > MAX_GRAPH_SIDE:
        raise BuildError(
            f"{size} is past the limit of {MAX_GRAPH_SIDE} pixels a side and "
            f"{MAX_GRAPH_PIXELS // 10**6} megapixels for one graph: "
            "build a smaller one, and larger frames are tiled"
        )
    return size
