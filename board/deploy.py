"""Putting irsr and a bundle on a board, and proving that they work before they go live."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import tempfile
import zipfile
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

from irsr.board import facts, installer, service
from irsr.board.remote import Board
from irsr.board.wheels import fetch_wheels
from irsr.runtime.bundle import Bundle
from irsr.runtime.errors import BoardError, IrsrError
from irsr.runtime.progress import Bar, clock
from irsr.runtime.streaming.urls import checked_url, may_be_url

#: Relative to the home folder of the user on the board.
DEFAULT_FOLDER = "irsr-runtime"
_PACKAGES = ("runtime", "evaluation", "board", "benchmarks", "cli")


@dataclass(frozen=True)
class Deployment:
    launcher: str
    release: str
    self_test: str
    sent_bytes: int = 0
    service: str | None = None


def deploy(
    bundle: Path,
    board: Board,
    folder: str = DEFAULT_FOLDER,
    *,
    library: Path | None = None,
    service_arguments: list[str] | None = None,
) -> Deployment:
    """`library` is a librknnrt.so to use in place of the board's own."""
    Bundle.load(bundle)
    url = _url_in(service_arguments or [])
    wheels = fetch_wheels(board.call(facts.platform_facts))
    with tempfile.TemporaryDirectory() as scratch:
        # Each file, with the environment variable by which the launcher will name it, if any.
        files = dict.fromkeys([*wheels, _zip_own_code(Path(scratch, "irsr.zip"))], "")
        files[bundle] = "IRSR_MODEL"
        if library:
            files[library] = "IRSR_RKNN_LIBRARY"
        deployment = _install(board, folder, {path: _part(path, v) for path, v in files.items()})
    try:
        if service_arguments is None:
            board.call(service.restart_service, deployment.launcher)
            return deployment
        state = _install_service(board, deployment.launcher, service_arguments, url)
    except BoardError as error:
        raise BoardError(f"the new version is in place, but its service is not: {error}") from error
    return replace(deployment, service=state)


def roll_back(board: Board, folder: str = DEFAULT_FOLDER) -> Deployment:
    """Swap the current version and the previous one, if that passes its self-test."""
    done = board.call(installer.roll_back, folder)
    board.call(service.restart_service, done["launcher"])
    return Deployment(done["launcher"], done["release"], done["self_test"])


def _url_in(arguments: list[str]) -> str | None:
    """Return the URL that a service would stream from. Any other must not reach the unit's file."""
    urls = [word for word in arguments if may_be_url(word)]
    if not urls:
        return None
    if len(urls) > 1 or arguments[0] != "stream":
        raise IrsrError("--service can hold only one URL, as the source of `stream`")
    checked_url(urls[0], "the source in --service")
    return urls[0]


def _install_service(board: Board, launcher: str, arguments: list[str], url: str | None) -> str:
    """Install the unit. Anyone on the board can read that, so a URL goes in a private file."""
    paths = board.call(service.prepare_service)
    if url:
        # Uploaded, since adb leaves the arguments of a call in the board's /tmp while it runs.
        with tempfile.NamedTemporaryFile(buffering=0) as local:
            local.write(f"{url}\n".encode())
            board.upload(Path(local.name), paths["upload"])
        option = f"--url-file={paths['url_file']}"
        arguments = [option if word == url else word for word in arguments]
    return board.call(service.install_service, launcher, arguments)


def _install(board: Board, folder: str, parts: dict[Path, installer.Part]) -> Deployment:
    plan = board.call(installer.prepare, folder, list(parts.values()))
    sizes = {path: path.stat().st_size for path in parts if parts[path]["sha256"] in plan["wanted"]}
    total = sum(sizes.values())
    try:
        with Bar(desc="sending", total=total, unit="B", unit_scale=True) as progress:
            for path, size in sizes.items():
                board.upload(path, f"{plan['incoming']}/{parts[path]['sha256']}")
                progress.update(size)
        with clock("unpacking, and running the self-test"):
            done = board.call(installer.install, folder, list(parts.values()), plan["wanted"])
    except BoardError:
        with contextlib.suppress(BoardError):  # the connection may be what failed
            board.call(installer.tidy, folder)
        raise
    return Deployment(done["launcher"], done["release"], done["self_test"], total)


def _part(path: Path, variable: str) -> installer.Part:
    content = path.read_bytes()
    size = len(content)
    if not variable:
        with zipfile.ZipFile(path) as archive:
            size += sum(entry.file_size for entry in archive.infolist())
    digest = hashlib.sha256(content).hexdigest()
    return {"name": path.name, "sha256": digest, "bytes": size, "variable": variable}


def _zip_own_code(path: Path) -> Path:
    """With no dates in it, so that unchanged code has the same checksum and is not sent again."""
    with zipfile.ZipFile(path, "w") as archive:
        metadata = f"Metadata-Version: 2.1\nName: irsr\nVersion: {version('irsr')}\n"
        archive.writestr(zipfile.ZipInfo("irsr.dist-info/METADATA"), metadata)
        for package in _PACKAGES:
            spec = importlib.util.find_spec(f"irsr.{package}")
            assert spec and spec.origin
            folder = Path(spec.origin).parent
            for source in sorted([*folder.rglob("*.py"), *folder.rglob("*.html")]):
                name = f"irsr/{package}/{source.relative_to(folder).as_posix()}"
                archive.writestr(zipfile.ZipInfo(name), source.read_bytes(), zipfile.ZIP_DEFLATED)
    return path
