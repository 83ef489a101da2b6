"""Files to frames and back, with their values and type unchanged. Every command reads here."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import FrameError
from irsr.runtime.io import flir, sidecars, writers
from irsr.runtime.io.ascii_grids import write_ascii_grid
from irsr.runtime.io.files import reading, replacing
from irsr.runtime.io.grids import is_grid, read_grid
from irsr.runtime.io.page import Page
from irsr.runtime.io.pictures import UnknownFormatError, read_picture
from irsr.runtime.limits import as_frame, check_page_count

if TYPE_CHECKING:  # tifffile is imported only when a TIFF is met, to keep other starts quick
    from irsr.runtime.io.tiff import Raster

TIFF_SUFFIXES = (".tif", ".tiff")
JPEG_SUFFIXES = (".jpg", ".jpeg")
RADIOMETRIC_JPEG_SUFFIXES = (*JPEG_SUFFIXES, ".rjpg", ".rjpeg")
TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".asc")
VIDEO_SUFFIXES = (".avi", ".mkv", ".mov", ".mp4")
# Each format but TIFF, and the only types that it holds if it has such.
_ONE_PAGE_FORMATS: dict[str, tuple[Callable[[BinaryIO, Page], None], tuple[str, ...]]] = {
    ".png": (writers.write_png, ("uint8", "uint16")),
    ".pgm": (writers.write_pgm, ("uint8", "uint16")),
    ".npy": (writers.write_npy, ()),
    ".csv": (partial(writers.write_grid, delimiter=","), ()),
    **dict.fromkeys((".tsv", ".txt"), (partial(writers.write_grid, delimiter="\t"), ())),
    ".asc": (write_ascii_grid, ()),
    **dict.fromkeys(JPEG_SUFFIXES, (writers.write_jpeg, ("uint8",))),
}
OUTPUT_SUFFIXES = (*TIFF_SUFFIXES, *_ONE_PAGE_FORMATS)
#: Of the files that irsr reads.
SUFFIXES = frozenset((*OUTPUT_SUFFIXES, *RADIOMETRIC_JPEG_SUFFIXES, ".seq", ".csq", ".fff"))
_TIFF_SIGNATURES = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
_TO_TIFF = "convert it to a TIFF with `gdal_translate`"
# What users bring that irsr does not read, and what they can do.
_OTHER_FORMATS = {
    **dict.fromkeys(VIDEO_SUFFIXES, "a video: use `irsr stream`"),
    **dict.fromkeys((".seq", ".csq", ".fff"), f"not in FLIR's FFF format: {flir.ADVICE}"),
    **dict.fromkeys(
        (".ats", ".ptw", ".sfmov"), f"a FLIR science camera's recording: {flir.ADVICE}"
    ),
    **dict.fromkeys((".is2", ".is3"), f"a Fluke file: {flir.ADVICE}"),
    ".bmt": f"a Testo file: {flir.ADVICE}",
    ".irb": f"an InfraTec file: {flir.ADVICE}",
    ".irg": f"an InfiRay IRG file: {flir.ADVICE}",
    ".ravi": f"an Optris recording: {flir.ADVICE}",
    ".vrt": f"a GDAL virtual map: {_TO_TIFF}",
    ".jp2": f"a JPEG 2000 file: {_TO_TIFF}",
    ".img": f"an ERDAS or ENVI map: {_TO_TIFF}",
    ".gpkg": f"a GeoPackage: {_TO_TIFF}",
    ".nc": f"a netCDF file: {_TO_TIFF}",
    **dict.fromkeys((".xls", ".xlsx", ".ods"), "a spreadsheet: save it as CSV"),
}


def find_images(folder: Path, *, recursive: bool = False) -> list[Path]:
    """List the frames' files in `folder` by name. Hidden ones, such as macOS's, are skipped."""
    if not folder.is_dir():
        raise FrameError(f"{folder} is not a folder" if folder.exists() else f"{folder} is missing")
    images = list(filter(_holds_frames, visible_files(folder, recursive)))
    if not images:
        raise FrameError(
            f"{folder} holds no PNG, TIFF, JPEG, PGM, NPY or FLIR file, and no text grid"
        )
    return images


def _holds_frames(path: Path) -> bool:
    suffix = path.suffix.lower()
    return path.is_file() and is_grid(path) if suffix in TEXT_SUFFIXES else suffix in SUFFIXES


def visible_files(
    folder: Path, recursive: bool, ancestors: frozenset[Path] = frozenset()
) -> Iterator[Path]:
    """List files by name. Links to folders, as data sets often have, are followed once."""
    ancestors |= {folder.resolve()}
    for path in sorted(folder.glob("[!.]*"), key=_natural):
        if not path.is_dir():
            yield path
        elif recursive and path.resolve() not in ancestors:
            yield from visible_files(path, recursive, ancestors)


def _natural(path: Path) -> list[tuple[str, int]]:
    """So that frame 2 comes before frame 10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", path.name)]


