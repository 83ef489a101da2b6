"""Writing TIFF: plain pages, or one map in compressed tiles. What could pass 4 GB is BigTIFF."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import imagecodecs
import numpy as np
from isal import isal_zlib
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import IFDRational, ImageFileDirectory_v2
from tifffile import DATATYPE, FILETYPE, TIFF, TiffWriter

from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Size, round_up
from irsr.runtime.errors import FrameError
from irsr.runtime.io.ownership import MARK
from irsr.runtime.io.page import Page
from irsr.runtime.io.tags import DIRECTORIES, XMP, Tags, blaming_tags, tiff_directory

_LARGEST_CLASSIC = (1 << 32) - (1 << 26)  # bytes, with room for what compression can add
_TAG_BYTES = 1024  # for each page, beside its XMP
_INCH = 2


class Block(NamedTuple):
    """A strip or a tile, as it is stored: its pixels, and its part of any mask page."""

    pixels: bytes
    mask: bytes


def write_tiff(file: BinaryIO, pages: Iterable[Page]) -> None:
    """Write an uncompressed TIFF, a page at a time."""
    rest = iter(pages)
    first = next(rest)
    page_bytes = first.frame.size * _pixel_bytes(first) + _TAG_BYTES + len(first.tags.xmp)
    with closing(_Writer(file, first.file_pages * page_bytes)) as writer:
        for page in chain([first], rest):
            block = Block(_samples(page).tobytes(), _mask_bits(page))
            writer.make_room(len(block.pixels) + len(block.mask))
            writer.add(page, Size(*page.frame.shape[::-1]), [block], None)


def write_tiled_tiff(
    file: BinaryIO, like: Page, size: Size, tile: Size, tiles: Iterable[Block]
) -> None:
    """Write a map from `encoded_tile`'s blocks, in reading order. `like` has its type and tags."""
    pixels = round_up(size.width, tile.width) * round_up(size.height, tile.height)
    with closing(_Writer(file, pixels * _pixel_bytes(like))) as writer:
        writer.add(like, size, tiles, tile)


def encoded_tile(page: Page, tile: Size) -> Block:
    """Compress a part of a map as one tile, so that it takes less room while it waits its turn."""
    samples = _padded(_samples(page), tile)
    predict = imagecodecs.floatpred_encode if _is_float(page) else imagecodecs.delta_encode
    differences = np.asarray(predict(samples, axis=-2)) if _has_predictor(page) else samples
    bits = _mask_bits(page, tile)
    return Block(isal_zlib.compress(differences.data, 1), bits and isal_zlib.compress(bits, 1))


def _is_float(page: Page) -> bool:
    return page.frame.dtype.kind == "f"


def _has_predictor(page: Page) -> bool:
    """Few programs can undo one for 64-bit integers."""
    return _is_float(page) or page.frame.itemsize < 8


def _has(page: Page, form: str) -> bool:
    return page.mask is not None and page.mask.form == form


def _pixel_bytes(page: Page) -> float:
    return page.frame.itemsize * (1 + _has(page, "alpha")) + _has(page, "page") / 8


def _samples(page: Page) -> Frame:
    """Rows x columns x bands, little-endian."""
    samples = page.frame[..., None]
    if page.mask and _has(page, "alpha"):
        samples = np.dstack([samples, page.mask.values.astype(samples.dtype, copy=False)])
    return samples.astype(page.frame.dtype.newbyteorder("<"), copy=False)


def _mask_bits(page: Page, tile: Size | None = None) -> bytes:
    if not (page.mask and _has(page, "page")):
        return b""
    return np.packbits(_padded(page.mask.values, tile) if tile else page.mask.values, 1).tobytes()


def _padded(part: Frame, tile: Size) -> Frame:
    padded = np.zeros((*tile[::-1], *part.shape[2:]), part.dtype)
    padded[: len(part), : part.shape[1]] = part
    return padded


