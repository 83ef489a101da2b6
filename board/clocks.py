"""Holding the NPU, DDR and CPU clocks at their tops for the length of a benchmark."""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from irsr.board.facts import governor_files
from irsr.runtime.backends.system import read
from irsr.runtime.errors import BoardError

# A process of its own restores them when its stdin closes, so `kill -9` on ours cannot stop it.
_GUARDIAN = """
import contextlib, json, pathlib, signal, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.stdin.read()
for path, value in json.loads(sys.argv[1]):
    with contextlib.suppress(OSError):  # then it was never changed
        pathlib.Path(path).write_text(value)
"""
# Beside each kind of governor file: the clocks on offer, the present one, and where to set one.
_FILES = {
    "governor": ("available_frequencies", "cur_freq", "userspace/set_freq"),
    "scaling_governor": ("scaling_available_frequencies", "scaling_cur_freq", "scaling_setspeed"),
}


@contextmanager
def pinned_clocks() -> Iterator[None]:
    """Hold the NPU, DDR and CPU at their top clocks, and restore them on any exit."""
    pin: list[tuple[Path, str]] = []
    restore: list[tuple[str, str | None]] = []
    for governor in governor_files().values():
        offered, present, setting = (governor.parent / name for name in _FILES[governor.name])
        if not (clocks := (read(offered) or "").split()):
            raise BoardError(f"cannot pin the clocks: {offered} lists none")
        pin += [(governor, "userspace"), (setting, max(clocks, key=int))]
        before = read(governor)
        restore.append(
            (str(setting), read(present)) if before == "userspace" else (str(governor), before)
        )
    if not pin:
        raise BoardError("cannot pin the clocks: there are no governors in sysfs")

    command = [sys.executable, "-IS", "-c", _GUARDIAN, json.dumps(restore)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True):
        try:
            for path, value in pin:
                path.write_text(value)
        except OSError as error:
            raise BoardError(f"cannot pin the clocks, which needs root: {error}") from error
        yield
