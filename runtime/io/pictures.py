"""Reading PNG, JPEG and PGM. The content says which, whatever the name."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Size
from irsr.runtime.errors import FrameError
from irsr.runtime.io.page import Mask, Page
from irsr.runtime.io.radiometric import plane_reader
from irsr.runtime.io.sidecars import with_sidecars
from irsr.runtime.io.tags import Tags
from irsr.runtime.limits import PAST_FRAME_LIMIT, check_frame_size

COLOUR_PROBLEM = (
    "this is a colour picture, and colours are not temperatures: "
    "export raw counts, degrees or a grey palette"
)
JPEG_TINT = 4  # how far lossy colour coding can pull a grey pixel's channels apart
_FORMATS = "PNG", "JPEG", "PPM"


class UnknownFormatError(FrameError):
    """A file is no picture that irsr reads."""


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Image.Image, BinaryIO]]:
    try:
        with path.open("rb") as file, Image.open(file, formats=_FORMATS) as image:
            check_frame_size(Size(*image.size))
            yield image, file
    except UnidentifiedImageError:
        raise UnknownFormatError from None
    except Image.DecompressionBombError as error:
        raise FrameError(f"the frame is {PAST_FRAME_LIMIT}") from error


def holds_raw_plane(path: Path) -> bool:
    """Return whether a JPEG carries measurements beside its picture."""
    with _opened(path) as opened:
        return plane_reader(*opened) is not None


def read_picture(path: Path) -> Page:
    """Read an image file as one grey channel, with its values unchanged."""
    with _opened(path) as (image, file):
        read_plane = plane_reader(image, file)
        page = read_plane() if read_plane else _grey_page(image, path)
    return page._replace(tags=with_sidecars(page.tags, path))


def _grey_page(image: Image.Image, path: Path) -> Page:
    raw_mode = str(image.tile[0][3])  # type: ignore[attr-defined]
    tags = Tags.of(image)  # this may load the pixels, and then the raw mode is gone
    is_grey = image.mode in ("L", "F") or image.mode.startswith("I")
    if image.format == "PPM":
        if not is_grey:
            raise FrameError("it is a colour or one-bit map: save one grey channel, as a PGM")
        return Page(_unchanged(path), tags)
    if is_grey:
        pixels = np.asarray(ImageOps.exif_transpose(image))
        stored = np.uint16 if image.mode == "I" else pixels.dtype.newbyteorder("=")
        if (marker := image.info.get("transparency")) is not None:
            tags = tags.with_no_data(marker)
        return Page(pixels.astype(stored, copy=False), tags)
    if raw_mode.startswith("LA;16"):
        pixels = _unchanged(path)
    elif ";16" in raw_mode:
        raise FrameError("16-bit data is stored in colour channels: save it as one grey channel")
    else:
        pixels = np.asarray(ImageOps.exif_transpose(image).convert("RGBA"))
    alpha, tint = pixels[..., 3], JPEG_TINT if image.format in ("JPEG", "MPO") else 0
    return Page(as_grey(pixels, tint), tags, None if alpha.all() else Mask(alpha, "alpha"))


def _unchanged(path: Path) -> Frame:
    """Pillow stretches a PGM to the full range, and keeps only 8 bits beside an alpha channel."""
    if (pixels := cv2.imread(str(path), cv2.IMREAD_UNCHANGED)) is None:
        raise FrameError("the file is cut short or damaged")
    return pixels


def as_grey(pixels: Frame, tint: int) -> Frame:
    """Turn RGB or RGBA into one channel, unless it is more than `tint` from grey."""
    if colourfulness(pixels).max() > tint:
        raise FrameError(COLOUR_PROBLEM)
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)


def colourfulness(pixels: Frame) -> Frame:
    """Measure how far each pixel's outer channels are from its green one."""
    first, green, last = cv2.split(pixels)[:3]
    return cv2.max(cv2.absdiff(first, green), cv2.absdiff(last, green))
