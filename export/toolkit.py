"""rknn-toolkit2, kept in a child process: it can abort, hang, and litter its working folder."""

from __future__ import annotations

import ctypes
import multiprocessing
import os
import pickle
import re
import signal
import subprocess
import tempfile
import threading
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from irsr.export.errors import CompilerError
from irsr.export.layers import CompilerReport
from irsr.export.toolkit_python import toolkit_python
from irsr.runtime.arrays import Tensor
from irsr.runtime.backends.protocol import Traits
from irsr.runtime.progress import clock

DEFAULT_TIMEOUT = 480.0
_WORKER = str(Path(__file__).with_name("toolkit_worker.py"))
# Not `-m`, which would import this package too, and not by path, which would let the files beside
# the worker shadow the toolkit's own imports.
_RUN_SCRIPT = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
_WORKER_SETTINGS = {
    "PYTHONUNBUFFERED": "1",
    # Large feature maps get pages of their own. In the heap, the simulator's first run leaves small
    # objects between them, and the room that they free is never used again.
    "MALLOC_MMAP_THRESHOLD_": str(8 << 20),
}
_COLOURS = re.compile(r"\x1b\[[\d;]*m")


@dataclass(frozen=True)
class Compiled:
    rknn: bytes
    report: CompilerReport


class Toolkit:
    """Compiles a graph, and is then a back end that runs the latest one in the toolkit's simulator.

    The two jobs share a process because the simulator cannot load an `.rknn` file.
    """

    traits = Traits("simulator", exact=False)

    def __init__(self, timeout: float = DEFAULT_TIMEOUT) -> None:
        python = toolkit_python()
        self._timeout = timeout
        self._lock = threading.Lock()
        with ExitStack() as stack:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="irsr-"))
            self._log = stack.enter_context(Path(scratch, "log").open("a+b"))
            self._connection, childs_end = multiprocessing.Pipe()
            stack.enter_context(self._connection)
            with childs_end:
                self.process = subprocess.Popen(
                    [python, "-c", _RUN_SCRIPT, _WORKER, str(childs_end.fileno())],
                    cwd=scratch,
                    env={**os.environ, "TMPDIR": scratch, **_WORKER_SETTINGS},
                    pass_fds=[childs_end.fileno()],
                    stdin=subprocess.DEVNULL,
                    stdout=self._log,
                    stderr=subprocess.STDOUT,
                )
            stack.callback(self.process.wait)
            stack.callback(self.process.kill)
            self._cleanup = stack.pop_all()

    def compile(
        self,
        graph: bytes,
        calibration: list[list[Tensor]] | None = None,
        options: dict[str, Any] | None = None,
    ) -> Compiled:
        """In FP16, or in INT8 if there are `calibration` samples."""
        rknn = self._request("compile", graph, calibration or [], options or {})
        return Compiled(
            rknn, replace(CompilerReport.parse(self._read_log()), model_bytes=len(rknn))
        )

    def run(self, inputs: list[Tensor]) -> list[Tensor]:
        outputs: list[Tensor] = self._request("simulate", inputs)
        return outputs

    def version(self) -> str:
        return str(self._request("version"))

    def close(self) -> None:
        self._cleanup.close()

    def __enter__(self) -> Toolkit:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _request(self, method: str, *arguments: object) -> Any:
        ctypes.CDLL(None).malloc_trim(0)  # an export or an audit can have freed gigabytes
        with self._lock:
            self._log.truncate(0)  # a long simulation would otherwise fill the disk
            # A timer, unlike a timed read, also covers a child that hangs before it has listened.
            expired = threading.Event()
            watchdog = threading.Timer(self._timeout, self._expire, [expired])
            watchdog.start()
            try:
                with clock(f"rknn-toolkit2: {method}"):
                    # The toolkit's numpy 1.26 reads numpy 2's arrays in no later protocol.
                    self._connection.send_bytes(pickle.dumps((method, arguments), protocol=4))
                    status, result = self._connection.recv()
            except (EOFError, OSError):
                raise CompilerError(self._cause_of_death(expired.is_set())) from None
            finally:
                watchdog.cancel()
        if status != "ok":
            raise CompilerError(f"rknn-toolkit2 failed: {_explained(result)}")
        return result

    def _expire(self, expired: threading.Event) -> None:
        expired.set()
        self.process.kill()

    def _cause_of_death(self, expired: bool) -> str:
        code = self.process.wait()
        if expired:
            return (
                f"rknn-toolkit2 was stopped after {self._timeout:g} s: "
                "try a smaller --size, or allow longer with --timeout"
            )
        if code == -signal.SIGKILL:
            return "rknn-toolkit2 was killed, most likely for want of memory: try a smaller --size"
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        last_lines = self._read_log().strip().splitlines()[-1:]
        crash = f"rknn-toolkit2 crashed ({cause}). A bicubic Resize or a large Pad can do that."
        return " Its last words: ".join([crash, *last_lines])

    def _read_log(self) -> str:
        self._log.seek(0)
        return _COLOURS.sub("", self._log.read().decode(errors="replace"))


def _explained(reason: str) -> str:
    if "libGL" in reason or "libglib" in reason:
        return (
            f"{reason}. pip installed the desktop OpenCV for it; go back to the headless one with "
            "`pip install --force-reinstall --no-deps 'opencv-python-headless<4.12'`"
        )
    # Some reasons are a whole traceback, whose frames are indented by two spaces or more.
    message = re.split(r"^  .*\n", _COLOURS.sub("", reason), flags=re.M)[-1]
    return " ".join(message.split())
