"""The graph on the host's CPU, in float32.

A lone run takes every core. Runs that overlap take half of them each: on shared cores, each
layer of each run would wait for whichever of its threads had been put aside.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue

import cv2
import onnxruntime

from irsr.runtime.arrays import Tensor
from irsr.runtime.backends.protocol import Traits
from irsr.runtime.errors import BackendError

_FATAL_ONLY = 4  # errors arrive as exceptions; the log would repeat them
_EVERY_CORE = 0  # onnxruntime's name for it


class OnnxBackend:
    """Runs an ONNX graph with onnxruntime."""

    traits = Traits("onnx", concurrency=2)

    def __init__(self, graph: bytes, any_size_graph: bytes | None = None) -> None:
        """Load `graph`. `any_size_graph` is the same with its height and width left open."""
        self._graph, self._any_size_graph = graph, any_size_graph or graph
        self.traits = self.traits._replace(any_size=any_size_graph is not None)
        self._runs = onnxruntime.RunOptions()
        self._runs.log_severity_level = _FATAL_ONLY
        self._whole = _Cores(_EVERY_CORE)
        self._halves: SimpleQueue[_Cores] = SimpleQueue()
        for _ in range(self.traits.concurrency):
            self._halves.put(_Cores(max(1, cv2.getNumberOfCPUs() // self.traits.concurrency)))
        self._callers: set[int] = set()
        self._shapes = {each.name: tuple(each.shape) for each in self._whole[graph].get_inputs()}

    def run(self, inputs: list[Tensor]) -> list[Tensor]:
        resized = [each.shape for each in inputs] != [*self._shapes.values()]
        with self._borrowed() as cores:
            session = cores[self._any_size_graph if resized else self._graph]
            try:
                return list(session.run(None, dict(zip(self._shapes, inputs)), self._runs))
            except Exception as error:
                raise BackendError(f"onnxruntime cannot run the graph: {error}") from error

    def close(self) -> None:
        """End any run under way."""
        self._runs.terminate = True

    @contextmanager
    def _borrowed(self) -> Iterator[_Cores]:
        self._callers.add(caller := threading.get_ident())
        half = self._halves.get()
        try:
            yield self._whole if len(self._callers) == 1 else half
        finally:
            self._callers.remove(caller)
            self._halves.put(half)


class _Cores(dict[bytes, onnxruntime.InferenceSession]):
    """A session for each graph on so many threads, made when it is first needed."""

    def __init__(self, threads: int) -> None:
        self._threads = threads

    def __missing__(self, graph: bytes) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = _FATAL_ONLY, self._threads
        options.enable_mem_pattern = False  # its plan is a second copy of every feature map's room
        # Idle workers that spin would take cores from the host stages and the codecs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self[graph] = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            raise BackendError(f"onnxruntime cannot load the graph: {error}") from error
        return self[graph]
