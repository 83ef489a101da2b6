"""Frames into files, with their tags, and with our mark where the format has room for it."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterable
from functools import partial
from typing import BinaryIO

import cv2
import numpy as np
from isal import isal_zlib
from PIL import Image, PngImagePlugin, TiffImagePlugin
from PIL.ExifTags import Base as Tag

from irsr.runtime.errors import FrameError
from irsr.runtime.io.ownership import MARK, marked_jpeg, png_mark
from irsr.runtime.io.page import Page
from irsr.runtime.io.tags import XMP, blaming_tags

_SAMPLE_FORMATS = {"u": 1, "i": 2, "f": 3}
_LARGEST_TIFF = (1 << 32) - (1 << 24)
_PNG_ROW_LESS_THE_ONE_ABOVE = 2
_PNG_CHUNK = 1 << 20  # bytes; some readers refuse a far larger one


def write_tiff(file: BinaryIO, pages: Iterable[Page]) -> None:
    """Write an uncompressed TIFF, a page at a time. Pillow alone cannot write every type."""
    link = file.write(b"II*\0")  # where the next directory's place goes
    start = link + file.write(bytes(4) + MARK)
    for frame, tags in pages:
        if start + frame.nbytes > _LARGEST_TIFF:
            raise FrameError("the output is past a TIFF's limit of 4 GB: split the input")
        storage: dict[int, int] = {
            Tag.ImageWidth: frame.shape[1],
            Tag.ImageLength: len(frame),
            Tag.BitsPerSample: 8 * frame.itemsize,
            Tag.SampleFormat: _SAMPLE_FORMATS[frame.dtype.kind],
            Tag.SamplesPerPixel: 1,
            Tag.Compression: 1,
            Tag.PhotometricInterpretation: 1,
            Tag.RowsPerStrip: len(frame),
            Tag.StripOffsets: 0,  # Pillow counts it from the end of the directory
            Tag.StripByteCounts: frame.nbytes,
        }
        directory = TiffImagePlugin.ImageFileDirectory_v2()
        with blaming_tags():
            directory.update({**tags.as_exif(), **storage, **({XMP: tags.xmp} if tags.xmp else {})})
            entries = directory.tobytes(start)
        file.seek(link)
        file.write(struct.pack("<I", start))
        file.seek(start)
        file.write(entries)
        file.write(np.ascontiguousarray(frame, frame.dtype.newbyteorder("<")).data)
        link, start = start + 2 + 12 * len(directory), file.tell() + file.tell() % 2


def write_png(file: BinaryIO, page: Page) -> None:
    """Write a grey PNG, four times as fast as OpenCV or Pillow, which would hold up the graph."""
    frame, chunk = page.frame, partial(PngImagePlugin.putchunk, file)
    pixels = frame.astype(frame.dtype.newbyteorder(">"), order="C").view(np.uint8)
    rows = np.empty((len(pixels), 1 + pixels.shape[1]), np.uint8)
    rows[:, 0], rows[0, 1:] = _PNG_ROW_LESS_THE_ONE_ABOVE, pixels[0]
    np.subtract(pixels[1:], pixels[:-1], out=rows[1:, 1:])

    file.write(b"\x89PNG\r\n\x1a\n")
    chunk(b"IHDR", struct.pack(">IIB4x", *frame.shape[::-1], 8 * frame.itemsize))
    file.write(png_mark())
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
