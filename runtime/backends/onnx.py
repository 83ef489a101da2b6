"""The graph on the host's CPU, in float32."""

from __future__ import annotations

import onnxruntime

from irsr.runtime.arrays import Tensor
from irsr.runtime.errors import BackendError

_FATAL_ONLY = 4  # errors arrive as exceptions; the log would repeat them


class OnnxBackend:
    concurrency = 1  # one run already spreads over every core

    def __init__(self, graph: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        # Idle workers that spin would take cores from the host stages and the codecs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no base class
            raise BackendError(f"onnxruntime cannot load the graph: {error}") from error
        self._runs = onnxruntime.RunOptions()
        self._runs.log_severity_level = _FATAL_ONLY
        self._names = [tensor.name for tensor in self._session.get_inputs()]

    def run(self, inputs: list[Tensor]) -> list[Tensor]:
        try:
            return list(self._session.run(None, dict(zip(self._names, inputs)), self._runs))
        except Exception as error:
            raise BackendError(f"onnxruntime cannot run the graph: {error}") from error

    def close(self) -> None:
        """Ends any run under way."""
        self._runs.terminate = True
