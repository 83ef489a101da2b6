"""The board's half of a deploy. Only the standard library is used.

irsr                 the launcher: a link to current/irsr
current, previous    links to releases; replacing `current` is the one step that switches
releases/ID/         a launcher that names its parts
parts/SHA256/        a wheel, irsr's code, a bundle or librknnrt: shared between releases
incoming/            uploads that have not been checked yet
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from irsr.runtime.errors import BoardError

_MARKER, _DIGEST, _PARTS_LIST = ".irsr-deployment", ".digest", "parts.json"
_SELF_TEST = ("verify", "--backend", "npu")
_SELF_TEST_SECONDS = 600

_LAUNCHER = """#!/bin/sh
exec {python} -IS "$(dirname "$(readlink -f "$0")")/main.py" "$@"
"""
_MAIN = """import json, os, sys
from pathlib import Path

release = Path(__file__).resolve().parent
for part in json.loads((release / "parts.json").read_text()):
    folder = release.parents[1] / "parts" / part["sha256"]
    if part["variable"]:
        os.environ.setdefault(part["variable"], str(folder / "file"))
    else:
        sys.path.append(str(folder))

from irsr.cli.main import console

console()
"""

#: name, sha256, bytes once unpacked, and the environment variable that will point to it. A part
#: with no variable is a zip of Python packages.
Part = Any


def prepare(folder: str, parts: list[Part]) -> dict[str, Any]:
    """Make room. Returns where to upload to, and the parts that are absent or damaged."""
    home = _home(folder)
    if not (home / _MARKER).exists() and home.exists() and any(home.iterdir()):
        raise BoardError(f"{home} holds other files: choose an empty folder with --dir")
    home.mkdir(parents=True, exist_ok=True)
    (home / _MARKER).touch()
    with _locked(home):
        shutil.rmtree(home / "incoming", ignore_errors=True)  # from a deploy that was cut off
        for name in ("incoming", "parts", "releases"):
            (home / name).mkdir(exist_ok=True)
        wanted = [part for part in parts if not _is_whole(home / "parts" / part["sha256"])]
    needed, free = sum(part["bytes"] for part in wanted), shutil.disk_usage(home).free
    if needed > free:
        raise BoardError(f"No space left in {home}: {needed >> 20} MiB needed, {free >> 20} free")
    return {"incoming": str(home / "incoming"), "wanted": [part["sha256"] for part in wanted]}


def install(folder: str, parts: list[Part], sent: list[str]) -> dict[str, str]:
    """Check and unpack what was sent, test the release on the NPU, and only then switch to it."""
    home = _home(folder)
    with _locked(home):
        for part in parts:
            if part["sha256"] in sent:
                _unpack(home, part)
        release = _write_release(home, parts)
        os.sync()  # a power cut just after the switch must find the files whole
        verdict = _self_test(release)
        _switch(home, release)
        _collect_garbage(home)
    return {"launcher": str(home / "irsr"), "release": release.name, "self_test": verdict}


def tidy(folder: str) -> None:
    """After a failure, give back the space that no release uses."""
    home = _home(folder)
    with _locked(home):
        _collect_garbage(home)


def roll_back(folder: str) -> dict[str, str]:
    home = _home(folder)
    if not (home / "previous").exists():
        raise BoardError(f"{home} has no previous version to go back to")
    with _locked(home):
        release = (home / "previous").resolve()
        verdict = _self_test(release)
        _switch(home, release)
    return {"launcher": str(home / "irsr"), "release": release.name, "self_test": verdict}


def launch(launcher: str, arguments: list[str]) -> str:
    """Run the deployed irsr for its stdout. It is stopped, cleanly, if the host hangs up."""
    command, pipe = [launcher, *arguments], subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
        try:
            while True:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output, errors = process.communicate(timeout=1)
                    break
                print(flush=True)  # fails once nobody is listening
        finally:
            process.terminate()
    if process.returncode:
        raise BoardError(_complaint(output, errors))
    return output


def deployed_library(folder: str) -> str | None:
    """The librknnrt that came with the current release, if one did."""
    home = _home(folder)
    for part in _parts_of(home / "current"):
        if part["variable"] == "IRSR_RKNN_LIBRARY":
            return str(home / "parts" / part["sha256"] / "file")
    return None


def _home(folder: str) -> Path:
    return (Path.home() / Path(folder).expanduser()).resolve()


@contextlib.contextmanager
def _locked(home: Path) -> Iterator[None]:
    with (home / _MARKER).open() as marker:
        try:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BoardError(f"another deploy to {home} is under way") from None
        yield


def _unpack(home: Path, part: Part) -> None:
    upload = home / "incoming" / part["sha256"]
    if hashlib.sha256(upload.read_bytes()).hexdigest() != part["sha256"]:
        raise BoardError(f"{part['name']} arrived damaged")
    staging, final = upload.with_suffix(".unpacked"), home / "parts" / part["sha256"]
    staging.mkdir()
    if part["variable"]:
        upload.rename(staging / "file")
    else:
        with zipfile.ZipFile(upload) as archive:
            archive.extractall(staging)
        upload.unlink()
    (staging / _DIGEST).write_text(_digest(staging))
    shutil.rmtree(final, ignore_errors=True)  # there only if it was found damaged
    staging.rename(final)


def _is_whole(part: Path) -> bool:
    return (part / _DIGEST).exists() and (part / _DIGEST).read_text() == _digest(part)


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.name != _DIGEST and "__pycache__" not in path.parts:
            digest.update(os.fsencode(path.relative_to(folder)) + path.read_bytes())
    return digest.hexdigest()


def _write_release(home: Path, parts: list[Part]) -> Path:
    files = {
        "irsr": _LAUNCHER.format(python=shlex.quote(sys.executable)),
        "main.py": _MAIN,
        _PARTS_LIST: json.dumps(parts),
    }
    release = home / "releases" / hashlib.sha256(json.dumps(files).encode()).hexdigest()[:12]
    release.mkdir(exist_ok=True)
    for name, text in files.items():  # each replaced whole, since this may be the current release
        staging = home / "incoming" / name
        staging.write_text(text)
        staging.chmod(0o755 if name == "irsr" else 0o644)
        staging.replace(release / name)
    return release


def _self_test(release: Path) -> str:
    command = [str(release / "irsr"), *_SELF_TEST]
    # The release's own bundle, whatever this login's environment names.
    environment = {name: value for name, value in os.environ.items() if name != "IRSR_MODEL"}
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=_SELF_TEST_SECONDS, env=environment
        )
    except subprocess.TimeoutExpired:
        raise BoardError(f"the self-test had not ended after {_SELF_TEST_SECONDS} s") from None
    if done.returncode:
        raise BoardError(f"the self-test failed: {_complaint(done.stdout, done.stderr)}")
    return next(line for line in done.stdout.splitlines() if line.startswith("npu"))


def _complaint(output: str, errors: str) -> str:
    last_error = errors.strip().splitlines()[-1:]
    said = [line for line in output.splitlines() if ", FAILED" in line] or last_error
    return said[0].replace("irsr: ", "", 1) if said else "it crashed without a word"


def _switch(home: Path, release: Path) -> None:
    current = home / "current"
    old = current.resolve() if current.exists() else release
    _link(home / "irsr", Path("current/irsr"))
    if old != release:
        _link(home / "previous", old.relative_to(home))
    _link(current, release.relative_to(home))
    os.sync()


def _link(path: Path, target: Path) -> None:
    staging = path.with_name(f".{path.name}.new")
    if staging.is_symlink():
        staging.unlink()
    staging.symlink_to(target)
    staging.replace(path)


def _parts_of(release: Path) -> list[Part]:
    listing = release / _PARTS_LIST
    return json.loads(listing.read_text()) if listing.exists() else []


def _collect_garbage(home: Path) -> None:
    kept = [(home / name).resolve() for name in ("current", "previous")]
    kept += [home / "parts" / part["sha256"] for release in kept for part in _parts_of(release)]
    for path in [*home.glob("releases/*"), *home.glob("parts/*"), home / "incoming"]:
        if path not in kept:
            shutil.rmtree(path, ignore_errors=True)
