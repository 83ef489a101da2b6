"""Reaching a board through the system's ssh or adb, and calling our own functions on it.

Those functions travel as source, with their arguments as data, so the board needs only Python and
no argument meets a shell.
"""

from __future__ import annotations

import importlib
import inspect
import json
import shlex
import subprocess
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from irsr.runtime.errors import BoardError

Result = TypeVar("Result")

#: In import order. Each uses only the standard library, and runs on Python 3.7.
_TRAVELLING = (
    "irsr.runtime.errors",
    "irsr.runtime.backends.system",
    "irsr.board.sensors",
    "irsr.board.facts",
    "irsr.board.service",
    "irsr.board.releases",
    "irsr.board.installer",
)
_MARK = "irsr-reply:"  # logins print banners, and adb mixes stderr in
_BOOTSTRAP = """
import json, sys, types
sources, module, function, arguments = json.loads({call!r})
if sys.version_info < (3, 7):
    reply = dict(error="its Python is %d.%d, and irsr needs 3.9 or later" % sys.version_info[:2])
else:
    packages = "irsr", "irsr.runtime", "irsr.runtime.backends", "irsr.board"
    for name, source in [(name, "") for name in packages] + sources:
        sys.modules[name] = types.ModuleType(name)
        exec(compile(source, name, "exec"), vars(sys.modules[name]))
    try:
        reply = dict(result=getattr(sys.modules[module], function)(*arguments))
    except (OSError, sys.modules["irsr.runtime.errors"].IrsrError) as error:
        reply = dict(error=str(error))
print("\\n" + {mark!r} + json.dumps(reply))
"""


class Board:
    """This machine. The subclasses are boards elsewhere."""

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Call one of the functions that travel, on the board, and return its result."""
        return function(*arguments)

    def upload(self, source: Path, destination: str) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Nothing is held open."""


class _RemoteBoard(Board):
    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        sources = [(n, inspect.getsource(importlib.import_module(n))) for n in _TRAVELLING]
        call = json.dumps([sources, function.__module__, function.__name__, arguments])
        output = self._python(_BOOTSTRAP.format(call=call, mark=_MARK).encode())
        for line in output.splitlines():
            if line.startswith(_MARK):
                reply = json.loads(line[len(_MARK) :])
                if "error" in reply:
                    raise BoardError(reply["error"])
                return reply["result"]
        if "python3" in output and ("not found" in output or "No such file" in output):
            raise BoardError("it has no python3: install Python 3.9 or later on it")
        raise BoardError(f"it gave no answer: {_gist(output)}")

    def _python(self, script: bytes) -> str:
        raise NotImplementedError


class _SshBoard(_RemoteBoard):
    def __init__(self, destination: str) -> None:
        # One login serves every step. A socket's path must be short, which TMPDIR may not be.
        self._scratch = tempfile.TemporaryDirectory(prefix="irsr-", dir="/tmp")
        options = {
            "ControlMaster": "auto",
            "ControlPath": f"{self._scratch.name}/socket",
            "ControlPersist": 60,
            "ConnectTimeout": 15,
            "ServerAliveInterval": 15,
            "RemoteCommand": "none",  # an alias may name one, for interactive logins
        }
        self._ssh = ["ssh", "-T", *(f"-o{name}={value}" for name, value in options.items())]
        self._destination = destination

    def upload(self, source: Path, destination: str) -> None:
        status, output = self._shell(f"cat > {shlex.quote(destination)}", source.read_bytes())
        if status:
            raise BoardError(f"sending {source.name} failed: {_gist(output)}")

    def close(self) -> None:
        if Path(self._scratch.name, "socket").exists():
            _run([*self._ssh, "-O", "exit", "--", self._destination])
        self._scratch.cleanup()

    def _python(self, script: bytes) -> str:
        return self._shell("python3 -I -", script)[1]

    def _shell(self, command: str, stdin: bytes) -> tuple[int, str]:
        status, output = _run([*self._ssh, "--", self._destination, command], stdin)
        if status == 255:  # ssh's own failures
            raise BoardError(f"ssh failed: {_gist(output) or 'the connection was lost'}")
        return status, output


class _AdbBoard(_RemoteBoard):
    """The adbd of many board images carries neither stdin nor an exit status, so files are used."""

    def __init__(self, serial: str) -> None:
        self._adb = ["adb", "-s", serial]

    def upload(self, source: Path, destination: str) -> None:
        status, output = _run([*self._adb, "push", str(source.resolve()), destination])
        if status:
            raise BoardError(f"adb failed: {_gist(output)}")

    def _python(self, script: bytes) -> str:
        remote = f"/tmp/irsr-{uuid.uuid4().hex}.py"
        with tempfile.NamedTemporaryFile(buffering=0) as local:
            local.write(script)
            self.upload(Path(local.name), remote)
        return _run([*self._adb, "shell", f"python3 -I {remote}; rm -f {remote}"])[1]


def connect(target: str) -> Board:
    """Connect to `user@host`, an alias from ssh's configuration, or `adb:SERIAL`."""
    name = target.removeprefix("adb:")
    if not name or name.startswith("-"):
        raise BoardError("a target is user@host, an ssh alias or adb:SERIAL")
    return _SshBoard(target) if name == target else _AdbBoard(name)


def _run(command: list[str], stdin: bytes = b"") -> tuple[int, str]:
    # Into a file: ssh's background master could hold a pipe open long after the command ends.
    with tempfile.TemporaryFile() as output:
        try:
            done = subprocess.run(command, input=stdin, stdout=output, stderr=output)
        except FileNotFoundError:
            raise BoardError(f"{command[0]} is not installed on this machine") from None
        output.seek(0)
        return done.returncode, output.read().decode(errors="replace")


def _gist(output: str) -> str:
    return " ".join(line.strip() for line in output.strip().splitlines()[-3:])
