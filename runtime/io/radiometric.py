"""The raw counts that FLIR and DJI cameras store inside a JPEG, beside a picture of them."""

from __future__ import annotations

import io
import struct

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Size
from irsr.runtime.errors import FrameError
from irsr.runtime.limits import check_frame_size

_FLIR_SEGMENT_HEADER, _FLIR_ENTRY, _FLIR_PLANE_HEADER = 8, 32, 32  # bytes
_FLIR_PLANE_RECORD = 1
_ADVICE = "export its measurements as a TIFF with the camera maker's tool"


def is_radiometric(image: Image.Image) -> bool:
    """Return whether a JPEG carries measurements beside its picture."""
    return bool(_flir_records(image) or _bulk_data(image))


def raw_plane(image: Image.Image) -> Frame:
    """Extract a radiometric JPEG's 16-bit counts."""
    if records := _flir_records(image):
        return _flir_plane(records)
    if not str(image.getexif().get(Tag.Make)).startswith("DJI"):
        raise FrameError(f"its picture is only a preview, and irsr knows no such camera: {_ADVICE}")
    return _dji_plane(_bulk_data(image), Size(*image.size))


def _segments(image: Image.Image, marker: str) -> list[bytes]:
    return [data for name, data in getattr(image, "applist", []) if name == marker]


def _flir_records(image: Image.Image) -> bytes:
    parts = (data for data in _segments(image, "APP1") if data.startswith(b"FLIR\0"))
    return b"".join(part[_FLIR_SEGMENT_HEADER:] for part in parts)


def _bulk_data(image: Image.Image) -> bytes:
    """A plane fills several segments, where other uses of these markers take one."""
    runs = (_segments(image, marker) for marker in ("APP3", "APP4"))
    return b"".join(next((run for run in runs if len(run) > 1), []))


def _flir_plane(records: bytes) -> Frame:
    order = ">" if records[20:22] == b"\0\0" else "<"  # the version, a small number, shows which
    directory, count = struct.unpack_from(f"{order}II", records, 24)
    for entry in range(directory, directory + count * _FLIR_ENTRY, _FLIR_ENTRY):
        kind, start, length = struct.unpack_from(f"{order}H10xII", records, entry)
        if kind == _FLIR_PLANE_RECORD:
            return _flir_pixels(records[start : start + length])
    raise FrameError(f"its FLIR data holds no measurements: {_ADVICE}")


def _flir_pixels(record: bytes) -> Frame:
    order = "<" if record[0] else ">"  # it opens with the number 2
    width, height = struct.unpack_from(f"{order}2xHH", record)
    check_frame_size(Size(width, height))
    pixels = record[_FLIR_PLANE_HEADER:]
    if not pixels.startswith(b"\x89PNG"):
        plane = np.frombuffer(pixels, f"{order}u2", width * height).reshape(height, width)
        return plane.astype(np.uint16)
    with Image.open(io.BytesIO(pixels), formats=["PNG"]) as png:
        check_frame_size(Size(*png.size))
        plane = np.asarray(png).astype(np.uint16)
    # Most cameras write this PNG's bytes the wrong way round, and some do not. Wrong is rough.
    return min(plane, plane.byteswap(), key=lambda each: np.abs(np.diff(each.astype("i4"))).sum())


def _dji_plane(data: bytes, picture: Size) -> Frame:
    """Its size is not stored. It has the picture's shape, which the camera may have enlarged."""
    enlargement = (2 * picture.width * picture.height / len(data)) ** 0.5
    width, height = (round(side / enlargement) for side in picture)
    if 2 * width * height != len(data):
        raise FrameError(f"its raw data does not fit its {picture} picture: {_ADVICE}")
    return np.frombuffer(data, "<u2").reshape(height, width).astype(np.uint16)
