"""The raw counts that a thermal camera stores in a JPEG, beside a picture of them."""

from __future__ import annotations

import struct
from collections.abc import Callable
from functools import partial
from typing import BinaryIO

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Size
from irsr.runtime.errors import FrameError
from irsr.runtime.io import flir
from irsr.runtime.io.flir import ADVICE
from irsr.runtime.io.page import Page
from irsr.runtime.io.tags import Tags
from irsr.runtime.io.units import P2_PRO_SCALE

_FLIR_SEGMENT_HEADER = 8  # bytes
_INFIRAY_PLANES = 0x20  # where its header describes the picture's plane, and then the counts'
_P2_PRO_PIXELS = 256 * 192
_HIKMICRO = b"HDRI"
_SMALLEST_PLANE = 2 * 80 * 60  # bytes
_START, _END, _PADDING = b"\xff\xd8\xff", b"\xff\xd9", b"\0\xff"
# How the large segments begin that hold no measurements.
_ORDINARY: tuple[bytes, ...] = (b"Exif", b"http://ns.adobe", b"ICC_PROFILE", b"MPF", b"FPXR")
_ORDINARY += (b"Photoshop", b"JP", b"JFIF", b"JFXX", b"DJI-DBG", _START)


def plane_reader(image: Image.Image, file: BinaryIO) -> Callable[[], Page] | None:
    """Return what extracts a JPEG's 16-bit counts, or None for a plain picture.

    One that carries measurements in a form that irsr does not know is refused.
    """
    if image.format not in ("JPEG", "MPO"):
        return None
    tags = partial(Tags.of, image, upright=False)
    if parts := [data for data in _segments(image, "APP1") if data.startswith(b"FLIR\0")]:
        records = b"".join(part[_FLIR_SEGMENT_HEADER:] for part in parts)
        return lambda: flir.read_embedded(records, tags())
    if headers := [data for data in _segments(image, "APP2") if data[4:10] == b"IJPEG\0"]:
        return lambda: _infiray_page(headers[0], b"".join(_segments(image, "APP3")), tags())
    maker, bulk = str(image.getexif().get(Tag.Make, "")).strip("\0 "), _bulk_data(image)
    if bulk and maker.startswith("DJI"):
        return lambda: Page(_dji_plane(bulk, Size(*image.size)), tags())
    segments, trailer = _segments(image), _trailer(image, file)
    unknown = sum(len(data.strip(_PADDING)) for data in segments if not data.startswith(_ORDINARY))
    if bulk or trailer.startswith(_HIKMICRO) or max(unknown, len(trailer)) >= _SMALLEST_PLANE:
        maker = "HIKMICRO" if _HIKMICRO in trailer else maker if maker.isprintable() else ""
        raise FrameError(
            f"it is a JPEG from {maker or 'an unknown maker'} that seems to carry measurements "
            f"which irsr cannot read, and its picture is then only a preview: {ADVICE}"
        )
    return None


def _segments(image: Image.Image, marker: str = "") -> list[bytes]:
    """Those with one marker, or all of them."""
    return [data for name, data in image.applist if marker in ("", name)]  # type: ignore[attr-defined]


def _bulk_data(image: Image.Image) -> bytes:
    """A plane fills several segments, where other uses of these markers take one."""
    runs = (_segments(image, marker) for marker in ("APP3", "APP4"))
    return b"".join(next((run for run in runs if len(run) > 1), []))


def _trailer(image: Image.Image, file: BinaryIO) -> bytes:
    """What follows the picture, unless it is only the further pictures that MPF announces."""
    file.seek(0)
    content, segments, start = file.read(), _segments(image), 0
    for data in segments:  # a thumbnail in one has an end of its own
        start = content.index(data, start) + len(data)
    trailer = content[start:].partition(_END)[2].strip(_PADDING)
    has_more = any(data.startswith(b"MPF\0") for data in segments)
    return b"" if has_more and trailer.endswith(_END) else trailer


def _infiray_page(header: bytes, data: bytes, tags: Tags) -> Page:
    start, length, width, height, bits = struct.unpack_from("<Q8xQ2xHHB", header, _INFIRAY_PLANES)
    if bits == 8:  # each count is then described as two pixels, which doubles one side
        width, height = min((width, height // 2), (width // 2, height), key=max)
    if not 0 < length == 2 * width * height or len(data) < start + length:
        raise FrameError(f"it is an InfiRay JPEG whose counts do not fit its header: {ADVICE}")
    plane = np.frombuffer(data, "<u2", width * height, start).reshape(height, width)
    if not plane.any():
        raise FrameError(f"it is an InfiRay JPEG that was saved without its counts: {ADVICE}")
    scale = P2_PRO_SCALE if plane.size == _P2_PRO_PIXELS else None  # other cores have others
    return Page(plane.astype(np.uint16), tags, calibration=scale)


def _dji_plane(data: bytes, picture: Size) -> Frame:
    """Its size is not stored. It has the picture's shape, which the camera may have enlarged."""
    enlargement = (2 * picture.width * picture.height / len(data)) ** 0.5
    width, height = (round(side / enlargement) for side in picture)
    if 2 * width * height != len(data):
        raise FrameError(
            f"it is a DJI JPEG whose raw data does not fit its {picture} picture: {ADVICE}"
        )
    return np.frombuffer(data, "<u2").reshape(height, width).astype(np.uint16)
