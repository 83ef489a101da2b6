"""A board's wheels, fetched on the host so that the board needs neither pip nor a network."""

from __future__ import annotations

import hashlib
import logging
import subprocess
import sys
import tempfile
from importlib.metadata import requires
from pathlib import Path
from typing import Any

from irsr.runtime.backends.system import cache_folder
from irsr.runtime.errors import BoardError
from irsr.runtime.progress import clock

_OLDEST_PYTHON, _OLDEST_GLIBC = [3, 9], [2, 28]
_log = logging.getLogger(__name__)


def platform_problem(platform: dict[str, Any]) -> str | None:
    """Say why irsr cannot run on a board's Python or C library, if it cannot."""
    if platform["python"] < _OLDEST_PYTHON:
        found = "{}.{}".format(*platform["python"])
        return f"its python3 is {found}: irsr needs 3.9 or later, as in Debian 11 or Ubuntu 22.04"
    if platform["machine"].startswith("32-bit") or (platform["glibc"] or []) < _OLDEST_GLIBC:
        return "numpy, OpenCV, onnxruntime and PyAV need a 64-bit image with glibc 2.28 or later"
    return None


def fetch_wheels(platform: dict[str, Any]) -> list[Path]:
    """Fetch the base install's wheels. They are kept, so that later deploys work offline."""
    if problem := platform_problem(platform):
        raise BoardError(problem)
    machine, python = platform["machine"], "{}.{}".format(*platform["python"])
    # pip takes each tag literally, so every older glibc has to be listed.
    tags = [f"manylinux_2_{minor}_{machine}" for minor in range(platform["glibc"][1], 16, -1)]
    needed = [each for each in requires("irsr") or [] if "extra ==" not in each and each != "pip"]
    digest = hashlib.sha256(" ".join(needed).encode()).hexdigest()[:8]
    cache = cache_folder() / "wheels"
    folder = cache / f"python{python}-{tags[0]}-{digest}"
    if not folder.exists():
        _log.info("fetching wheels for Python %s on %s", python, machine)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            command = [sys.executable, "-m", "pip", "download", "--quiet", "--only-binary=:all:"]
            command += [f"--platform={tag}" for tag in (*tags, f"manylinux2014_{machine}")]
            command += [f"--python-version={python}", f"--dest={scratch}/wheels", *needed]
            with clock("pip"):
                done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                reason = done.stderr.strip().splitlines()[-1:]
                raise BoardError(f"pip could not fetch the board's wheels: {''.join(reason)}")
            if not folder.exists():  # another deploy may have been quicker
                Path(scratch, "wheels").rename(folder)
    return sorted(folder.glob("*.whl"))
