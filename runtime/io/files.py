"""Writing files so that a failure loses nothing, and reading other programs' files."""

from __future__ import annotations

import csv
import errno
import json
import os
import struct
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

from irsr.runtime.errors import FrameError, IrsrError

# Faults of one name, which need not stop the rest of a folder as a full disk does.
_BAD_NAME = errno.ENAMETOOLONG, errno.EISDIR, errno.EINVAL, errno.EILSEQ
#: What the libraries raise for a damaged file, or for a tag of the wrong type.
DAMAGE = (SyntaxError, ValueError, TypeError, LookupError, EOFError, ArithmeticError)
DAMAGE += (struct.error, csv.Error, TokenError)  # type: ignore[assignment]


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Report a failure within as a fault of the file that is being read."""
    try:
        yield
    except FrameError as error:
        raise FrameError(f"{path}: {error}") from None
    except (OSError, *DAMAGE) as error:
        reason = getattr(error, "strerror", None) or f"the file is cut short or damaged ({error})"
        raise FrameError(f"{path}: {reason}") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file to write. `path` ends up whole, or as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        kind = FrameError if error.errno in _BAD_NAME else IrsrError
        raise kind(f"cannot write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    """Write a file so that it appears whole or not at all."""
    with replacing(path) as file:
        file.write(content)


def as_lines(content: bytes) -> list[str]:
    """Decode text in any of Unicode's encodings into lines. Digits survive the others too."""
    return content.decode(json.detect_encoding(content), errors="replace").splitlines()
