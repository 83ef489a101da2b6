"""FLIR's records. A JPEG or a .fff holds one frame's, and a .seq or a .csq one after another."""

from __future__ import annotations

import io
import logging
import mmap
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image
from PIL.ExifTags import GPS
from PIL.ExifTags import Base as Tag

from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Size
from irsr.runtime.errors import FrameError
from irsr.runtime.io.page import Page
from irsr.runtime.io.tags import Tags
from irsr.runtime.io.units import Planck
from irsr.runtime.limits import check_file_size, check_frame_size

SIGNATURE = b"FFF\0"
ADVICE = "export its measurements as a TIFF with the camera maker's tool"
# Raw counts can spell the signature, so the creator's name and the version must follow it.
_HEADER = re.compile(SIGNATURE + rb"[\0 -~].{15}(?:\0\0\0[\x64-\xc7]|[\x64-\xc7]\0\0\0)", re.S)
_HEADER_BYTES, _ENTRY_BYTES, _PLANE_HEADER_BYTES, _MOST_ENTRIES = 64, 32, 32, 1024
_JPEG_PADDING = 4  # bytes
_MOST_PADDING = 8192  # bytes between frames; more could hold a frame whose header is lost
_PLANE, _CAMERA, _POSITION = 1, 32, 43  # kinds of record
# Places in the camera's record.
_SCENE, _HUMIDITY, _PLANCK, _ABSORPTION, _MODEL = 0x20, 0x3C, 0x58, 0x70, 0xD4
_PLANCK_REST, _TIME, _RATE = 0x308, 0x384, 0x464
_log = logging.getLogger(__name__)


class _Records(NamedTuple):
    """Where one frame's records lie in a file."""

    #: The start and the length of each kind.
    places: dict[int, tuple[int, int]]
    end: int

    @classmethod
    def at(cls, file: BinaryIO, start: int) -> _Records:
        file.seek(start)
        header = file.read(_HEADER_BYTES)
        order = ">" if header[20:22] == b"\0\0" else "<"  # the version, a small number, shows which
        directory, count = struct.unpack_from(f"{order}II", header, 24)
        file.seek(start + directory)
        entries = file.read(min(count, _MOST_ENTRIES) * _ENTRY_BYTES)
        places: dict[int, tuple[int, int]] = {}
        end = start + _HEADER_BYTES
        for kind, offset, length in struct.iter_unpack(f"{order}H10xII12x", entries):
            if kind:
                places.setdefault(kind, (start + offset, length))
                end = max(end, start + offset + length)
        return cls(places, end)

    def read(self, file: BinaryIO, kind: int, most: int = 1 << 32) -> bytes:
        start, length = self.places.get(kind, (0, 0))
        file.seek(start)
        return file.read(min(length, most))


def read_embedded(content: bytes, tags: Tags) -> Page:
    """Read the counts and the calibration from the FLIR data of a JPEG."""
    file = io.BytesIO(content)
    records = _Records.at(file, 0)
    if _PLANE not in records.places:
        raise FrameError(f"its FLIR data holds no measurements: {ADVICE}")
    calibration = _calibration(records.read(file, _CAMERA))
    return Page(_counts(records.read(file, _PLANE)), tags, calibration=calibration)


def read_sequence(path: Path) -> Iterator[Page]:
    """Read each frame of a .seq, .csq or .fff, with its own calibration, time and position."""
    with path.open("rb") as file:
        frames = _whole_frames(file, path)
        for records in frames:
            camera, counts = records.read(file, _CAMERA), _counts(records.read(file, _PLANE))
            position = _position(records.read(file, _POSITION))
            tags = Tags(*_described(camera), position, width=counts.shape[1])
            (fps,) = _fields(camera, "H", _RATE) if len(camera) >= _RATE + 2 else (0,)
            yield Page(counts, tags, None, _calibration(camera), len(frames), fps)


def _whole_frames(file: BinaryIO, path: Path) -> list[_Records]:
    """Find the frames, and check their sizes. A recording that was cut short keeps the rest."""
    frames, start, pixels, is_whole = [], 0, 0, True
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content, suppress(struct.error):
        length = len(content)
        while header := _HEADER.search(content, start):
            is_whole &= header.start() - start <= _MOST_PADDING
            records = _Records.at(file, header.start())
            # A .csq can end with its last JPEG, without the padding that the record counts.
            if records.end > length + (_JPEG_PADDING if content[-2:] == b"\xff\xd9" else 0):
                start, is_whole = header.end(), False
                continue
            start = records.end
            if _PLANE in records.places:
                size = _plane_size(records.read(file, _PLANE, _PLANE_HEADER_BYTES))
                check_file_size(pixels := pixels + size.width * size.height, length)
                frames.append(records)
    if not frames:
        raise FrameError(f"it is a FLIR file with no whole frame of measurements: {ADVICE}")
    if not is_whole or length - start > _MOST_PADDING:
        _log.warning(
            "irsr: %s: only %d frames are whole, and the rest is skipped", path, len(frames)
        )
    return frames


