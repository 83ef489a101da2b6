"""Writing files so that a failure loses nothing, and reading other programs' text."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from irsr.runtime.errors import IrsrError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file to write. `path` ends up whole, or as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise IrsrError(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def as_lines(content: bytes) -> list[str]:
    """Text from other programs, in any of Unicode's encodings. Digits survive the others too."""
    return content.decode(json.detect_encoding(content), errors="replace").splitlines()


def refuse_to_overwrite(inputs: Iterable[Path], outputs: Iterable[Path]) -> None:
    """Stop if an output is an input, by whatever name or link."""
    protected = {_identity(path): path for path in inputs if path.exists()}
    for output in outputs:
        if output.exists() and (victim := protected.get(_identity(output))):
            raise IrsrError(f"writing {output} would overwrite the input {victim}")


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