def read_frames(path: Path, band: int | None = None) -> list[Frame]:
    """Read a file's frames: one, unless it is a TIFF of several pages, a stack or a sequence."""
    return [page.frame for page in read_pages(path, band)]


def read_pages(path: Path, band: int | None = None) -> Iterator[Page]:
    """Read a file's frames with their tags. Each is decoded only when it is asked for.

    `band`, from 1, chooses among those of a TIFF that has several.
    """
    return (whole(each, path) for each in read_pages_or_map(path, band))


def whole(stored: Page | Raster, path: Path) -> Page:
    """Return a page of the file at `path`, decoding all of it if it is a map."""
    if isinstance(stored, Page):
        return stored
    with reading(path):
        return stored.whole()


def read_pages_or_map(path: Path, band: int | None) -> Iterator[Page | Raster]:
    """Do what `read_pages` does, but leave a tiled or very large map undecoded."""
    suffix = path.suffix.lower()
    with reading(path):
        if path.stat().st_size == 0:
            raise FrameError("the file is empty")
        with path.open("rb", buffering=0) as file:
            signature = file.read(4)
        if signature in _TIFF_SIGNATURES:
            from irsr.runtime.io.tiff import read_tiff

            yield from read_tiff(path, band)
        elif band not in (None, 1):
            raise FrameError("only a TIFF can have several bands: leave out --band")
        elif signature == flir.SIGNATURE:
            yield from flir.read_sequence(path)
        elif suffix == ".npy":
            yield from _read_npy(path)
        else:
            yield read_grid(path) if suffix in TEXT_SUFFIXES else _read_picture(path)


def _read_picture(path: Path) -> Page:
    try:
        return read_picture(path)
    except UnknownFormatError:
        suffix = path.suffix.lower()
        kind = f"in a format that irsr does not read ({suffix or 'with no suffix'})"
        kind = "not a whole PNG, TIFF or JPEG image" if suffix in SUFFIXES else kind
        problem = _OTHER_FORMATS.get(suffix, f"{kind}: export its measurements as a TIFF")
        raise FrameError(f"it is {problem}") from None


def _read_npy(path: Path) -> Iterator[Page]:
    array: Frame = np.lib.format.open_memmap(path, "r")
    if array.ndim == 3 and array.shape[2] in (3, 4):
        raise FrameError(f"its shape, {array.shape}, is a colour picture's: save one channel")
    array = array[..., 0] if array.ndim > 2 and array.shape[-1] == 1 else array
    stack = array if array.ndim == 3 and len(array) else array[None]
    check_page_count(len(stack))
    for frame in stack:
        yield Page(as_frame(frame).copy(), file_pages=len(stack))


def write_frames(path: Path, frames: Iterable[Frame]) -> None:
    """Write frames with no tags, in the format that the file's name asks for."""
    write_pages(path, map(Page, frames))


def check_output_name(path: Path) -> None:
    """Refuse a name whose format irsr cannot write."""
    if path.suffix.lower() not in OUTPUT_SUFFIXES:
        names = " ".join(OUTPUT_SUFFIXES)
        raise FrameError(f"{path}: the output's name must end in one of {names}")


def write_pages(path: Path, pages: Iterable[Page]) -> None:
    """Write frames with their tags. A format that would change or drop any is refused."""
    check_output_name(path)
    rest = iter(pages)
    first = next(rest)  # before anything is made: most faults of an input show here
    suffix = path.suffix.lower()
    if suffix in TIFF_SUFFIXES:
        from irsr.runtime.io.tiff_writer import write_tiff

        with replacing(path) as file:
            write_tiff(file, chain([first], rest))
    elif next(rest, None):
        raise FrameError(f"{path} cannot hold several pages: write a .tiff")
    else:
        _write_page(
            path, first, ".asc" if suffix == ".txt" and first.tags.from_ascii_grid else suffix
        )


def _write_page(path: Path, page: Page, suffix: str) -> None:
    write, types = _ONE_PAGE_FORMATS[suffix]
    if types and page.frame.dtype.name not in types:
        raise FrameError(f"{path} cannot hold {page.frame.dtype} values: write a .tiff")
    if page.mask and suffix not in (".png", ".asc") and not page.mask.values.all():
        if page.frame.dtype.kind != "f":
            raise FrameError(f"{path} cannot hold a mask for the missing data: write a .tiff")
        page = page._replace(frame=page.measurements())
    with replacing(path) as file:
        write(file, page)
    if suffix == ".asc":
        sidecars.write_projection(path, page.tags)
    elif types:
        sidecars.write_world_file(path, page.tags)