def _fields(record: bytes, layout: str, offset: int) -> tuple[Any, ...]:
    order = "<" if record[0] else ">"  # it opens with the number 2
    return struct.unpack_from(order + layout, record, offset)


def _plane_size(record: bytes) -> Size:
    check_frame_size(size := Size(*_fields(record, "HH", 2)))
    return size


def _counts(record: bytes) -> Frame:
    size, pixels = _plane_size(record), record[_PLANE_HEADER_BYTES:]
    if pixels.startswith(b"\x89PNG"):
        with Image.open(io.BytesIO(pixels), formats=["PNG"]) as png:
            check_frame_size(Size(*png.size))
            plane = np.asarray(png).astype(np.uint16)
        # Most cameras write this PNG's bytes the wrong way round, and some do not. Wrong is rough.
        return min(plane, plane.byteswap(), key=lambda p: np.abs(np.diff(p.astype("i4"))).sum())
    if pixels.startswith(b"\xff\xd8\xff"):
        from imagecodecs import JpeglsError, jpegls_decode

        try:
            return jpegls_decode(pixels, out=np.empty(size[::-1], np.uint16))
        except JpeglsError as error:
            raise ValueError(error) from error
    plane = np.frombuffer(pixels, "<u2" if record[0] else ">u2", size.width * size.height)
    return plane.reshape(size[::-1]).astype(np.uint16)


def _calibration(camera: bytes) -> Planck | None:
    if len(camera) < _PLANCK_REST + 8:
        return None
    (r1, b, f), (o, r2) = _fields(camera, "3f", _PLANCK), _fields(camera, "if", _PLANCK_REST)
    (humidity,) = _fields(camera, "f", _HUMIDITY)
    humidity /= 100 if humidity > 2 else 1  # some cameras store a percentage
    scene, absorption = _fields(camera, "6f", _SCENE), _fields(camera, "5f", _ABSORPTION)
    return Planck(r1, r2, b, f, o, *scene, humidity, absorption)  # type: ignore[call-arg]


def _described(camera: bytes) -> tuple[dict[int, Any], dict[int, Any]]:
    """The camera's model and the frame's time, as main tags and EXIF."""
    if len(camera) < _TIME + 10:
        return {}, {}
    model = camera[_MODEL : _MODEL + 32].partition(b"\0")[0].decode("latin-1")
    seconds, fraction, minutes_west = _fields(camera, "IIh", _TIME)
    local = datetime.fromtimestamp(seconds, timezone.utc) - timedelta(minutes=minutes_west)
    exif: dict[int, Any] = {
        Tag.DateTimeOriginal: f"{local:%Y:%m:%d %H:%M:%S}",
        Tag.SubsecTimeOriginal: f"{fraction & 0xFFFF:03}",
    }
    return {Tag.Make: "FLIR", Tag.Model: model}, exif if seconds else {}


def _position(record: bytes) -> dict[int, Any]:
    """A frame's latitude, longitude and altitude, as GPS tags."""
    if len(record) < 36 or not any(record[:4]):
        return {}
    order = "<" if record[0] else ">"  # it opens with 1 for a valid fix
    north, east, latitude, longitude, metres = struct.unpack_from(f"{order}8xcxc5xddf", record)
    if not (abs(latitude) <= 90 and abs(longitude) <= 180 and abs(metres) < 1e6):
        return {}

    def sexagesimal(angle: float) -> tuple[float, ...]:
        minutes, seconds = divmod(abs(angle) * 3600, 60)
        return *divmod(minutes, 60), round(seconds, 6)

    return {
        GPS.GPSLatitudeRef: "S" if latitude < 0 or north == b"S" else "N",
        GPS.GPSLatitude: sexagesimal(latitude),
        GPS.GPSLongitudeRef: "W" if longitude < 0 or east == b"W" else "E",
        GPS.GPSLongitude: sexagesimal(longitude),
        GPS.GPSAltitudeRef: bytes([metres < 0]),
        GPS.GPSAltitude: round(abs(metres), 3),
    }
