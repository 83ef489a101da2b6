"""Reading PNG, TIFF, JPEG and PGM. The content says which, whatever the name."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import OPEN_INFO, TiffImageFile

from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Size
from irsr.runtime.errors import FrameError
from irsr.runtime.io.page import Page
from irsr.runtime.io.radiometric import is_radiometric, raw_plane
from irsr.runtime.io.tags import Tags
from irsr.runtime.limits import check_file_size, check_frame_size

COLOUR_PROBLEM = (
    "this is a colour picture, and colours are not temperatures: "
    "export raw counts, degrees or a grey palette"
)
_FORMATS = "PNG", "TIFF", "JPEG", "PPM"
_TIFF_KINDS = {1: "u", 2: "i", 3: "f"}
_JPEG_TINT = 4  # how far lossy colour coding can pull a grey pixel's channels apart

# So that it opens a float64 TIFF, which is what numpy's users save, for its size and tags.
OPEN_INFO.setdefault((b"II", 1, (3,), 1, (64,), ()), ("F", "F;64F"))
OPEN_INFO.setdefault((b"MM", 1, (3,), 1, (64,), ()), ("F", "F;64BF"))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        # Given a name, Pillow maps a plain TIFF into memory, and scrambles one that is turned.
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
            yield image
    except UnidentifiedImageError:
        raise FrameError("not a whole PNG, TIFF or JPEG image of a type that irsr reads") from None
    except Image.DecompressionBombError as error:
        raise FrameError("the frame is past the size limit") from error


def holds_raw_plane(path: Path) -> bool:
    """Return whether a JPEG carries measurements beside its picture."""
    with _opened(path) as image:
        return is_radiometric(image)


def read_picture(path: Path) -> Iterator[Page]:
    """Read each page of an image file as one grey channel, with its values unchanged."""
    with _opened(path) as image:
        check_frame_size(Size(*image.size))
        if is_radiometric(image):
            yield Page(raw_plane(image), Tags.of(image, upright=False))
            return
        for number in _page_numbers(image):
            image.seek(number)
            raw_mode = str(image.tile[0][3])  # type: ignore[attr-defined]
            tags = Tags.of(image)  # this may load the pixels, and then the raw mode is gone
            grey = image.mode in ("L", "F") or image.mode.startswith("I")
            yield Page(_values(image, path) if grey else _from_colour(image, raw_mode), tags)


def _page_numbers(image: Image.Image) -> list[int]:
    """Every page's size is checked before any is decoded. Thumbnails are not pages."""
    if not isinstance(image, TiffImageFile):
        return [0]
    numbers, pixels = [], 0
    for number, page in enumerate(ImageSequence.Iterator(image)):
        check_frame_size(Size(*page.size))
        check_file_size(number + 1, pixels := pixels + page.width * page.height)
        if number == 0 or not image.tag_v2.get(Tag.NewSubfileType, 0) & 1:
            numbers.append(number)
    return numbers


def _values(image: Image.Image, path: Path) -> Frame:
    if _pillow_would_change_values(image):
        _, pages = cv2.imreadmulti(str(path), image.tell(), 1, flags=cv2.IMREAD_UNCHANGED)
        if not pages:
            raise FrameError("the file is cut short or damaged")
        return pages[0]
    stored_type = _stored_type(image)
    pixels = np.asarray(ImageOps.exif_transpose(image))
    return pixels.astype(stored_type or pixels.dtype.newbyteorder("="), copy=False)


def _pillow_would_change_values(image: Image.Image) -> bool:
    """It stretches a PGM to the full range, and rounds float64.

    It also swaps the bytes of a compressed, big-endian TIFF twice, unless they are unsigned.
    """
    if not isinstance(image, TiffImageFile):
        return image.format == "PPM"
    swaps = image.tag_v2.prefix == b"MM" and image.tag_v2.get(Tag.Compression, 1) != 1
    return _stored_type(image) == "f8" or (swaps and _stored_type(image) in ("i2", "i4", "f4"))


def _stored_type(image: Image.Image) -> str | None:
    """Pillow widens several integer types to int32, and takes int8 for uint8."""
    if not isinstance(image, TiffImageFile):
        return "u2" if image.mode == "I" else None
    kind = _TIFF_KINDS[image.tag_v2.get(Tag.SampleFormat, (1,))[0]]
    return f"{kind}{-(-image.tag_v2[Tag.BitsPerSample][0] // 8)}"


def _from_colour(image: Image.Image, raw_mode: str) -> Frame:
    if image.format == "PPM":
        raise FrameError("it is a colour or one-bit map: save one grey channel, as a PGM")
    if ";16" in raw_mode:
        raise FrameError("16-bit data is stored in colour channels: save it as one grey channel")
    tint = _JPEG_TINT if image.format in ("JPEG", "MPO") else 0
    pixels = np.asarray(ImageOps.exif_transpose(image).convert("RGBA"))
    if colourfulness(pixels).max() > tint:
        raise FrameError(COLOUR_PROBLEM)
    if pixels[..., 3].min() < 255:
        raise FrameError("it has transparent pixels: mark missing data as NaN in a float TIFF")
    return cv2.cvtColor(pixels, cv2.COLOR_RGBA2GRAY)


def colourfulness(pixels: Frame) -> Frame:
    """Measure how far each pixel's outer channels are from its green one."""
    first, green, last = cv2.split(pixels)[:3]
    return cv2.max(cv2.absdiff(first, green), cv2.absdiff(last, green))
