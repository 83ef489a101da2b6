"""Decoding some rows of some bands of a TIFF's page, whatever its layout and compression."""

from __future__ import annotations

import math
from itertools import product

import imagecodecs
import numpy as np
from tifffile import COMPRESSION, SAMPLEFORMAT, TIFF, TiffFileError, TiffPage

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import FrameError
from irsr.runtime.limits import MAX_PIXELS

CONVERT = "convert it with `gdal_translate -co TILED=YES -co COMPRESS=DEFLATE`"
_LARGEST_BLOCK = 4 * MAX_PIXELS  # values, of all bands together


def check_decodable(page: TiffPage) -> None:
    """Refuse, by name, a page whose pixels cannot be decoded, or not within the limits."""
    is_complex = page.sampleformat in (SAMPLEFORMAT.COMPLEXINT, SAMPLEFORMAT.COMPLEXIEEEFP)
    # Programs disagree on the order of a 24-bit integer's bytes, and tifffile follows none.
    if is_complex or page.dtype is None or (page.bitspersample == 24 and page.dtype.kind != "f"):
        kind = "complex" if is_complex else f"{page.bitspersample}-bit"
        raise FrameError(
            f"it is a TIFF of {kind} values: convert it with `gdal_translate -ot Float32`"
        )
    if page.imagedepth > 1:
        raise FrameError("it is a TIFF of a volume: save each slice as a page")
    if page.compression not in TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise FrameError(f"it is a TIFF with compression {name}, which irsr cannot undo: {CONVERT}")
    if not _is_plain(page) and math.prod(page.chunks) > _LARGEST_BLOCK:
        raise FrameError(
            f"its strips or tiles are past the limit of {_LARGEST_BLOCK // 10**6} million values "
            f"each: {CONVERT}"
        )


def _is_plain(page: TiffPage) -> bool:
    """Whether the rows lie in the file one after another, as they would in memory."""
    return page.is_final and all(page.dataoffsets) and all(page.databytecounts)


def read_bands(page: TiffPage, bands: list[int], rows: range, fills: list[float]) -> list[Frame]:
    """Decode `rows` of each band. A tile that the file leaves out gets that band's fill."""
    if _is_plain(page):
        return [_plain_rows(page, band, rows) for band in bands]
    together, (height, width) = page.shaped[4], page.shaped[2:4]
    tall, wide = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, width)
    down, across = -(-height // tall), -(-width // wide)
    planes = [np.full((len(rows), width), fill, page.dtype) for fill in fills]
    layers = {band // together for band in bands}
    touched = range(rows.start // tall, -(-rows.stop // tall))
    for layer, row, column in product(layers, touched, range(across)):
        if (block := _block(page, (layer * down + row) * across + column)) is None:
            continue
        top, bottom = max(rows.start, row * tall), min(rows.stop, (row + 1) * tall)
        part = block[top - row * tall : bottom - row * tall, : width - column * wide]
        place = np.s_[top - rows.start : bottom - rows.start, column * wide : (column + 1) * wide]
        for band, plane in zip(bands, planes):
            if band // together == layer:
                plane[place] = part[..., band % together]
    return planes


def _stored(page: TiffPage, start: int, length: int) -> bytes:
    file = page.parent.filehandle
    if start + length > file.size:
        raise FrameError("the file is cut short")
    file.seek(start)
    return file.read(length)


def _plain_rows(page: TiffPage, band: int, rows: range) -> Frame:
    _, _, height, width, together = page.shaped
    stored = np.dtype(page.dtype).newbyteorder(page.parent.byteorder)
    row_bytes = width * together * stored.itemsize
    start = page.dataoffsets[0] + (band // together * height + rows.start) * row_bytes
    values = np.frombuffer(_stored(page, start, len(rows) * row_bytes), stored)
    return values.reshape(len(rows), width, together)[..., band % together].astype(page.dtype)


def _block(page: TiffPage, index: int) -> Frame | None:
    """One strip or tile as rows x columns x bands, or None if the file leaves it out."""
    start, length = page.dataoffsets[index], page.databytecounts[index]
    if not (start and length):
        return None
    stored = _stored(page, start, length)
    try:
        if page.compression == COMPRESSION.LERC:
            return _lerc_block(page, stored)
        return np.asarray(page.decode(stored, index, jpegtables=page.jpegtables)[0])[0]
    except (NotImplementedError, ImportError) as error:
        raise FrameError(f"it is a TIFF that irsr cannot decode ({error}): {CONVERT}") from error
    except (RuntimeError, TiffFileError) as error:  # each codec has an error of its own
        raise ValueError(error) from error


def _lerc_block(page: TiffPage, stored: bytes) -> Frame:
    """LERC keeps NaN, or an 8-bit alpha band, in a mask of its own, which tifffile ignores."""
    values, valid = imagecodecs.lerc_decode(stored, masks=True)
    width, together = page.tilewidth or page.imagewidth, page.shaped[4]
    if valid is not None and valid.ndim == 3:  # each band has its own, and is stored apart
        values, valid = np.moveaxis(values, 0, -1), np.moveaxis(valid, 0, -1)
    values = values.reshape(len(values), width, -1)
    valid = np.ones_like(values[..., :1], bool) if valid is None else np.atleast_3d(valid)
    if values.shape[2] < together:
        return np.dstack([values, 255 * valid.astype(np.uint8)])
    return np.where(valid, values, np.nan) if values.dtype.kind == "f" else values
