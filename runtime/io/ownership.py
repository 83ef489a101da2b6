"""Telling the files that irsr wrote from everyone else's, so that only ours are ever replaced.

The mark lies in a file's first bytes, in a place that other programs do not copy. So an output
that someone has edited and saved again counts as theirs.
"""

from __future__ import annotations

import os
import struct
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

from irsr.runtime.bundle import ONNX_ENTRY, RKNN_ENTRY
from irsr.runtime.bundle.archive import MANIFEST
from irsr.runtime.errors import IrsrError

MARK = b"written by irsr\n"
_MARKED_WITHIN = 64  # bytes
_PNG_HEADER, _JPEG_HEADER = 33, 20  # bytes: the signature, and IHDR or JFIF's segment
_PNG_CHUNK = b"irSR" + MARK  # the capitals ask an editor to drop it
_BUNDLE_ENTRIES = {MANIFEST, ONNX_ENTRY, RKNN_ENTRY}


def png_mark() -> bytes:
    """Return our mark as the chunk that follows a PNG's header."""
    return struct.pack(">I", len(MARK)) + _PNG_CHUNK + struct.pack(">I", zlib.crc32(_PNG_CHUNK))


def marked_png(content: bytes) -> bytes:
    """Add our mark to an encoded PNG."""
    return content[:_PNG_HEADER] + png_mark() + content[_PNG_HEADER:]


def marked_jpeg(content: bytes) -> bytes:
    """Add our mark to an encoded JPEG."""
    segment = b"\xff\xef" + struct.pack(">H", 2 + len(MARK)) + MARK  # APP15
    return content[:_JPEG_HEADER] + segment + content[_JPEG_HEADER:]


def is_bundle(path: Path) -> bool:
    """Return whether a file is a bundle of any release, under whatever name."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _BUNDLE_ENTRIES.issubset(archive.namelist())
    except (OSError, zipfile.BadZipFile):
        return False


def is_ours(path: Path) -> bool:
    """Return whether irsr wrote a file, and no other program has saved it since."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return MARK in file.read(_MARKED_WITHIN) or is_bundle(path)


def check_outputs(inputs: Iterable[Path], outputs: Iterable[Path], overwrite: bool = False) -> None:
    """Stop if an output would replace an input or, without `overwrite`, a file that is not ours."""
    # Unlike pathlib's, this test lets a name that is too long fail later, and alone.
    existing = [path for path in outputs if os.path.lexists(path)]
    protected = {_identity(path): path for path in inputs if existing and path.exists()}
    for output in filter(Path.exists, existing):
        if victim := protected.get(_identity(output)):
            raise IrsrError(f"writing {output} would overwrite the input {victim}")
    if not overwrite and (foreign := [path for path in existing if not is_ours(path)]):
        others = f" (and {len(foreign) - 1} more)" if foreign[1:] else ""
        raise IrsrError(
            f"{foreign[0]}{others} already exists, and irsr cannot tell that it wrote it: "
            "choose another output, or give --overwrite to replace it"
        )


def _identity(path: Path) -> tuple[int, int]:
    """The same for one file, by whatever name or link."""
    status = path.stat()
    return status.st_dev, status.st_ino
