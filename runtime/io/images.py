"""Files to frames and back, with their values and type unchanged. Every command reads here."""

from __future__ import annotations

import csv
import re
import struct
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from tokenize import TokenError
from typing import BinaryIO

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import FrameError
from irsr.runtime.io import writers
from irsr.runtime.io.files import replacing
from irsr.runtime.io.grids import is_grid, read_grid
from irsr.runtime.io.page import Page
from irsr.runtime.io.pictures import read_picture
from irsr.runtime.limits import as_frame, check_file_size

TIFF_SUFFIXES = (".tif", ".tiff")
JPEG_SUFFIXES = (".jpg", ".jpeg")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
# Each format but TIFF, and the only types that it holds if it has such.
_ONE_PAGE_FORMATS: dict[str, tuple[Callable[[BinaryIO, Page], None], tuple[str, ...]]] = {
    ".png": (writers.write_png, ("uint8", "uint16")),
    ".pgm": (writers.write_pgm, ("uint8", "uint16")),
    ".npy": (writers.write_npy, ()),
    ".csv": (partial(writers.write_grid, delimiter=","), ()),
    **dict.fromkeys((".tsv", ".txt"), (partial(writers.write_grid, delimiter="\t"), ())),
    **dict.fromkeys(JPEG_SUFFIXES, (writers.write_jpeg, ("uint8",))),
}
SUFFIXES = (*TIFF_SUFFIXES, *_ONE_PAGE_FORMATS)
#: What the libraries raise for a damaged file, or for a tag of the wrong type.
DAMAGE = (SyntaxError, ValueError, TypeError, LookupError, EOFError, OverflowError)
DAMAGE += (struct.error, csv.Error, TokenError)  # type: ignore[assignment]


def find_images(folder: Path, *, recursive: bool = False) -> list[Path]:
    """List the frames' files in `folder` by name. Hidden ones, such as macOS's, are skipped."""
    if not folder.is_dir():
        raise FrameError(f"{folder} is not a folder" if folder.exists() else f"{folder} is missing")
    images = list(filter(_holds_frames, _visible_files(folder, recursive, ancestors=frozenset())))
    if not images:
        raise FrameError(f"{folder} holds no PNG, TIFF, JPEG, PGM or NPY file, and no text grid")
    return images


def _holds_frames(path: Path) -> bool:
    suffix = path.suffix.lower()
    return path.is_file() and is_grid(path) if suffix in TEXT_SUFFIXES else suffix in SUFFIXES


def _visible_files(folder: Path, recursive: bool, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Follows links to folders, of which data sets are often made, but not in circles."""
    ancestors |= {folder.resolve()}
    for path in sorted(folder.glob("[!.]*"), key=_natural):
        if not path.is_dir():
            yield path
        elif recursive and path.resolve() not in ancestors:
            yield from _visible_files(path, recursive, ancestors)


def _natural(path: Path) -> list[tuple[str, int]]:
    """So that frame 2 comes before frame 10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", path.name)]


def read_frames(path: Path) -> list[Frame]:
    """Read a file's frames: one, unless it is a TIFF of several pages or a stack in an NPY."""
    return [page.frame for page in read_pages(path)]


def read_pages(path: Path) -> Iterator[Page]:
    """Read a file's frames with their tags. Each is decoded only when it is asked for."""
    readers = {".npy": _read_npy, **dict.fromkeys(TEXT_SUFFIXES, read_grid)}
    try:
        if path.stat().st_size == 0:
            raise FrameError("the file is empty")
        yield from readers.get(path.suffix.lower(), read_picture)(path)
    except FrameError as error:
        raise FrameError(f"{path}: {error}") from None
    except (OSError, *DAMAGE) as error:
        reason = getattr(error, "strerror", None) or f"the file is cut short or damaged ({error})"
        raise FrameError(f"{path}: {reason}") from error


def _read_npy(path: Path) -> Iterator[Page]:
    array = np.lib.format.open_memmap(path, "r")  # type: ignore[no-untyped-call]
    if array.ndim == 3 and array.shape[2] in (3, 4):
        raise FrameError(f"its shape, {array.shape}, is a colour picture's: save one channel")
    array = array[..., 0] if array.ndim > 2 and array.shape[-1] == 1 else array
    stack = array if array.ndim == 3 and len(array) else array[None]
    check_file_size(len(stack), stack.size)
    for frame in stack:
        yield Page(as_frame(frame).copy())


def write_frames(path: Path, frames: Iterable[Frame]) -> None:
    """Write frames with no tags, in the format that the file's name asks for."""
    write_pages(path, map(Page, frames))


def check_output_name(path: Path) -> None:
    """Refuse a name whose format irsr cannot write."""
    if path.suffix.lower() not in SUFFIXES:
        raise FrameError(f"{path}: the output's name must end in one of {' '.join(SUFFIXES)}")


def write_pages(path: Path, pages: Iterable[Page]) -> None:
    """Write frames with their tags. A format that would change or drop any is refused."""
    check_output_name(path)
    rest = iter(pages)
    first = next(rest)  # before anything is made: most faults of an input show here
    if path.suffix.lower() in TIFF_SUFFIXES:
        with replacing(path) as file:
            writers.write_tiff(file, chain([first], rest))
        return
    write, types = _ONE_PAGE_FORMATS[path.suffix.lower()]
    if next(rest, None):
        raise FrameError(f"{path} cannot hold several pages: write a .tiff")
    if types and first.frame.dtype.name not in types:
        raise FrameError(f"{path} cannot hold {first.frame.dtype} values: write a .tiff")
    with replacing(path) as file:
        write(file, first)
