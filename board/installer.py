"""The board's half of a deploy. Only the standard library is used.

irsr, python         the launchers: links to those in `current`
current, previous    links to releases; replacing `current` is the one step that switches
releases/ID/         launchers that name their parts: see releases.py
parts/SHA256/        a wheel, irsr's code, bundles or librknnrt: shared between releases
incoming/NAME/       one deploy's uploads, which have not been checked yet

Deploys upload side by side, and take turns at every other step.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import shutil
import subprocess
import tempfile
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from irsr.board import releases, service
from irsr.board.releases import Part
from irsr.runtime.backends import system
from irsr.runtime.errors import BoardError

#: The name under which a service's URL is uploaded, beside the parts.
URL_UPLOAD = "url"
_MARKER, _DIGEST, _SAVED_SERVICE = ".irsr-deployment", ".digest", "service.json"
_SELF_TEST = ("verify", "--backend", "npu")
_SELF_TEST_SECONDS = 600
_ABANDONED_SECONDS = 3600  # uploads untouched for this long are from a deploy that was cut off


def prepare(folder: str, parts: list[Part]) -> dict[str, Any]:
    """Make room. Returns where to upload to, and the parts that are absent or damaged."""
    home = _home(folder)
    home.mkdir(parents=True, exist_ok=True)
    present = [path.name for path in home.iterdir()]
    if present and _MARKER not in present:
        raise BoardError(f"{home} holds other files: choose an empty folder with --dir")
    (home / _MARKER).touch()
    with _locked(home):
        for name in ("incoming", "parts", "releases"):
            (home / name).mkdir(exist_ok=True)
        _remove_abandoned_uploads(home)
        wanted = [part for part in parts if not _is_whole(home / "parts" / part["sha256"])]
        needed, free = sum(part["bytes"] for part in wanted), shutil.disk_usage(home).free
        if needed > free:
            raise BoardError(
                f"No space left in {home}: {needed >> 20} MiB needed, {free >> 20} free"
            )
        incoming = Path(tempfile.mkdtemp(dir=home / "incoming"))  # private, as a URL needs
        # So that a deploy that ends meanwhile keeps the parts that this one counts on.
        (incoming / releases.PARTS_LIST).write_text(json.dumps(parts))
    return {"incoming": str(incoming), "wanted": [part["sha256"] for part in wanted]}


def install(
    folder: str, incoming: str, shipped: str, keep_model: bool, command: list[str] | None
) -> dict[str, Any]:
    """Check and unpack what was sent, test the release on the NPU, and only then switch to it.

    Its default bundle is the one among its parts, or else the `shipped` file. With `keep_model`,
    the current release's choice comes before both. `command` is for a new service.
    """
    home, uploads = _home(folder), Path(incoming)
    with _locked(home):
        parts, earlier = releases.parts_of(uploads), releases.settings_of(home / "current")
        if not parts:
            raise BoardError("the upload stalled for so long that another deploy removed it")
        for part in parts:
            if (uploads / part["sha256"]).exists():
                _unpack(home, uploads, part)
        if keep_model:
            parts += releases.own_bundle(home / "current")
            shipped = earlier["shipped"] or shipped
        has_own = any(part["variable"] == releases.MODEL for part in parts)
        url = system.read(uploads / URL_UPLOAD)
        # Another service makes another release, so that it can be rolled back. A release's name is
        # public, so the upload's random name stands in for the URL.
        identity = [command, url and uploads.name] if command else earlier["service"]
        settings = {"shipped": None if has_own else shipped, "service": identity}
        release = releases.write(home, parts, settings, uploads)
        os.sync()  # a power cut just after the switch must find the files whole
        report = _tested(home, release)
        report["service"] = _switch_with_service(home, release, command, url)
        _collect_garbage(home, uploads)
    return report


def tidy(folder: str, incoming: str) -> None:
    """After a failure, give back the space that no release uses."""
    home = _home(folder)
    with _locked(home):
        _collect_garbage(home, Path(incoming))


def roll_back(folder: str) -> dict[str, Any]:
    """Swap the current release and the previous one, and with them their services."""
    home = _home(folder)
    if not (home / "previous").exists():
        raise BoardError(f"{home} has no previous version to go back to")
    with _locked(home):
        release, left = (home / "previous").resolve(), (home / "current").resolve()
        report = _tested(home, release)
        _save_service(left)
        _point(home, release, left)
        saved = system.read(release / _SAVED_SERVICE)
        before, after = (releases.settings_of(each)["service"] for each in (left, release))
        if saved and before != after:
            service.restore(json.loads(saved))
        else:
            service.restart(report["launcher"], watch=False)
    return report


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


def live_release(folder: str) -> dict[str, Any]:
    """Return the current release's `library`, and its `model` or the `problem` with that."""
    current = _home(folder) / "current"
    library, model, problem = releases.path_of(current, releases.LIBRARY), None, None
    try:
        model = releases.describe_model(current) if current.exists() else None
    except (OSError, zipfile.BadZipFile) as error:
        problem = f"the live bundle is damaged ({error}): deploy it again"
    return {"library": library and str(library), "model": model, "problem": problem}


