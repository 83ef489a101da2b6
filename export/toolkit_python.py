"""The Python that runs rknn-toolkit2, which Rockchip builds for none later than 3.12."""

from __future__ import annotations

import functools
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from irsr.export.errors import CompilerError

_NEEDS = str(Path(__file__).with_name("toolkit_needs.py"))


@functools.cache
def toolkit_python() -> str:
    """Return this Python if it has the toolkit, or else one that uv sets up on first use."""
    if find_spec("rknn"):
        return sys.executable
    if sys.platform != "linux" or not find_spec("uv"):
        raise CompilerError(
            "rknn-toolkit2 is not installed: it comes with irsr's `export` extra, on Linux"
        )
    # Without --python, a pin that is meant for the caller's own project would apply.
    command = [sys.executable, "-m", "uv", "run", "--python", ">=3.10,<3.13", "--compile-bytecode"]
    # uv shows its progress, and any cause of failure, on stderr.
    done = subprocess.run(
        [*command, "--script", _NEEDS], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True
    )
    if done.returncode:
        raise CompilerError(
            "rknn-toolkit2 could not be set up: the first build needs a network and 6 GB of disk. "
            "To build offline, install irsr's `export` extra on Python 3.10 to 3.12"
        )
    return done.stdout.strip()
