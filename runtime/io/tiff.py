"""Reading TIFF: which pages are frames, which band is measured, and what masks it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

import numpy as np
from PIL.ExifTags import Base as Tag
from tifffile import (
    COMPRESSION,
    EXTRASAMPLE,
    FILETYPE,
    PHOTOMETRIC,
    TiffFile,
    TiffFileError,
    TiffPage,
)

from irsr.runtime import limits
from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Size
from irsr.runtime.errors import FrameError
from irsr.runtime.io.page import Mask, Page
from irsr.runtime.io.pictures import COLOUR_PROBLEM, JPEG_TINT, as_grey
from irsr.runtime.io.sidecars import mask_file, with_sidecars
from irsr.runtime.io.tags import DIRECTORIES, STORAGE, Tags, tiff_directory
from irsr.runtime.io.tiff_pixels import check_decodable, read_bands

_ALPHAS = EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA
_RGB = PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR
_RESOLUTION = {Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit}
_USUAL_BANDS = 16  # more than these are not listed, and count towards the limit as more pixels
# For each EXIF orientation: whether to transpose, and then the step down and across.
_TURNS = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1)}
_TURNS |= {7: (1, -1, -1), 8: (1, -1, 1)}


class Raster:
    """One band of one page of an open TIFF, which is decoded only as its rows are asked for."""

    def __init__(self, page: TiffPage, mask: TiffPage | None, band: int | None, tags: Tags) -> None:
        self._page, self._mask, self.size = page, mask, _size(page)
        first_extra = page.samplesperpixel - len(page.extrasamples)
        alphas = [i for i, kind in enumerate(page.extrasamples, first_extra) if kind in _ALPHAS]
        self._bands = _chosen_bands(page, band, alphas, tags)
        self._alpha = [] if set(alphas) & set(self._bands) else alphas[:1]
        self.tags = tags.of_band(self._bands[0])

    def whole(self) -> Page:
        """Decode all of it, turned the way it is shown."""
        limits.check_frame_size(self.size)
        page = self.rows(range(self.size.height))
        if page.mask and page.frame.itemsize == 1 and page.mask.values.min() == 255:
            page = page._replace(mask=None)  # as picture editors add to any picture
        if not (turn := _TURNS.get(self._page.tags.valueof(Tag.Orientation))):
            return page

        def turned(plane: Frame) -> Frame:
            return np.ascontiguousarray((plane.T if turn[0] else plane)[:: turn[1], :: turn[2]])

        mask = page.mask and page.mask._replace(values=turned(page.mask.values))
        return page._replace(frame=turned(page.frame), mask=mask)

    def rows(self, rows: range) -> Page:
        """Decode some rows. The tags describe the whole page."""
        fills = [self._fill()] * len(self._bands) + [0] * len(self._alpha)
        planes = read_bands(self._page, self._bands + self._alpha, rows, fills)
        alpha = planes.pop() if self._alpha else None
        frame = self._grey(planes, alpha)
        mask = None if alpha is None else Mask(alpha.astype(frame.dtype, copy=False), "alpha")
        if self._mask:
            valid = read_bands(self._mask, [0], rows, [0])[0] != 0
            mask = Mask(mask.values * valid, "alpha") if mask else Mask(valid, "page")
        return Page(frame, self.tags, mask)

    def _fill(self) -> float:
        """What GDAL reads where a tile is left out: the marker if the type holds it, or else 0."""
        marker, kind = self.tags.no_data or 0, np.dtype(self._page.dtype)
        if kind.kind not in "iu":
            return marker
        held = np.iinfo(kind.name)
        return marker if held.min <= marker <= held.max else 0

    def _grey(self, planes: list[Frame], alpha: Frame | None) -> Frame:
        page, frame = self._page, planes[0]
        if page.photometric == PHOTOMETRIC.PALETTE and frame.itemsize == 1:
            colours = (np.asarray(page.colormap).T >> 8).astype(np.uint8)
            grey = as_grey(colours[frame.view(np.uint8)] * self._measured(frame, alpha), 0)
            return np.where(frame == self.tags.no_data, frame, grey)
        if planes[1:]:
            tint = JPEG_TINT if page.compression in (COMPRESSION.JPEG, COMPRESSION.WEBP) else 0
            return as_grey(np.dstack(planes) * self._measured(frame, alpha), tint)
        if frame.dtype.kind in "bu" and frame.itemsize == 1:
            frame, white = frame.astype(np.uint8, copy=False), (1 << page.bitspersample) - 1
            if page.tags.valueof(Tag.PhotometricInterpretation) == PHOTOMETRIC.MINISWHITE:
                frame = white - frame
            return frame * 255 if white == 1 else frame
        return frame.astype(np.float32) if frame.dtype == np.float16 else frame

    def _measured(self, frame: Frame, alpha: Frame | None) -> Frame:
        """Which pixels' colours matter. Those with no data may have any."""
        is_index = self._page.photometric == PHOTOMETRIC.PALETTE
        measured = frame != self.tags.no_data if is_index else np.ones(frame.shape, bool)
        return (measured if alpha is None else measured & (alpha != 0))[..., None]


