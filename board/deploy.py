"""Putting irsr and a bundle on a board, and proving that they work before they go live."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from irsr.board import facts, installer, releases, service
from irsr.board.remote import Board
from irsr.board.wheels import fetch_wheels
from irsr.runtime.backends.system import library_problem
from irsr.runtime.bundle import DEFAULT_BUNDLE, Bundle
from irsr.runtime.bundle.archive import SHIPPED_FOLDER
from irsr.runtime.errors import BoardError, IrsrError
from irsr.runtime.progress import Bar, clock
from irsr.runtime.streaming.urls import checked_url, may_be_url

#: Relative to the home folder of the user on the board.
DEFAULT_FOLDER = "irsr-runtime"
_PACKAGES = ("runtime", "evaluation", "board", "benchmarks", "cli")
_CODE_SUFFIXES = (".py", ".html", ".css", ".js")


@dataclass(frozen=True)
class Deployment:
    """What is live on a board after a deploy or a rollback."""

    launcher: str
    release: str
    self_test: str
    #: The default bundle there, as `releases.describe_model` gives it.
    model: dict[str, Any]
    #: Says so if the library is older than that bundle's compiler.
    note: str | None
    sent_bytes: int = 0
    service: str | None = None


def deploy(
    bundle: Path | None,
    board: Board,
    folder: str = DEFAULT_FOLDER,
    *,
    library: Path | None = None,
    service_arguments: list[str] | None = None,
) -> Deployment:
    """Put a new version on a board, with `bundle` as its default.

    With no bundle, the board keeps the user's own, or gets this version's copy of its shipped one.
    `library` is a librknnrt.so to use in place of the board's own.
    """
    if bundle:
        Bundle.load(bundle)
    if library and (problem := library_problem(library.resolve(strict=True))):
        raise IrsrError(problem)
    command, url = service_arguments, service_url(service_arguments or [])
    if command:
        # Anyone on the board can read a unit, so a URL goes in a private file.
        option = f"--url-file={board.call(service.check)}"
        command = [option if word == url else word for word in command]
    wheels = fetch_wheels(board.call(facts.platform_facts))
    shipped = {path.read_bytes(): path for path in sorted(SHIPPED_FOLDER.glob("*.irsr"))}
    default = shipped.get(bundle.read_bytes()) if bundle else DEFAULT_BUNDLE
    with tempfile.TemporaryDirectory() as scratch:
        parts = {path: _part(path) for path in [*wheels, _zip_own_code(Path(scratch, "irsr.zip"))]}
        bundles = _zip(Path(scratch, "bundles.zip"), {p.name: data for data, p in shipped.items()})
        parts[bundles] = _part(bundles, releases.SHIPPED)
        if bundle and not default:
            parts[bundle] = _part(bundle, releases.MODEL, unpack=False)
        if library:
            parts[library] = _part(library, releases.LIBRARY, unpack=False)
        choices = (default or DEFAULT_BUNDLE).name, bundle is None, command
        with _uploaded(board, folder, parts, url) as (incoming, sent_bytes):
            with clock("unpacking, and running the self-test"):
                report = board.call(installer.install, folder, incoming, *choices)
            return Deployment(**report, sent_bytes=sent_bytes)


def roll_back(board: Board, folder: str = DEFAULT_FOLDER) -> Deployment:
    """Swap the current version and the previous one, if that passes its self-test."""
    return Deployment(**board.call(installer.roll_back, folder))


def service_url(arguments: list[str]) -> str | None:
    """Return the URL that a service would stream from. Any other must not reach the unit's file."""
    urls = [word for word in arguments if may_be_url(word)]
    if not urls:
        return None
    if len(urls) > 1 or arguments[0] != "stream":
        raise IrsrError("--service can hold only one URL, as the source of `stream`")
    checked_url(urls[0], "the source in --service")
    return urls[0]


@contextlib.contextmanager
def _uploaded(
    board: Board, folder: str, parts: dict[Path, releases.Part], url: str | None
) -> Iterator[tuple[str, int]]:
    """Send what the board lacks, and yield where it is and its size. A failure removes it again."""
    plan = board.call(installer.prepare, folder, list(parts.values()))
    sizes = {path: path.stat().st_size for path in parts if parts[path]["sha256"] in plan["wanted"]}
    incoming, total = plan["incoming"], sum(sizes.values())
    try:
        with Bar(desc="sending", total=total, unit="B", unit_scale=True) as progress:
            for path, size in sizes.items():
                board.upload(path, f"{incoming}/{parts[path]['sha256']}")
                progress.update(size)
        if url:
            # Uploaded, since adb leaves the arguments of a call in the board's /tmp while it runs.
            with tempfile.NamedTemporaryFile(buffering=0) as local:
                local.write(url.encode())
                board.upload(Path(local.name), f"{incoming}/{installer.URL_UPLOAD}")
        yield incoming, total
    except BoardError:
        with contextlib.suppress(BoardError):  # the connection may be what failed
            board.call(installer.tidy, folder, incoming)
        raise


def _part(path: Path, variable: str = "", unpack: bool = True) -> releases.Part:
    content = path.read_bytes()
    size = len(content)
    if unpack:
        with zipfile.ZipFile(path) as archive:
            size += sum(entry.file_size for entry in archive.infolist())
    names = {"name": path.name, "sha256": hashlib.sha256(content).hexdigest()}
    return {**names, "bytes": size, "unpack": unpack, "variable": variable}


def _zip_own_code(path: Path) -> Path:
    metadata = f"Metadata-Version: 2.1\nName: irsr\nVersion: {version('irsr')}\n"
    files = {"irsr.dist-info/METADATA": metadata.encode()}
    for package in _PACKAGES:
        spec = importlib.util.find_spec(f"irsr.{package}")
        assert spec and spec.origin
        folder = Path(spec.origin).parent
        for source in sorted(each for each in folder.rglob("*") if each.suffix in _CODE_SUFFIXES):
            files[f"irsr/{package}/{source.relative_to(folder).as_posix()}"] = source.read_bytes()
    return _zip(path, files, zipfile.ZIP_DEFLATED)


def _zip(path: Path, files: dict[str, bytes], method: int = zipfile.ZIP_STORED) -> Path:
    """Write a zip with no dates, so that the same files have one checksum and are sent once."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    return path
