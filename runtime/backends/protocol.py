"""What every way of running a graph offers."""

from __future__ import annotations

from typing import Protocol

from irsr.runtime.arrays import Tensor


class Backend(Protocol):
    #: How many runs can make progress at once. Any number of threads may call `run`.
    concurrency: int
    #: Whether it also takes inputs of other heights and widths than the manifest's.
    any_size: bool

    def run(self, inputs: list[Tensor]) -> list[Tensor]:
        """Float32 tensors in and out, in the manifest's order and shapes."""

    def close(self) -> None: ...
