"""Upscaling files: which input goes to which output, and carrying that out."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from irsr.runtime.contract import Contract
from irsr.runtime.errors import FrameError, IrsrError, TagError
from irsr.runtime.io.bursts import read_burst
from irsr.runtime.io.files import write_atomically
from irsr.runtime.io.images import (
    DAMAGE,
    JPEG_SUFFIXES,
    SUFFIXES,
    TIFF_SUFFIXES,
    check_output_name,
    find_images,
    read_pages,
    write_pages,
)
from irsr.runtime.io.ownership import check_outputs
from irsr.runtime.io.page import Page
from irsr.runtime.io.pictures import holds_raw_plane
from irsr.runtime.io.preview import beside_bicubic
from irsr.runtime.progress import clock, progress
from irsr.runtime.threads import ordered_map
from irsr.runtime.upscaler import Upscaler

_VIDEO_SUFFIXES = (".avi", ".mkv", ".mov", ".mp4")


class Job(NamedTuple):
    """One input, and the files that are made from it."""

    source: Path
    #: The image, and for a burst model its uncertainty.
    targets: list[Path]
    preview: Path | None = None

    @property
    def outputs(self) -> list[Path]:
        return [path for path in (*self.targets, self.preview) if path]


def plan(
    source: Path,
    output: Path | str,
    contract: Contract,
    preview: Path | bool = False,
    *,
    overwrite: bool = False,
    also_read: Iterable[Path] = (),
) -> list[Job]:
    """Pair a file, each image in a folder, or each burst with its outputs.

    An `output` that ends in a slash is a folder. `preview` asks for a picture of each. If it is
    True they lie beside the outputs. Only `overwrite` lets an output replace a file that is not
    ours, and nothing lets it replace an input or a file in `also_read`.
    """
    target = Path(output)
    if not source.exists():
        raise FrameError(f"{source} is missing")
    if source.suffix.lower() in _VIDEO_SUFFIXES and source.is_file():
        raise FrameError(f"{source} is a video: use `irsr stream`")
    inputs = find_images(source, recursive=contract.is_burst) if source.is_dir() else [source]
    into_folder = str(output).endswith(os.sep) or target.is_dir()
    jobs = (_burst_jobs if contract.is_burst else _frame_jobs)(source, inputs, target, into_folder)
    check_output_name(jobs[0].targets[0])
    if preview:
        jobs = _with_previews(jobs, preview)
    outputs = [path for job in jobs for path in job.outputs]
    check_outputs([*inputs, *also_read], outputs, overwrite)
    ((name, count),) = Counter(str(path.absolute()).casefold() for path in outputs).most_common(1)
    if count > 1:
        raise IrsrError(f"two outputs would both be {name}: rename one of the inputs")
    return jobs


def _with_previews(jobs: list[Job], place: Path | bool) -> list[Job]:
    if isinstance(place, Path) and len(jobs) == 1 and place.suffix.lower() == ".png":
        return [jobs[0]._replace(preview=place)]
    if isinstance(place, Path) and place.suffix and not place.is_dir():
        raise IrsrError(f"{place}: --preview takes a .png for one input, and otherwise a folder")
    images = [job.targets[0] for job in jobs]
    root = Path(os.path.commonpath([image.parent for image in images]))
    # Many get a folder of their own, so that the outputs can be read again as a set.
    folder = place if isinstance(place, Path) else root / "previews" if len(jobs) > 1 else root
    stems = Counter(str(image.with_suffix("")).casefold() for image in images)

    def preview(image: Path) -> Path:
        stem = image.with_suffix("")
        name = (stem if stems[str(stem).casefold()] == 1 else image).relative_to(root)
        return folder / f"{name}_preview.png"

    return [job._replace(preview=preview(image)) for job, image in zip(jobs, images)]


def _burst_jobs(source: Path, inputs: list[Path], target: Path, into_folder: bool) -> list[Job]:
    bursts = list(dict.fromkeys(path.parent for path in inputs))
    if source in (*bursts, *inputs):  # whatever lies in folders below it, it is one burst
        bursts = [source]
    if bursts == [source] and target.suffix.lower() in SUFFIXES and not into_folder:
        images = [target]
    elif bursts == [source]:
        images = [target / f"{source.resolve().name if source.is_dir() else source.stem}.tiff"]
    else:
        images = [target / f"{burst.relative_to(source)}.tiff" for burst in bursts]
    if source.is_dir() and images[0].resolve().is_relative_to(source.resolve()):
        raise IrsrError(f"{target} lies in the input folder, where it would join the next burst")
    return [
        Job(burst, [image, image.with_name(f"{image.stem}_uncertainty.tiff")])
        for burst, image in zip(bursts, images)
    ]


def _frame_jobs(source: Path, inputs: list[Path], target: Path, into_folder: bool) -> list[Job]:
    if source.is_dir():
        if target.exists() and not target.is_dir():
            raise IrsrError(f"the input is a folder, so the output {target} must be one too")
        if target.exists() and target.samefile(source):
            raise IrsrError(f"{target} is the input folder: choose another for the output")
    elif not into_folder:
        return [Job(source, [target])]
    return _into_folder(inputs, target)


def _into_folder(sources: list[Path], folder: Path) -> list[Job]:
    suffixes = {path: _output_suffix(path) for path in sources}
    taken: set[str] = set()
    names = {}
    # Those that keep their name choose first: a.jpg beside a.png gives a.jpg.png.
    for path in sorted(sources, key=lambda path: suffixes[path] != path.suffix):
        name = f"{path.stem}{suffixes[path]}"
        while name.casefold() in taken:
            name = f"{Path(name).stem}{path.suffix}{suffixes[path]}"
        taken.add(name.casefold())
        names[path] = name
    return [Job(path, [folder / names[path]]) for path in sources]


def _output_suffix(source: Path) -> str:
    suffix = source.suffix.lower()
    if suffix in (".png", *TIFF_SUFFIXES):
        return source.suffix
    if suffix in JPEG_SUFFIXES:
        with suppress(FrameError, OSError, *DAMAGE):  # its job will report that
            if not holds_raw_plane(source):
                return ".png"  # lossy coding would undo the detail, and shift the values
    return ".tiff"


def run(
    upscaler: Upscaler, jobs: list[Job], no_data: float | None = None
) -> Iterator[FrameError | None]:
    """Yield, for each job in turn, None or what is wrong with its file. The rest go on.

    `no_data` is a value that marks missing pixels in every file.
    """
    workers = upscaler.frames_in_flight + 2  # and one each that is being read and written
    alone = len(jobs) == 1

    def attempt(job: Job) -> FrameError | None:
        try:
            with clock("upscaling") if alone else nullcontext():
                if upscaler.contract.is_burst:
                    _fuse(upscaler, job, no_data)
                else:  # a file's pages overlap only when files cannot, so the memory is the same
                    _upscale(upscaler, job, no_data, workers if alone else 1)
        except TagError as error:
            return FrameError(f"{job.source}: {error}")
        except FrameError as error:
            return error
        return None

    return ordered_map(attempt, jobs, min(len(jobs), workers))


def _upscale(upscaler: Upscaler, job: Job, no_data: float | None, workers: int) -> None:
    def upscale(numbered: tuple[int, Page]) -> Page:
        number, page = numbered
        result = upscaler(frame := page.measurements())
        if job.preview and number == 0:
            write_atomically(job.preview, beside_bicubic(frame, result))
        return page.enlarged(result)

    given = (page.with_no_data(no_data) for page in read_pages(job.source))
    pages = ordered_map(upscale, enumerate(given), workers)
    write_pages(job.targets[0], progress(pages, "page") if workers > 1 else pages)


def _fuse(upscaler: Upscaler, job: Job, no_data: float | None) -> None:
    pages = [page.with_no_data(no_data) for page in read_burst(job.source, upscaler.contract)]
    frames = [page.measurements() for page in pages]
    if len({page.frame.dtype for page in pages}) == 1:  # missing data turns integers into floats
        common = np.result_type(*{frame.dtype for frame in frames})
        frames = [frame.astype(common, copy=False) for frame in frames]
    try:
        image, uncertainty = upscaler.fuse(frames)
    except FrameError as error:
        raise FrameError(f"{job.source}: {error}") from error
    if job.preview:
        write_atomically(job.preview, beside_bicubic(frames[0], image))
    page = pages[0].enlarged(image)
    write_pages(job.targets[0], [page])
    # The image's marker, such as 0, could be a true uncertainty.
    tags = page.tags if page.tags.no_data is None else page.tags.with_no_data(np.nan)
    write_pages(job.targets[1], [Page(uncertainty, tags)])
