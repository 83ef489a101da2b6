"""EXIF, GPS, XMP and GeoTIFF tags: which describe the scene, and how they grow with the frame."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import IFDRational, ImageFileDirectory_v2

from irsr.runtime.contract import Size
from irsr.runtime.errors import TagError
from irsr.runtime.io.placement import resized_placement

XMP = 700
DIRECTORIES = IFD.Exif, IFD.GPSInfo
_GDAL, _NO_DATA = 42112, 42113
_GDAL_ITEM = re.compile(r'(<Item [^<>]*sample=")(\d+)("[^<>]*>)([^<]*)</Item>')
_PLACES = {Tag.SubjectLocation, 37396}  # the other is SubjectArea
# How pixels are stored, and places in the old file. The output has its own.
STORAGE = {*range(254, 269), *range(273, 282), 284, *range(288, 294), 297, 301, *range(317, 348)}
STORAGE |= {400, *range(512, 533), 32997, 32998, 50674, 50838, 50839}
STORAGE |= {Tag.InterColorProfile, IFD.Interop, *DIRECTORIES}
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


def tiff_directory(is_big: bool, byte_order: bytes, group: int | None) -> ImageFileDirectory_v2:
    """Make an empty directory of a TIFF or a BigTIFF. `group` is the tag that points to it."""
    header = b"II+\0" + bytes(12) if is_big else b"II*\0" + bytes(4)
    return ImageFileDirectory_v2(header, byte_order, group)


@dataclass(frozen=True)
class Tags:
    """The metadata that goes from an input to its output."""

    main: dict[int, Any] = field(default_factory=dict)
    exif: dict[int, Any] = field(default_factory=dict)
    gps: dict[int, Any] = field(default_factory=dict)
    xmp: bytes = b""
    #: The width of the picture that they describe. A radiometric JPEG's frame may be smaller.
    width: int = 1
    #: Whether they come from the header of an ESRI ASCII grid, which a .txt output then gets too.
    from_ascii_grid: bool = False

    @classmethod
    def of(cls, image: Image.Image, *, upright: bool = True) -> Tags:
        """Collect a picture's tags. `upright` says that its pixels will be turned as shown."""
        found = image.getexif()
        directories = {XMP: image.info.get("xmp"), **found}, *map(found.get_ifd, DIRECTORIES)
        return cls.of_directories(directories, Size(*image.size), upright=upright)

    @classmethod
    def of_directories(
        cls, directories: Sequence[Mapping[int, Any]], size: Size, *, upright: bool = True
    ) -> Tags:
        """Collect the tags of a picture of `size` from its main, EXIF and GPS directories."""
        found, inner, gps = directories
        main = {tag: found[tag] for tag in found if tag not in STORAGE}
        exif = {tag: inner[tag] for tag in inner if tag not in _STORAGE_IN_EXIF}
        if _SHAPE_DESCRIPTION.match(str(main.get(Tag.ImageDescription))):
            del main[Tag.ImageDescription]
        xmp = main.pop(XMP, None) or b""
        xmp = xmp[0] if isinstance(xmp, tuple) else xmp
        xmp = xmp.encode() if isinstance(xmp, str) else xmp
        width, orientation = size.width, found.get(Tag.Orientation, 1)
        if upright:
            xmp = _XMP_ORIENTATION.sub(rb"\g<1>1", xmp)
        else:
            main[Tag.Orientation] = orientation
        if upright and orientation in (5, 6, 7, 8):  # on its side
            main, exif = ({_PER_UNIT.get(t, t): v for t, v in d.items()} for d in (main, exif))
            width = size.height
        return cls(main, exif, dict(gps), xmp, width)

    @cached_property
    @blaming_tags()
    def no_data(self) -> float | None:
        """The value by which a map marks the pixels outside it."""
        return float(str(self.main[_NO_DATA]).replace(",", ".")) if _NO_DATA in self.main else None

    def with_no_data(self, marker: float) -> Tags:
        """Return these tags, naming `marker` as the value for missing data."""
        return replace(self, main={**self.main, _NO_DATA: str(marker).removesuffix(".0")})

    def with_units(self, units: str) -> Tags:
        """Return these tags, naming the values' units where GIS programs look for them."""
        item = f'<Item name="UNITTYPE" sample="0" role="unittype">{units}</Item>'
        return replace(self, main={**self.main, _GDAL: f"<GDALMetadata>{item}</GDALMetadata>"})

    def band_names(self) -> dict[int, str]:
        """Return the description of each band that has one, by its number from 0."""
        items = _GDAL_ITEM.finditer(str(self.main.get(_GDAL, "")))
        return {int(item[2]): item[4] for item in items if 'role="description"' in item[0]}

    def of_band(self, band: int) -> Tags:
        """Return these tags without the other bands' scales and names, and with no statistics."""

        def kept(item: re.Match[str]) -> str:
            is_stale = int(item[2]) != band or re.search('STATISTICS_|"colorinterp"', item[0])
            return "" if is_stale else f"{item[1]}0{item[3]}{item[4]}</Item>"

        if _GDAL not in self.main:
            return self
        return replace(self, main={**self.main, _GDAL: _GDAL_ITEM.sub(kept, str(self.main[_GDAL]))})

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
        main.update(resized_placement(main, factor))
        xmp = _resized_xmp(self.xmp, factor)
        return replace(self, main=main, exif=exif, xmp=xmp, width=size.width)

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