def _home(folder: str) -> Path:
    return (Path.home() / Path(folder).expanduser()).resolve()


@contextlib.contextmanager
def _locked(home: Path) -> Iterator[None]:
    with (home / _MARKER).open() as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        yield


def _unpack(home: Path, uploads: Path, part: Part) -> None:
    upload = uploads / part["sha256"]
    if hashlib.sha256(upload.read_bytes()).hexdigest() != part["sha256"]:
        raise BoardError(f"{part['name']} arrived damaged")
    staging, final = upload.with_suffix(".unpacked"), home / "parts" / part["sha256"]
    if _is_whole(final):  # another deploy has brought it meanwhile, and it may be in use
        return
    staging.mkdir()
    if part["unpack"]:
        with zipfile.ZipFile(upload) as archive:
            archive.extractall(staging)
        upload.unlink()
    else:
        upload.rename(staging / "file")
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


def _tested(home: Path, release: Path) -> dict[str, Any]:
    """Run a release's self-test, and return what a deploy reports about it."""
    library = releases.path_of(release, releases.LIBRARY) or system.find_library()
    version = system.library_version(library) if library and library.is_file() else None
    verdict, model = _self_test(release), releases.describe_model(release)
    return {
        "launcher": str(home / "irsr"),
        "release": release.name,
        "self_test": verdict,
        "model": model,
        "note": system.library_note(version, model["toolkit"]),
    }


def _self_test(release: Path) -> str:
    command = [str(release / "irsr"), *_SELF_TEST]
    # The release's own bundle, whatever this login's environment names.
    environment = {name: value for name, value in os.environ.items() if name != releases.MODEL}
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=_SELF_TEST_SECONDS, env=environment
        )
    except subprocess.TimeoutExpired:
        raise BoardError(f"the self-test had not ended after {_SELF_TEST_SECONDS} s") from None
    if done.returncode:
        raise BoardError(f"the self-test failed: {_complaint(done.stdout, done.stderr)}")
    main, *others = (line for line in done.stdout.splitlines() if line.startswith("npu"))
    return f"{main}; every other size ok" if others else main


def _complaint(output: str, errors: str) -> str:
    last_error = errors.strip().splitlines()[-1:]
    said = [line for line in output.splitlines() if ", FAILED" in line] or last_error
    return said[0].replace("irsr: ", "", 1) if said else "it crashed without a word"


def _switch_with_service(
    home: Path, release: Path, command: list[str] | None, url: str | None
) -> str | None:
    """Make `release` the current one, and undo that if the service does not stay up on it."""
    old, older = (_linked(home / name) for name in ("current", "previous"))
    before, launcher = _save_service(old), str(home / "irsr")
    _point(home, release, older if release == old else old)
    try:
        if command:
            return service.install(launcher, command, url)
        service.restart(launcher, watch=True)
    except (BoardError, OSError) as error:
        _point(home, old, older)
        with contextlib.suppress(BoardError, OSError):  # the first failure is the one to report
            service.restore(before)
        raise BoardError(f"the deploy was undone, because {error}") from error
    return None


def _save_service(release: Path | None) -> service.State:
    """Return the service as it is, and keep that in `release` for a rollback."""
    state = service.state()
    if release:
        service.write_private(release / _SAVED_SERVICE, json.dumps(state))
    return state


def _linked(path: Path) -> Path | None:
    return path.resolve() if path.exists() else None


def _point(home: Path, current: Path | None, previous: Path | None) -> None:
    """Set the links. With no release, a link is removed."""
    targets = {name: current and home / "current" / name for name in releases.LAUNCHERS}
    for name, target in {**targets, "previous": previous, "current": current}.items():
        if target:
            releases.link(home / name, target.relative_to(home))
        elif (home / name).is_symlink():
            (home / name).unlink()
    os.sync()


def _remove_abandoned_uploads(home: Path) -> None:
    for path in home.glob("incoming/*"):
        if not path.is_dir():
            path.unlink()
            continue
        touched = max(each.stat().st_mtime for each in (path, *path.iterdir()))
        if abs(time.time() - touched) > _ABANDONED_SECONDS:  # a board's clock may go back
            shutil.rmtree(path, ignore_errors=True)


def _collect_garbage(home: Path, own_uploads: Path) -> None:
    shutil.rmtree(own_uploads, ignore_errors=True)
    users = [
        *((home / name).resolve() for name in ("current", "previous")),
        *home.glob("incoming/*"),
    ]
    parts = [home / "parts" / part["sha256"] for each in users for part in releases.parts_of(each)]
    for path in {*home.glob("releases/*"), *home.glob("parts/*")} - {*users, *parts}:
        shutil.rmtree(path, ignore_errors=True)
