"""EXIF, GPS, XMP and GeoTIFF tags: which describe the scene, and how they grow with the frame."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import IFDRational

from irsr.runtime.contract import Size
from irsr.runtime.errors import TagError

XMP = 700
_PIXEL_SCALE, _TIE_POINTS, _TRANSFORM, _GEO_KEYS, _NO_DATA = 33550, 33922, 34264, 34735, 42113
_RPC = 50844  # a satellite's or a drone's camera model, as rational polynomials
_PLACES = {Tag.SubjectLocation, 37396}  # the other is SubjectArea
# How pixels are stored, and places in the old file. The output has its own.
_STORAGE = {*range(254, 269), *range(273, 282), 284, *range(288, 294), 297, 301, *range(317, 348)}
_STORAGE |= {*range(512, 533), Tag.InterColorProfile, IFD.Exif, IFD.GPSInfo, 50838, 50839}
_STORAGE_IN_EXIF = {IFD.Interop, Tag.MakerNote, Tag.ComponentsConfiguration}
# ImageJ, tifffile and OME put the old shape in the description, and would trust it over the pixels.
_SHAPE_DESCRIPTION = re.compile(r'ImageJ=|shape=|\{.*"shape"|<\?xml.*<OME', re.S)
# Each count of pixels to a unit of length, and its twin along the other axis.
_PER_UNIT: dict[int, int] = {
    Tag.XResolution: Tag.YResolution,
    Tag.YResolution: Tag.XResolution,
    Tag.FocalPlaneXResolution: Tag.FocalPlaneYResolution,
    Tag.FocalPlaneYResolution: Tag.FocalPlaneXResolution,
}
_XMP_VALUE = rb"(?:\s*=\s*[\"']|>)"  # a property is an attribute or an element
_XMP_IN_PIXELS = re.compile(
    rb"(:(?:CalibratedFocalLength|CalibratedOpticalCenter[XY]|FocalPlane[XY]Resolution"
    rb"|Pixel[XY]Dimension|ImageWidth|ImageLength)%b)([-+]?\d+(?:\.\d*)?)" % _XMP_VALUE
)
# DJI's lens model: a date, then fx, fy, cx and cy in pixels, then distortions that have no unit.
_XMP_DEWARP = re.compile(rb"(:DewarpData%b[^;\"'<]*;)((?:\s*[-+]?\d+\.?\d*,){4})" % _XMP_VALUE)
_XMP_ORIENTATION = re.compile(rb"(tiff:Orientation%b)\d" % _XMP_VALUE)


@contextmanager
def blaming_tags() -> Iterator[None]:
    """Report a failure within as the fault of a tag, which shows only once the tag is used."""
    try:
        yield
    except (ValueError, TypeError, LookupError, ArithmeticError, struct.error) as error:
        raise TagError(f"it has a damaged tag ({error})") from error


@dataclass(frozen=True)
class Tags:
    """The metadata that goes from an input to its output."""

    main: dict[int, Any] = field(default_factory=dict)
    exif: dict[int, Any] = field(default_factory=dict)
    gps: dict[int, Any] = field(default_factory=dict)
    xmp: bytes = b""
    #: The width of the picture that they describe. A radiometric JPEG's frame may be smaller.
    width: int = 1

    @classmethod
    def of(cls, image: Image.Image, *, upright: bool = True) -> Tags:
        """Collect an image's tags. `upright` says that its pixels will be turned as shown."""
        found = image.getexif()
        main = {tag: value for tag, value in found.items() if tag not in _STORAGE}
        exif = {t: v for t, v in found.get_ifd(IFD.Exif).items() if t not in _STORAGE_IN_EXIF}
        if _SHAPE_DESCRIPTION.match(str(main.get(Tag.ImageDescription))):
            del main[Tag.ImageDescription]
        xmp = main.pop(XMP, None) or image.info.get("xmp") or b""
        xmp = xmp[0] if isinstance(xmp, tuple) else xmp
        xmp = xmp.encode() if isinstance(xmp, str) else xmp
        width, orientation = image.width, found.get(Tag.Orientation, 1)
        if upright:
            xmp = _XMP_ORIENTATION.sub(rb"\g<1>1", xmp)
        else:
            main[Tag.Orientation] = orientation
        if upright and orientation in (5, 6, 7, 8):  # on its side
            main, exif = ({_PER_UNIT.get(t, t): v for t, v in d.items()} for d in (main, exif))
            width = found[Tag.ImageLength] if image.format == "TIFF" else image.height
        return cls(main, exif, dict(found.get_ifd(IFD.GPSInfo)), xmp, width)

    @property
    @blaming_tags()
    def no_data(self) -> float | None:
        """The value by which a map marks the pixels outside it."""
        return float(self.main[_NO_DATA]) if _NO_DATA in self.main else None

    def with_no_data(self, marker: float) -> Tags:
        """Return these tags, naming `marker` as the value for missing data."""
        return replace(self, main={**self.main, _NO_DATA: str(marker).removesuffix(".0")})

    @blaming_tags()
    def resized(self, size: Size) -> Tags:
        """Rescale the tags for the same view at `size`. Lengths in millimetres do not change."""
        factor, main, exif = size.width / self.width, dict(self.main), dict(self.exif)
        for tags in (main, exif):
            for tag in tags.keys() & _PER_UNIT:
                if 0 < (value := float(tags[tag]) * factor) < 2**31:
                    tags[tag] = IFDRational(Fraction(value).limit_denominator(int(2**31 / value)))
            for tag in tags.keys() & _PLACES:
                tags[tag] = tuple(round(each * factor) for each in np.ravel(tags[tag]))
            sides = {Tag.ExifImageWidth: size.width, Tag.ExifImageHeight: size.height}
            tags.update({tag: side for tag, side in sides.items() if tag in tags})
        main.update(_resized_map(main, factor))
        return Tags(main, exif, self.gps, _resized_xmp(self.xmp, factor), size.width)

    def as_exif(self) -> Image.Exif:
        """Convert to EXIF, without the XMP, which each format keeps in a place of its own."""
        exif = Image.Exif()
        inner = {IFD.Exif: self.exif, IFD.GPSInfo: self.gps}
        exif.update({**self.main, **{int(tag): each for tag, each in inner.items() if each}})
        return exif


