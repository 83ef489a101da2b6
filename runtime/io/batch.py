"""Upscaling files: carrying out the jobs that `jobs.plan` makes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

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
from irsr.runtime.streaming.video import Step, Video
from irsr.runtime.threads import ordered_map
from irsr.runtime.upscaler import Upscaler

if TYPE_CHECKING:
    from irsr.runtime.io.tiff import Raster

Result = TypeVar("Result")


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


def run(
    upscaler: Upscaler, jobs: list[Job], options: ReadOptions, history: int = 1
) -> Iterator[FrameError | None]:
    """Yield, for each job in turn, None or what is wrong with its file. The rest go on.

    With a `history` over 1, each file of several pages is a video, and so are a folder's others.
    """
    workers = upscaler.frames_in_flight + 2  # and one each that is being read and written
    alone = len(jobs) == 1
    # A file's pages overlap only when files cannot, so the memory is the same.
    write = partial(_write_enlarged, upscaler, workers=workers if alone else 1)

    def upscale(job: Job) -> None:
        stored = read_pages_or_map(job.source, options.band)
        if not isinstance(first := next(stored), Page) and _writes_tiff(job):
            _upscale_map(upscaler, job, options, first)
        else:
            pages = _applied(chain([first], stored), job, options)
            write(job, _steps(pages, Video(upscaler.contract), history))

    def in_video(job: Job, video: Video) -> Callable[[], None]:
        """Clean a lone frame up now, in its turn, and return the rest of its job."""
        pages = _applied(read_pages_or_map(job.source, options.band), job, options)
        if (first := next(pages)).file_pages > 1:
            return partial(upscale, job)
        return partial(write, job, list(_steps(chain([first], pages), video, history)))

    def tasks() -> Iterator[tuple[Job, Callable[[], None] | FrameError]]:
        for _, neighbours in groupby(jobs, lambda job: job.source.parent):
            video = Video(upscaler.contract)
            for job in neighbours:
                if upscaler.contract.is_burst:
                    yield job, partial(_fuse, upscaler, job, options)
                elif history == 1:
                    yield job, partial(upscale, job)
                else:
                    yield job, _or_its_fault(job, partial(in_video, job, video))

    def attempt(task: tuple[Job, Callable[[], None] | FrameError]) -> FrameError | None:
        job, work = task
        with clock("upscaling") if alone else nullcontext():
            return work if isinstance(work, FrameError) else _or_its_fault(job, work)

    return ordered_map(attempt, tasks(), min(len(jobs), workers))


def _or_its_fault(job: Job, work: Callable[[], Result]) -> Result | FrameError:
    try:
        return work()
    except TagError as error:
        return FrameError(f"{job.source}: {error}")
    except FrameError as error:
        return error


def _writes_tiff(job: Job) -> bool:
    return job.targets[0].suffix.lower() in TIFF_SUFFIXES


def _applied(stored: Iterable[Page | Raster], job: Job, options: ReadOptions) -> Iterator[Page]:
    return (options.applied(whole(each, job.source), job.source) for each in stored)


def _steps(pages: Iterable[Page], video: Video, history: int) -> Iterator[tuple[Page, Step]]:
    return ((page, video.step(page.for_upscaler(), history)) for page in pages)


def _write_enlarged(
    upscaler: Upscaler, job: Job, steps: Iterable[tuple[Page, Step]], workers: int
) -> None:
    def upscale(numbered: tuple[int, tuple[Page, Step]]) -> Page:
        number, (page, step) = numbered
        enlarged = page.enlarged(upscaler.planes(*step)[0])
        if job.preview and number == 0:
            write_atomically(job.preview, beside_bicubic(page, enlarged))
        return enlarged

    pages = ordered_map(upscale, enumerate(steps), workers)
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
