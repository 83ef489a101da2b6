"""Image files to frames and back, with their values and type unchanged."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Size
from irsr.runtime.errors import FrameError
from irsr.runtime.files import write_atomically
from irsr.runtime.limits import check_frame_size

TIFF_SUFFIXES = (".tif", ".tiff")
JPEG_SUFFIXES = (".jpg", ".jpeg")
SUFFIXES = (".png", *TIFF_SUFFIXES, *JPEG_SUFFIXES)

_TIFF_SUBFILE_TYPE, _TIFF_BITS, _TIFF_SAMPLE_FORMAT = 254, 258, 339
_TIFF_KINDS = {1: "u", 2: "i"}
_UNCOMPRESSED = 1
_JPEG_TINT = 4  # how far lossy colour coding can pull a grey pixel's channels apart

# Pillow only warns of metadata that it cannot parse, and of sizes that are refused here anyway.
warnings.filterwarnings("ignore", module=r"PIL\.")


def find_images(folder: Path, *, recursive: bool = False) -> list[Path]:
    """The image files in `folder` by name, without hidden ones such as macOS's `._` twins."""
    if not folder.is_dir():
        raise FrameError(f"{folder} is not a folder" if folder.exists() else f"{folder} is missing")
    images = [
        path
        for path in _visible_files(folder, recursive, ancestors=frozenset())
        if path.suffix.lower() in SUFFIXES
    ]
    if not images:
        raise FrameError(f"{folder} holds no PNG, TIFF or JPEG files")
    return images


def _visible_files(folder: Path, recursive: bool, ancestors: frozenset[Path]) -> Iterator[Path]:
    """Follows links to folders, of which data sets are often made, but not in circles."""
    ancestors |= {folder.resolve()}
    for path in sorted(folder.glob("[!.]*"), key=_natural):
        if not path.is_dir():
            yield path
        elif recursive and path.resolve() not in ancestors:
            yield from _visible_files(path, recursive, ancestors)


def _natural(path: Path) -> list[tuple[str, int]]:
    """So that frame 2 comes before frame 10."""
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", path.name)]


def read_frames(path: Path) -> list[Frame]:
    """The frames in a file: one, unless it is a TIFF of several pages."""
    try:
        if path.stat().st_size == 0:
            raise FrameError("the file is empty")
        # Given a name, Pillow maps a plain TIFF into memory, and scrambles one that is turned.
        with path.open("rb") as file, Image.open(file, formats=("PNG", "TIFF", "JPEG")) as image:
            _refuse_radiometric_jpeg(image)
            if image.format != "TIFF":
                return [_decode(image)]
            pages = ImageSequence.Iterator(image)
            return [_decode(page) for page in pages if not _is_thumbnail(page)]
    except FrameError as error:
        raise FrameError(f"{path}: {error}") from None
    except UnidentifiedImageError:
        raise FrameError(
            f"{path}: not a whole PNG, TIFF or JPEG image of at most 32 bits a pixel"
        ) from None
    except Image.DecompressionBombError as error:
        raise FrameError(f"{path}: the frame is past the size limit") from error
    except (OSError, SyntaxError, ValueError, TypeError, EOFError) as error:  # all from Pillow
        reason = getattr(error, "strerror", None) or f"the file is cut short or damaged ({error})"
        raise FrameError(f"{path}: {reason}") from error


def _refuse_radiometric_jpeg(image: Image.Image) -> None:
    segments = getattr(image, "applist", [])
    flir = any(marker == "APP1" and data.startswith(b"FLIR\0") for marker, data in segments)
    dji = sum(marker in ("APP3", "APP4") for marker, _ in segments) > 2
    if flir or dji:
        raise FrameError(
            "the picture in a radiometric JPEG is only a preview of its measurements: "
            "export those as a TIFF with the camera maker's tool"
        )


def _is_thumbnail(page: Image.Image) -> bool:
    return page.tell() > 0 and bool(page.getexif().get(_TIFF_SUBFILE_TYPE, 0) & 1)


def _decode(image: Image.Image) -> Frame:
    check_frame_size(Size(*image.size))
    if image.mode in ("L", "F") or image.mode.startswith("I"):
        stored_type = _stored_type(image)
        pixels = np.asarray(ImageOps.exif_transpose(image))
        return pixels.astype(stored_type or pixels.dtype.newbyteorder("="), copy=False)
    if ";16" in str(image.tile[0][3]):  # type: ignore[attr-defined]
        raise FrameError("16-bit data is stored in colour channels: save it as one grey channel")
    return _grey(image)


def _stored_type(image: Image.Image) -> str | None:
    """Pillow widens several integer types to int32."""
    if image.mode != "I":
        return None
    tags = getattr(image, "tag_v2", {})
    kind = _TIFF_KINDS[tags.get(_TIFF_SAMPLE_FORMAT, (1,))[0]]
    return f"{kind}{tags.get(_TIFF_BITS, (16,))[0] // 8}"


def _grey(image: Image.Image) -> Frame:
    tint = _JPEG_TINT if image.format in ("JPEG", "MPO") else 0
    pixels = np.asarray(ImageOps.exif_transpose(image).convert("RGBA"))
    red, green, blue, alpha = cv2.split(pixels)
    if max(cv2.absdiff(red, green).max(), cv2.absdiff(blue, green).max()) > tint:
        raise FrameError(
            "this is a colour picture, and colours are not temperatures: "
            "export raw counts, degrees or a grey palette"
        )
    if alpha.min() < 255:
        raise FrameError("it has transparent pixels: mark missing data as NaN in a float TIFF")
    return cv2.cvtColor(pixels, cv2.COLOR_RGBA2GRAY)


def check_writable(path: Path, frames: list[Frame]) -> None:
    """Refuse a format that would change the frames' type or drop some of them."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise FrameError(f"{path}: the output's name must end in .png, .tiff or .jpg")
    if frames[0].dtype.name in ("uint32", "uint64", "int64", "float16"):
        raise FrameError(
            f"{path}: {frames[0].dtype} cannot be written; use uint16, int32 or float32"
        )
    if suffix in TIFF_SUFFIXES:
        return
    if len(frames) > 1:
        raise FrameError(f"{path} cannot hold {len(frames)} pages: write a .tiff")
    if frames[0].dtype.name not in (("uint8", "uint16") if suffix == ".png" else ("uint8",)):
        raise FrameError(f"{path} cannot hold {frames[0].dtype} values: write a .tiff")


def write_frames(path: Path, frames: list[Frame]) -> None:
    check_writable(path, frames)
    suffix = path.suffix.lower()
    options = [cv2.IMWRITE_TIFF_COMPRESSION, _UNCOMPRESSED] if suffix in TIFF_SUFFIXES else []
    encoded, content = cv2.imencodemulti(suffix, frames, options)
    if not encoded:
        raise FrameError(f"{path}: the frames could not be encoded")
    write_atomically(path, content.tobytes())
