"""Upscaling files: carrying out the jobs that `jobs.plan` makes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from irsr.runtime.errors import FrameError, TagError
from irsr.runtime.io.bursts import read_burst
from irsr.runtime.io.files import reading, write_atomically
from irsr.runtime.io.images import TIFF_SUFFIXES, read_pages_or_map, whole, write_pages
from irsr.runtime.io.jobs import Job
from irsr.runtime.io.page import Page
from irsr.runtime.io.preview import beside_bicubic, shown_part
from irsr.runtime.io.units import Conversion
from irsr.runtime.progress import clock, progress
from irsr.runtime.threads import ordered_map
from irsr.runtime.upscaler import Upscaler

if TYPE_CHECKING:
    from irsr.runtime.io.tiff import Raster


class ReadOptions(NamedTuple):
    """How every input is to be read."""

    #: A value that marks missing pixels.
    no_data: float | None = None
    band: int | None = None
    conversion: Conversion | None = None

    def applied(self, page: Page, source: Path, keep_tag: bool = False) -> Page:
        """Return a page of `source` with this marker and in these units."""
        with reading(source):
            return page.with_no_data(self.no_data, keep_tag).in_degrees(self.conversion)


def run(upscaler: Upscaler, jobs: list[Job], options: ReadOptions) -> Iterator[FrameError | None]:
    """Yield, for each job in turn, None or what is wrong with its file. The rest go on."""
    workers = upscaler.frames_in_flight + 2  # and one each that is being read and written
    alone = len(jobs) == 1

    def attempt(job: Job) -> FrameError | None:
        try:
            with clock("upscaling") if alone else nullcontext():
                if upscaler.contract.is_burst:
                    _fuse(upscaler, job, options)
                else:  # a file's pages overlap only when files cannot, so the memory is the same
                    _upscale(upscaler, job, options, workers if alone else 1)
        except TagError as error:
            return FrameError(f"{job.source}: {error}")
        except FrameError as error:
            return error
        return None

    return ordered_map(attempt, jobs, min(len(jobs), workers))


def _upscale(upscaler: Upscaler, job: Job, options: ReadOptions, workers: int) -> None:
    def upscale(numbered: tuple[int, Page]) -> Page:
        number, page = numbered
        enlarged = page.enlarged(upscaler(page.for_upscaler()))
        if job.preview and number == 0:
            write_atomically(job.preview, beside_bicubic(page, enlarged))
        return enlarged

    stored = read_pages_or_map(job.source, options.band)
    first = next(stored)
    if not isinstance(first, Page) and job.targets[0].suffix.lower() in TIFF_SUFFIXES:
        _upscale_map(upscaler, job, options, first)
        return
    given = (
        options.applied(whole(each, job.source), job.source) for each in chain([first], stored)
    )
    pages = ordered_map(upscale, enumerate(given), workers)
    write_pages(job.targets[0], progress(pages, "page") if workers > 1 else pages)


def _upscale_map(upscaler: Upscaler, job: Job, options: ReadOptions, raster: Raster) -> None:
    from irsr.runtime.io.windows import STEP, upscale_map

    def stored(rows: range) -> Page:
        with reading(job.source):
            return raster.rows(rows)

    def read(rows: range) -> Page:
        return options.applied(stored(rows), job.source, keep_tag)

    # Every window must end up with the same marker, so all of the map decides which.
    every_row = range(raster.size.height)
    bands = (every_row[top : top + STEP.height] for top in every_row[:: STEP.height])
    has_two_markers = options.no_data is not None and raster.tags.no_data is not None
    keep_tag = has_two_markers and any(stored(rows).uses_marker for rows in bands)
    upscale_map(upscaler, read, raster.size, job.targets[0])
    if job.preview:
        rows, columns = shown_part(raster.size, upscaler.contract.scale)
        page = read(every_row[rows]).crop(slice(None), columns)
        enlarged = page.enlarged(upscaler(page.for_upscaler()))
        write_atomically(job.preview, beside_bicubic(page, enlarged))


def _fuse(upscaler: Upscaler, job: Job, options: ReadOptions) -> None:
    burst = read_burst(job.source, upscaler.contract, band=options.band)
    pages = [options.applied(page, job.source) for page in burst]
    frames = [page.measurements() for page in pages]
    if len({page.frame.dtype for page in pages}) == 1:  # missing data turns integers into floats
        common = np.result_type(*{frame.dtype for frame in frames})
        frames = [frame.astype(common, copy=False) for frame in frames]
    try:
        image, uncertainty = upscaler.fuse(frames)
    except FrameError as error:
        raise FrameError(f"{job.source}: {error}") from error
    page = pages[0].enlarged(image)._replace(file_pages=1)
    if job.preview:
        write_atomically(job.preview, beside_bicubic(pages[0], page))
    write_pages(job.targets[0], [page])
    # The image's marker, such as 0, could be a true uncertainty.
    tags = page.tags if page.tags.no_data is None else page.tags.with_no_data(np.nan)
    write_pages(job.targets[1], [Page(uncertainty, tags)])