def _resized_xmp(xmp: bytes, factor: float) -> bytes:
    def scaled(number: bytes) -> bytes:
        return b"%.*f" % (len(number.partition(b".")[2]), float(number) * factor)

    xmp = _XMP_IN_PIXELS.sub(lambda match: match[1] + scaled(match[2]), xmp)
    return _XMP_DEWARP.sub(
        lambda match: match[1] + b"".join(scaled(n) + b"," for n in match[2].split(b",")[:4]), xmp
    )


def _resized_map(tags: dict[int, Any], factor: float) -> dict[int, tuple[float, ...]]:
    """GeoTIFF's placement, so that each corner of the map stays where it is on the ground."""
    keys = np.reshape(tags.get(_GEO_KEYS, ()), (-1, 4))
    counts_from_centres = any(key == 1025 and value == 2 for key, _, _, value in keys)
    shift = (factor - 1) / 2 * counts_from_centres
    changed = {}
    if _PIXEL_SCALE in tags:
        changed[_PIXEL_SCALE] = np.divide(tags[_PIXEL_SCALE], [factor, factor, 1])
    if _TIE_POINTS in tags:
        points = changed[_TIE_POINTS] = np.array(tags[_TIE_POINTS], float).reshape(-1, 6)
        points[:, :2] = points[:, :2] * factor + shift
    if _TRANSFORM in tags:
        matrix = changed[_TRANSFORM] = np.array(tags[_TRANSFORM], float).reshape(4, 4)
        matrix[:, :2] /= factor
        matrix[:, 3] -= shift * matrix[:, :2].sum(axis=1)
    if _RPC in tags:  # which counts rows and columns from the first pixel's centre
        model = changed[_RPC] = np.array(tags[_RPC], float)
        offsets, scales = [2, 3], [7, 8]
        model[offsets] = (model[offsets] + 0.5) * factor - 0.5
        model[scales] *= factor
    return {tag: tuple(values.ravel().tolist()) for tag, values in changed.items()}
