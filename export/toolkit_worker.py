"""The child process that holds rknn-toolkit2. Only `toolkit.py` starts it, in a scratch folder.

It answers each request with ("ok", result) or ("error", reason).
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.metadata
import resource
import signal
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

_PR_SET_PDEATHSIG = 1


class Toolkit:
    def __init__(self) -> None:
        self._rknn: Any = None
        self._simulating = False

    def compile(self, graph: bytes, calibration: list[list[Any]], options: dict[str, Any]) -> bytes:
        from rknn.api import RKNN

        Path("model.onnx").write_bytes(graph)
        self._simulating = False
        self._rknn = RKNN(verbose=True)  # nothing less prints the layer table
        _check("config", self._rknn.config(target_platform="rk3588", **options))
        _check("load_onnx", self._rknn.load_onnx("model.onnx"))
        dataset = _write_dataset(calibration) if calibration else None
        _check("build", self._rknn.build(do_quantization=bool(calibration), dataset=dataset))
        _check("export_rknn", self._rknn.export_rknn("model.rknn"))
        return Path("model.rknn").read_bytes()

    def simulate(self, inputs: list[Any]) -> list[Any]:
        if not self._simulating:
            _stop_sessions_hoarding()
            _check("init_runtime", self._rknn.init_runtime())
            self._simulating = True
        outputs = self._rknn.inference(inputs, data_format=["nchw"] * len(inputs))
        if outputs is None:
            raise RuntimeError("inference returned nothing")
        return list(outputs)

    def version(self) -> str:
        return importlib.metadata.version("rknn-toolkit2")


@functools.cache  # so that it happens once
def _stop_sessions_hoarding() -> None:
    """The simulator opens an onnxruntime session for every layer, and by default each keeps its
    buffers. For PIUnet that comes to over 20 GB.
    """
    import onnxruntime

    original = onnxruntime.InferenceSession.__init__

    def frugal(self: Any, model: Any, sess_options: Any = None, *rest: Any, **named: Any) -> None:
        options = sess_options or onnxruntime.SessionOptions()
        options.enable_cpu_mem_arena = False
        original(self, model, options, *rest, **named)

    onnxruntime.InferenceSession.__init__ = frugal


def _check(call: str, status: int | None) -> None:
    if status:  # several calls return -1 where one would expect them to raise
        raise RuntimeError(f"{call} returned {status}")


def _write_dataset(calibration: list[list[Any]]) -> str:
    """A line for each sample. The names are relative, because a space in one would split it."""
    lines = []
    for number, sample in enumerate(calibration):
        names = [f"sample_{number}_{index}.npy" for index in range(len(sample))]
        for name, tensor in zip(names, sample):
            np.save(name, tensor)
        lines.append(" ".join(names))
    Path("dataset.txt").write_text("\n".join(lines))
    return "dataset.txt"


def serve(connection: Connection) -> None:
    libc, toolkit = ctypes.CDLL(None), Toolkit()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ImportError):  # `compile` meets it again, and reports it
        importlib.import_module("rknn.api")  # slow, so done while the parent prepares the graph
    while True:
        try:
            method, arguments = connection.recv()
        except EOFError:
            return
        # A compiler stuck in native code would outlive a killed parent. The signal follows the
        # thread that started us, so it is armed only while that thread waits for the compiler.
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL if method == "compile" else 0)
        try:
            reply = "ok", getattr(toolkit, method)(*arguments)
        except Exception as error:
            reply = "error", str(error).strip() or type(error).__name__
        libc.prctl(_PR_SET_PDEATHSIG, 0)
        # The toolkit runs the whole graph and keeps every tensor. Without this, a large graph's
        # gigabytes would stay with the process, and the simulator's would come on top.
        libc.malloc_trim(0)
        libc.fflush(None)  # the layer table comes from native code, through C's own buffers
        connection.send(reply)


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
