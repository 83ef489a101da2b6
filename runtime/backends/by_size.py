"""A back end for a bundle of several sizes, made of one for each size."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Generic, TypeVar

from irsr.runtime.arrays import Output, Tensor
from irsr.runtime.backends.protocol import Backend, Traits
from irsr.runtime.bundle import Bundle
from irsr.runtime.errors import BackendError

OneSize = TypeVar("OneSize", bound=Backend)


class BySize(Generic[OneSize]):
    """Sends inputs to the graph of their shapes, which is opened when it is first needed."""

    def __init__(
        self, bundle: Bundle, open_size: Callable[[Bundle], OneSize], traits: Traits
    ) -> None:
        self.traits, self._open_size = traits._replace(every_size=True), open_size
        self._bundles = {
            tuple(tuple(spec.shape) for spec in each.manifest.inputs): each
            for each in bundle.by_size()
        }
        self._opened: dict[tuple[tuple[int, ...], ...], OneSize] = {}
        self._opening, self._closed = threading.Lock(), False
        if len(self._bundles) == 1:  # it is sure to be needed, and a failure is best met now
            self._backend(*self._bundles)

    def run(self, inputs: list[Tensor]) -> Sequence[Output]:
        return self.backend_for(inputs).run(inputs)

    def backend_for(self, inputs: list[Tensor]) -> OneSize:
        """Return the back end whose graph takes these inputs, and open it if need be."""
        return self._backend(tuple(tensor.shape for tensor in inputs))

    @property
    def opened(self) -> list[OneSize]:
        return list(self._opened.values())

    def close(self) -> None:
        # Without the lock: a compiler that is opening a size could hold Ctrl-C up for minutes.
        self._closed = True
        with ExitStack() as stack:
            for backend in self.opened:
                stack.callback(backend.close)

    def _backend(self, shapes: tuple[tuple[int, ...], ...]) -> OneSize:
        if shapes not in self._opened:
            with self._opening:
                if not self._closed and shapes not in self._opened:
                    if shapes not in self._bundles:
                        raise BackendError(f"the bundle has no graph for inputs of {list(shapes)}")
                    self._opened[shapes] = self._open_size(self._bundles[shapes])
                    if self._closed:  # while it was being opened
                        self._opened[shapes].close()
        if self._closed:
            raise BackendError("the back end has been closed")
        return self._opened[shapes]