class _Writer:
    """Adds our mark to what tifffile writes, and the EXIF and GPS directories."""

    def __init__(self, file: BinaryIO, expected_bytes: float) -> None:
        self._is_big, self._file = expected_bytes > _LARGEST_CLASSIC, file
        self._tiff = TiffWriter(file, bigtiff=self._is_big, byteorder="<", ome=False, shaped=False)
        file.write(MARK)

    def close(self) -> None:
        self._tiff.close()

    def make_room(self, length: int) -> None:
        if not self._is_big and self._file.seek(0, 2) + length > _LARGEST_CLASSIC + (1 << 25):
            raise FrameError("its pages differ in size, and pass 4 GB together: split the input")

    def add(self, like: Page, size: Size, blocks: Iterable[Block], tile: Size | None) -> None:
        """Write a page and its mask, in tiles of that size, or with None as one plain strip."""
        masks = []

        def pixels() -> Iterator[bytes]:
            for block in blocks:
                masks.append(block.mask)
                yield block.pixels

        layout: dict[str, Any] = {"rowsperstrip": size.height}
        if tile:
            layout = {"tile": tile[::-1], "compression": "adobe_deflate"}
        with blaming_tags():
            described = self._described(like.tags)
        if _has(like, "alpha"):
            described |= {"extrasamples": ["unassalpha"], "planarconfig": "contig"}
        self._tiff.write(
            pixels(),
            shape=(*size[::-1], 2) if _has(like, "alpha") else size[::-1],
            dtype=like.frame.dtype,
            photometric="minisblack",
            predictor=bool(tile) and _has_predictor(like),
            software=False,
            **described,
            **layout,
        )
        if _has(like, "page"):
            kind: dict[str, Any] = {"photometric": "mask", "subfiletype": FILETYPE.MASK}
            self._tiff.write(
                iter(masks), shape=size[::-1], dtype=bool, software=False, **kind, **layout
            )

    def _described(self, tags: Tags) -> dict[str, Any]:
        """Write the inner directories, and return the options that give a page its tags."""
        main, options = {**tags.main, **({XMP: tags.xmp} if tags.xmp else {})}, {}
        unit = main.pop(Tag.ResolutionUnit, _INCH)
        across, down = (main.pop(tag, None) for tag in (Tag.XResolution, Tag.YResolution))
        if across and down and float(across) > 0 < float(down) and unit in (1, 2, 3):
            ratios = [IFDRational(each).limit_rational(1 << 31) for each in (across, down)]
            options = {"resolution": ratios, "resolutionunit": unit}
        entries = _entries(main) if main else []
        for code, inner in zip(DIRECTORIES, (tags.exif, tags.gps)):
            if inner:
                kind = DATATYPE.LONG8 if self._is_big else DATATYPE.LONG
                # By name: given the number, tifffile takes it for a place in another file.
                entries.append((TIFF.TAGS[code], kind, 1, self._directory(code, inner), False))
        return {**options, "extratags": entries}

    def _directory(self, group: int, tags: dict[int, Any]) -> int:
        """Append a directory, and return its place."""
        directory = tiff_directory(self._is_big, b"II", group)
        directory.update(tags)
        end = self._file.seek(0, 2)
        self._file.write(bytes(end % 2) + directory.tobytes(end + end % 2))
        return end + end % 2


def _entries(tags: dict[int, Any]) -> list[tuple[Any, ...]]:
    """Have Pillow choose each tag's type and pack its value, and list them for tifffile."""
    directory = ImageFileDirectory_v2()
    directory.update(tags)
    packed, entries = directory.tobytes(), []
    for entry in range(2, 2 + 12 * len(directory), 12):
        code, kind, count, place = struct.unpack_from("<HHII", packed, entry)
        length = count * struct.calcsize(f"<{TIFF.DATA_FORMATS[kind]}")
        start = place if length > 4 else entry + 8
        entries.append((code, kind, count, packed[start : start + length], False))
    return entries