def read_tiff(path: Path, band: int | None) -> Iterator[Page | Raster]:
    """Read each page. A map that can be taken a window at a time is left undecoded.

    Every page's size is checked before any is decoded.
    """
    with ExitStack() as stack:
        tiff = stack.enter_context(_opened(path))
        pages = _frames_and_masks(tiff)
        is_map = len(pages) == 1 and _is_map(pages[0][0])
        pixels = 0
        for page, _ in pages:
            (limits.check_map_size if is_map else limits.check_frame_size)(_size(page))
            pixels += page.imagewidth * page.imagelength * max(1, page.shaped[4] // _USUAL_BANDS)
        in_strips = is_map and not pages[0][0].is_tiled
        allowed = limits.MAX_PIXELS if in_strips else limits.MAX_FILE_PIXELS
        limits.check_file_size(pixels, tiff.filehandle.size, allowed)
        if len(pages) == 1 and not pages[0][1] and (outside := mask_file(path)):
            pages = [(pages[0][0], stack.enter_context(_opened(outside)).pages.first)]
        for page, mask in pages:
            for each in filter(None, (page, mask)):
                check_decodable(each)
            if mask and _size(mask) != _size(page):
                raise FrameError(
                    f"its mask is {_size(mask)}, not {_size(page)}: make the mask again"
                )
            raster = Raster(page, mask, band, with_sidecars(_tags(page), path))
            yield raster if is_map else raster.whole()._replace(file_pages=len(pages))


@contextmanager
def _opened(path: Path) -> Iterator[TiffFile]:
    try:
        with path.open("rb") as file, TiffFile(file) as tiff:
            yield tiff
    except TiffFileError as error:  # which is no ValueError in the tifffile for Python 3.9
        raise ValueError(error) from error


def _size(page: TiffPage) -> Size:
    return Size(page.imagewidth, page.imagelength)


def _is_map(page: TiffPage) -> bool:
    is_upright = page.tags.valueof(Tag.Orientation) not in _TURNS
    is_large = not limits.is_frame_size(_size(page))
    return (page.is_tiled or is_large) and is_upright and min(_size(page)) > 0


def _frames_and_masks(tiff: TiffFile) -> list[tuple[TiffPage, TiffPage | None]]:
    """Pair each full-sized page with the mask that follows it. Overviews are not pages."""
    limits.check_page_count(count := len(tiff.pages))
    # Where the chain of pages breaks off, tifffile only logs it.
    tiff.filehandle.seek(count and (tiff.pages.next_page_offset or 0))
    if any(tiff.filehandle.read(tiff.tiff.offsetsize)):
        raise FrameError("the file is cut short or damaged")
    pairs: list[tuple[TiffPage, TiffPage | None]] = []
    for page in cast(Iterator[TiffPage], tiff.pages):
        if not pairs or not page.subfiletype & (FILETYPE.REDUCEDIMAGE | FILETYPE.MASK):
            pairs.append((page, None))
        elif not page.subfiletype & FILETYPE.REDUCEDIMAGE:
            pairs[-1] = pairs[-1][0], page
    return pairs


def _chosen_bands(page: TiffPage, band: int | None, alphas: list[int], tags: Tags) -> list[int]:
    """The band that holds the measurements, or the three of a picture that must be grey."""
    count = page.samplesperpixel
    measured = [each for each in range(count) if each not in alphas]
    if band is None and len(measured) == 1:
        return measured
    if band is None and len(measured) == 3 and page.photometric in _RGB and page.dtype == np.uint8:
        return measured
    if band is not None and band <= count:
        return [band - 1]
    if band is None and page.photometric not in (*_RGB, PHOTOMETRIC.MINISBLACK, 0):
        raise FrameError(COLOUR_PROBLEM)
    names = {**dict.fromkeys(alphas, "alpha"), **tags.band_names()}
    listed = [f"{i + 1} {names.get(i, '')}".strip() for i in range(min(count, _USUAL_BANDS))]
    raise FrameError(
        f"it has {count} band{'s' * (count > 1)} of {page.bitspersample}-bit values "
        f"({', '.join(listed)}{', ...' * (count > _USUAL_BANDS)}): "
        "choose the thermal one with `irsr upscale --band N`"
    )


def _tags(page: TiffPage) -> Tags:
    """Pillow reads these, since tifffile drops the types that EXIF must be written back with."""
    codes = {tag.code for tag in page.tags}
    # A TIFF must state a resolution, and this is how one says that it has none.
    is_unitless = [page.tags.valueof(tag) for tag in sorted(_RESOLUTION)] == [(1, 1), (1, 1), 1]
    ignored = _RESOLUTION if is_unitless else set()
    if codes - ignored <= STORAGE - {*DIRECTORIES, Tag.Orientation}:
        return Tags(width=page.imagewidth)
    main = _directory(page.parent, page.offset)
    inner = [_directory(page.parent, main[tag], tag) if tag in main else {} for tag in DIRECTORIES]
    wanted = {tag: value for tag, value in main.items() if tag not in ignored}
    return Tags.of_directories([wanted, *inner], _size(page))


def _directory(tiff: TiffFile, offset: int, group: int | None = None) -> dict[int, Any]:
    directory = tiff_directory(tiff.is_bigtiff, b"II" if tiff.byteorder == "<" else b"MM", group)
    tiff.filehandle.seek(offset)
    directory.load(cast(BinaryIO, tiff.filehandle))
    return {
        tag: value[0] if isinstance(value, tuple) and len(value) == 1 else value
        for tag, value in directory.items()
    }
