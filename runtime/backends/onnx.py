"""The graph on the host's CPU, in float32."""

from __future__ import annotations

from functools import cached_property

import onnxruntime

from irsr.runtime.arrays import Tensor
from irsr.runtime.errors import BackendError

_FATAL_ONLY = 4  # errors arrive as exceptions; the log would repeat them


class OnnxBackend:
    concurrency = 1  # one run already spreads over every core

    def __init__(self, graph: bytes, any_size_graph: bytes | None = None) -> None:
        """`any_size_graph` is the same with its height and width left open."""
        self._session, self._any_size_graph = _session(graph), any_size_graph
        self.any_size = any_size_graph is not None
        self._runs = onnxruntime.RunOptions()
        self._runs.log_severity_level = _FATAL_ONLY
        self._shapes = {tensor.name: tuple(tensor.shape) for tensor in self._session.get_inputs()}

    def run(self, inputs: list[Tensor]) -> list[Tensor]:
        resized = self.any_size and [each.shape for each in inputs] != [*self._shapes.values()]
        session = self._any_size_session if resized else self._session
        try:
            return list(session.run(None, dict(zip(self._shapes, inputs)), self._runs))
        except Exception as error:
            raise BackendError(f"onnxruntime cannot run the graph: {error}") from error

    @cached_property
    def _any_size_session(self) -> onnxruntime.InferenceSession:
        assert self._any_size_graph
        return _session(self._any_size_graph)

    def close(self) -> None:
        """Ends any run under way."""
        self._runs.terminate = True


def _session(graph: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    # Idle workers that spin would take cores from the host stages and the codecs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's errors share no base class
        raise BackendError(f"onnxruntime cannot load the graph: {error}") from error
