"""A systemd unit that runs the deployed irsr at boot. Only the standard library is used."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

from irsr.runtime import system
from irsr.runtime.errors import BoardError

_NAME = "irsr.service"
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
    # systemd refuses some characters in a program's own path, but takes any in its arguments.
    words = ["/bin/sh", *map(_quoted, [launcher, *arguments])]
    return _UNIT.format(command=" ".join(words), wanted_by=wanted_by)


def prepare_service() -> dict[str, str]:
    """Make a folder that only its owner can enter, for the URL that the service may need.

    Returns where to upload the URL to, and where `install_service` will then put it.
    """
    if not shutil.which("systemctl"):
        raise BoardError("it has no systemd: start the launcher from its own init scripts")
    url_file, upload = _url_paths()
    url_file.parent.mkdir(parents=True, exist_ok=True)
    url_file.parent.chmod(0o700)
    upload.unlink(missing_ok=True)  # from a deploy that was cut off
    return {"upload": str(upload), "url_file": str(url_file)}


def install_service(launcher: str, arguments: list[str]) -> str:
    """A system unit for root, and a user unit for anyone else. Returns what was done."""
    url_file, upload = _url_paths()
    if upload.exists():
        upload.chmod(0o600)
        upload.replace(url_file)
    else:  # an earlier service's password is no longer needed
        url_file.unlink(missing_ok=True)
    path, as_root = _unit_path(), os.geteuid() == 0
    path.parent.mkdir(parents=True, exist_ok=True)
    staging = path.with_suffix(".new")
    text = unit_text(launcher, arguments, "multi-user.target" if as_root else "default.target")
    staging.write_text(text, encoding="utf-8")
    staging.replace(path)
    _systemctl("daemon-reload")
    _systemctl("enable", _NAME)
    _systemctl("restart", _NAME)
    if as_root or not subprocess.run(["loginctl", "enable-linger"], capture_output=True).returncode:
        return f"{path} runs now and at boot"
    return f"{path} runs only while you are logged in, until `sudo loginctl enable-linger $USER`"


def restart_service(launcher: str) -> None:
    """Move a running service on to the release that `launcher` now leads to."""
    if _quoted(launcher) in (system.read(_unit_path()) or ""):
        _systemctl("try-restart", _NAME)


def _unit_path() -> Path:
    if os.geteuid() == 0:
        return system.root() / "etc/systemd/system" / _NAME
    return Path.home() / ".config/systemd/user" / _NAME


def _url_paths() -> tuple[Path, Path]:
    """The file that holds the service's URL, in /etc or ~/.config, and the one for its upload."""
    url_file = _unit_path().parents[2] / "irsr/private/url"
    return url_file, url_file.with_suffix(".new")


def _systemctl(*arguments: str) -> None:
    command = ["systemctl", *(["--user"] if os.geteuid() else []), *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise BoardError(f"systemctl {arguments[0]} failed: {done.stderr.strip()}")


def _quoted(word: str) -> str:
    """As systemd reads a command line: C escapes, with % and $ doubled."""
    escapes = {"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$", "\n": "\\n", "\r": "\\r"}
    return '"' + "".join(escapes.get(character, character) for character in word) + '"'
