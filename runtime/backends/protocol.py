"""What every way of running a graph offers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Protocol

from irsr.runtime.arrays import Output, Tensor


class Backend(Protocol):
    #: How many runs can make progress at once. Any number of threads may call `run`.
    concurrency: int
    #: Whether it also takes inputs of other heights and widths than the manifest's.
    any_size: bool

    def run(self, inputs: list[Tensor]) -> Sequence[Output]:
        """Run the graph on float32 tensors, in the manifest's order and shapes."""

    def close(self) -> None: ...
