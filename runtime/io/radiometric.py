"""The raw counts that a thermal camera stores in a JPEG, beside a picture of them."""

from __future__ import annotations

import struct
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
_SMALLEST_PLANE = 2 * 80 * 60  # bytes
_START, _END, _PADDING = b"\xff\xd8\xff", b"\xff\xd9", b"\0\xff"
# How the large segments begin that hold no measurements.
_ORDINARY = (b"Exif", b"http://ns.adobe", b"ICC_PROFILE", b"MPF", b"FPXR", b"Photoshop", b"JP")
_ORDINARY += (b"JFIF", b"JFXX", b"DJI-DBG", _START)  # type: ignore[assignment]


def raw_page(image: Image.Image, file: BinaryIO) -> Page | None:
    """Extract the 16-bit counts from a JPEG that was just opened. None is a plain picture."""
    if image.format not in ("JPEG", "MPO"):
        return None
    trailer = file.read().partition(_END)[2]
    if parts := [data for data in _segments(image, "APP1") if data.startswith(b"FLIR\0")]:
        records = b"".join(part[_FLIR_SEGMENT_HEADER:] for part in parts)
        return flir.read_embedded(records, Tags.of(image, upright=False))
    if headers := [data for data in _segments(image, "APP2") if data[4:10] == b"IJPEG\0"]:
        plane = _infiray_plane(headers[0], b"".join(_segments(image, "APP3")))
        scale = P2_PRO_SCALE if plane.size == _P2_PRO_PIXELS else None  # other cores differ
        return Page(plane, Tags.of(image, upright=False), calibration=scale)
    maker, bulk = str(image.getexif().get(Tag.Make, "")).strip("\0 "), _bulk_data(image)
    if bulk and maker.startswith("DJI"):
        return Page(_dji_plane(bulk, Size(*image.size)), Tags.of(image, upright=False))
    is_hikmicro = trailer.startswith(b"HDRI") or b"HDRI\0" in trailer
    if is_hikmicro or bulk or _has_room_for_a_plane(image, trailer):
        maker = "HIKMICRO" if is_hikmicro else maker if maker.isprintable() else ""
        raise FrameError(
            f"it is a radiometric JPEG from {maker or 'an unknown maker'}, whose measurements irsr "
            f"cannot read, and its picture is only a preview: {ADVICE}"
        )
    return None


def _segments(image: Image.Image, marker: str) -> list[bytes]:
    return [data for name, data in image.applist if name == marker]  # type: ignore[attr-defined]


def _bulk_data(image: Image.Image) -> bytes:
    """A plane fills several segments, where other uses of these markers take one."""
    runs = (_segments(image, marker) for marker in ("APP3", "APP4"))
    return b"".join(next((run for run in runs if len(run) > 1), []))


def _has_room_for_a_plane(image: Image.Image, trailer: bytes) -> bool:
    """Whether much data of no known kind lies in the segments, or after the picture."""
    segments = (data for _, data in image.applist)  # type: ignore[attr-defined]
    unknown = sum(len(data.strip(_PADDING)) for data in segments if not data.startswith(_ORDINARY))
    trailer = trailer.strip(_PADDING)
    holds_pictures = trailer.startswith(_START[1:]) and trailer.endswith(_END)
    return max(unknown, 0 if holds_pictures else len(trailer)) >= _SMALLEST_PLANE


def _infiray_plane(header: bytes, data: bytes) -> Frame:
    start, length, width, height, bits = struct.unpack_from("<Q8xQ2xHHB", header, _INFIRAY_PLANES)
    if bits == 8:  # each count is then described as two pixels, which doubles one side
        width, height = min((width, height // 2), (width // 2, height), key=max)
    if not 0 < length == 2 * width * height or len(data) < start + length:
        raise FrameError(f"it is an InfiRay JPEG whose counts do not fit its header: {ADVICE}")
    plane = np.frombuffer(data, "<u2", width * height, start).reshape(height, width)
    if not plane.any():
        raise FrameError(f"it is an InfiRay JPEG that was saved without its counts: {ADVICE}")
    return plane.astype(np.uint16)


def _dji_plane(data: bytes, picture: Size) -> Frame:
    """Its size is not stored. It has the picture's shape, which the camera may have enlarged."""
    enlargement = (2 * picture.width * picture.height / len(data)) ** 0.5
    width, height = (round(side / enlargement) for side in picture)
    if 2 * width * height != len(data):
        raise FrameError(
            f"it is a DJI JPEG whose raw data does not fit its {picture} picture: {ADVICE}"
        )
    return np.frombuffer(data, "<u2").reshape(height, width).astype(np.uint16)
