"""What every way of running a graph offers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from irsr.runtime.arrays import Output, Tensor


class Traits(NamedTuple):
    """What a back end is. Callers ask this, and never test its class or its name."""

    #: For reports.
    name: str
    #: How many runs can make progress at once. Any number of threads may call `run`.
    concurrency: int = 1
    #: Whether it computes in float32, and not in the bundle's precision.
    exact: bool = True
    #: Whether runs take turns on cores of their own, which leaves the host's cores free.
    off_host: bool = False
    #: Whether it runs each of a bundle's sizes, and whether it runs any other size too.
    every_size: bool = False
    any_size: bool = False


class Backend(Protocol):
    """Runs a bundle's graph."""

    traits: Traits

    def run(self, inputs: list[Tensor]) -> Sequence[Output]:
        """Run the graph on float32 tensors, in the manifest's order and shapes."""

    def close(self) -> None: ...
