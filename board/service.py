"""A systemd unit that runs the deployed irsr at boot. Only the standard library is used."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from irsr.runtime.backends import system
from irsr.runtime.errors import BoardError

#: The text of the `unit` and of its `url` file, or None for each, and whether it is `running`.
State = Any
_NAME = "irsr.service"
_WATCH_SECONDS = 10  # long enough for a board to start Python, and open the NPU and a camera
_UNIT = """[Unit]
Description=irsr thermal super-resolution

[Service]
ExecStart={command}
Restart=on-failure
RestartSec=5

[Install]
WantedBy={wanted_by}
"""


def unit_text(launcher: str, arguments: list[str], wanted_by: str) -> str:
    """Write out the systemd unit that runs the launcher with `arguments`."""
    # systemd refuses some characters in a program's own path, but takes any in its arguments.
    words = ["/bin/sh", *map(_quoted, [launcher, *arguments])]
    return _UNIT.format(command=" ".join(words), wanted_by=wanted_by)


def check() -> str:
    """Refuse a board on which the service cannot be installed. Returns the path for its URL."""
    if not shutil.which("systemctl"):
        raise BoardError("it has no systemd: start the launcher from its own init scripts")
    # Ours would also hide a unit of the same name that a package has put elsewhere.
    for path in filter(None, (str(_unit_path()), _property("FragmentPath"))):
        if _is_foreign(Path(path)):
            raise BoardError(
                f"irsr did not write {path}, or it has been edited since: move it away, and keep "
                "your own settings in a drop-in, with `systemctl edit irsr`"
            )
    return str(_url_path())


def install(launcher: str, arguments: list[str], url: str | None) -> str:
    """Start a system unit for root, or a user unit for anyone else. Returns what was done."""
    check()
    path, as_root = _unit_path(), os.geteuid() == 0
    _write(
        unit_text(launcher, arguments, "multi-user.target" if as_root else "default.target"), url
    )
    _systemctl("restart", _NAME)
    _watch()
    if as_root or not subprocess.run(["loginctl", "enable-linger"], capture_output=True).returncode:
        return f"{path} runs now and at boot"
    return f"{path} runs only while you are logged in, until `sudo loginctl enable-linger $USER`"


def restart(launcher: str, watch: bool) -> None:
    """Move a running service on to the release that `launcher` now leads to.

    With `watch`, one that was up has to stay up.
    """
    if _quoted(launcher) in (system.read(_unit_path()) or ""):
        was_up = _property("ActiveState") == "active"
        _systemctl("try-restart", _NAME)
        if watch and was_up:
            _watch()


def state() -> State:
    """Return what `restore` needs. A unit that irsr did not write counts as none."""
    path = _unit_path()
    unit = path.read_text(encoding="utf-8") if path.exists() and not _is_foreign(path) else None
    running = bool(unit) and _property("ActiveState") in ("active", "activating")
    return {"unit": unit, "url": unit and system.read(_url_path()), "running": running}


def restore(earlier: State) -> None:
    """Put the service back as it was, unless someone has put in a unit of their own."""
    if _is_foreign(_unit_path()):
        return
    if earlier["unit"]:
        _write(earlier["unit"], earlier["url"])
        _systemctl("restart" if earlier["running"] else "stop", _NAME)
    elif _unit_path().exists():
        _systemctl("disable", "--now", _NAME)
        _unit_path().unlink()
        _write_url(None)
        _systemctl("daemon-reload")


def write_private(path: Path, text: str) -> None:
    """Replace a file with one that only its owner has ever been able to read."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent, delete=False) as file:
        file.write(text)
    Path(file.name).replace(path)


def _write(unit: str, url: str | None) -> None:
    _write_url(url)
    path = _unit_path()
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = path.with_suffix(".new")
    staging.write_text(unit, encoding="utf-8")
    staging.replace(path)
    _systemctl("daemon-reload")
    _systemctl("enable", _NAME)


def _write_url(url: str | None) -> None:
    path = _url_path()
    if url:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.parent.chmod(0o700)
        write_private(path, f"{url}\n")
    elif path.exists():  # an earlier service's password is no longer needed
        path.unlink()


def _watch() -> None:
    """Fail if the service fails soon after its start. It may finish, as the self-test does."""
    deadline = time.monotonic() + _WATCH_SECONDS
    while _property("ActiveState") == "active" and time.monotonic() < deadline:
        time.sleep(0.5)
    result = _property("Result")
    if result != "success":
        journal = f"journalctl {'--user-unit' if os.geteuid() else '--unit'} irsr"
        raise BoardError(f"the service did not stay up ({result}): `{journal}` there says why")


def _is_foreign(path: Path) -> bool:
    """Whether a unit is there that `unit_text` could not have made."""
    pattern = re.escape(_UNIT.strip()).replace(re.escape("{command}"), '/bin/sh ".*"')
    pattern = pattern.replace(re.escape("{wanted_by}"), r"(multi-user|default)\.target")
    return os.path.lexists(path) and not re.fullmatch(pattern, system.read(path) or "")


def _unit_path() -> Path:
    if os.geteuid() == 0:
        return system.root() / "etc/systemd/system" / _NAME
    return Path.home() / ".config/systemd/user" / _NAME


def _url_path() -> Path:
    """The file that holds the service's URL, in /etc or ~/.config."""
    return _unit_path().parents[2] / "irsr/private/url"


def _property(name: str) -> str:
    return _systemctl("show", "--value", f"--property={name}", _NAME).strip()


def _systemctl(*arguments: str) -> str:
    command = ["systemctl", *(["--user"] if os.geteuid() else []), *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise BoardError(f"systemctl {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout


def _quoted(word: str) -> str:
    """As systemd reads a command line: C escapes, with % and $ doubled."""
    escapes = {"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$", "\n": "\\n", "\r": "\\r"}
    return '"' + "".join(escapes.get(character, character) for character in word) + '"'
