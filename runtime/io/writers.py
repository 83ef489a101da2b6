"""Frames into files of one page, with their tags, and our mark where there is room for it."""

from __future__ import annotations

import io
import struct
from functools import partial
from typing import BinaryIO

import cv2
import numpy as np
from isal import isal_zlib
from PIL import Image, PngImagePlugin

from irsr.runtime.io.ownership import MARK, marked_jpeg, png_mark
from irsr.runtime.io.page import Page
from irsr.runtime.io.tags import blaming_tags

_PNG_GREY_AND_ALPHA = 4
_PNG_ROW_LESS_THE_ONE_ABOVE = 2
_PNG_CHUNK = 1 << 20  # bytes; some readers refuse a far larger one


def write_png(file: BinaryIO, page: Page) -> None:
    """Write a grey PNG, four times as fast as OpenCV or Pillow, which would hold up the graph."""
    frame, chunk = page.frame, partial(PngImagePlugin.putchunk, file)
    samples, marker, white = frame, page.tags.no_data, np.iinfo(frame.dtype).max
    if page.mask:
        alpha = page.mask.values if page.mask.form == "alpha" else page.mask.values * white
        samples = np.dstack([frame, alpha.astype(frame.dtype)]).reshape(len(frame), -1)
    pixels = samples.astype(frame.dtype.newbyteorder(">"), order="C").view(np.uint8)
    rows = np.empty((len(pixels), 1 + pixels.shape[1]), np.uint8)
    rows[:, 0], rows[0, 1:] = _PNG_ROW_LESS_THE_ONE_ABOVE, pixels[0]
    np.subtract(pixels[1:], pixels[:-1], out=rows[1:, 1:])

    file.write(b"\x89PNG\r\n\x1a\n")
    kind = _PNG_GREY_AND_ALPHA if page.mask else 0
    chunk(b"IHDR", struct.pack(">IIBB3x", *frame.shape[::-1], 8 * frame.itemsize, kind))
    file.write(png_mark())
    if marker is not None and 0 <= marker <= white and marker.is_integer() and not page.mask:
        chunk(b"tRNS", struct.pack(">H", int(marker)))
    with blaming_tags():
        if exif := page.tags.as_exif():
            chunk(b"eXIf", exif.tobytes().removeprefix(b"Exif\0\0"))
    if page.tags.xmp:
        chunk(b"iTXt", b"XML:com.adobe.xmp" + bytes(5), page.tags.xmp)
    packed = isal_zlib.compress(rows.data, 2)
    for start in range(0, len(packed), _PNG_CHUNK):
        chunk(b"IDAT", packed[start : start + _PNG_CHUNK])
    chunk(b"IEND")


def write_jpeg(file: BinaryIO, page: Page) -> None:
    picture, tags, buffer = Image.fromarray(page.frame), page.tags, io.BytesIO()
    with blaming_tags():
        picture.save(buffer, "JPEG", quality=95, exif=tags.as_exif(), xmp=tags.xmp)
    file.write(marked_jpeg(buffer.getvalue()))


def write_pgm(file: BinaryIO, page: Page) -> None:
    kind, rest = cv2.imencode(".pgm", page.frame)[1].tobytes().split(b"\n", 1)
    file.write(kind + b"\n# " + MARK + rest)


def write_npy(file: BinaryIO, page: Page) -> None:
    np.save(file, page.frame)


def write_grid(file: BinaryIO, page: Page, delimiter: str) -> None:
    for row in page.frame:  # as text, each value gets the fewest digits that read back exactly
        file.write(f"{delimiter.join(row.astype(str))}\n".encode())
