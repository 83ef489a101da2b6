"""Upscaling files: which input goes to which output, and carrying that out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from irsr.runtime.errors import FrameError, IrsrError
from irsr.runtime.files import refuse_to_overwrite
from irsr.runtime.images import (
    JPEG_SUFFIXES,
    SUFFIXES,
    check_writable,
    find_images,
    read_frames,
    write_frames,
)
from irsr.runtime.pipeline import ordered_map
from irsr.runtime.upscaler import Upscaler


class Job(NamedTuple):
    source: Path
    target: Path


def plan(source: Path, target: Path) -> list[Job]:
    """Pair a file, or each image in a folder, with its output."""
    if source.is_dir():
        if target.exists() and not target.is_dir():
            raise IrsrError(f"the input is a folder, so the output {target} must be one too")
        if target.exists() and target.samefile(source):
            raise IrsrError(f"{target} is the input folder: choose another for the output")
        jobs = _into_folder(find_images(source), target)
    elif not source.exists():
        raise FrameError(f"{source} is missing")
    else:
        jobs = _into_folder([source], target) if target.is_dir() else [Job(source, target)]
    refuse_to_overwrite((job.source for job in jobs), (job.target for job in jobs))
    return jobs


def _into_folder(sources: list[Path], folder: Path) -> list[Job]:
    # A JPEG becomes a PNG, because lossy coding would undo the detail and shift the values.
    lossless = [suffix for suffix in SUFFIXES if suffix not in JPEG_SUFFIXES]
    taken = Counter(path.name.casefold() for path in sources)
    jobs = []
    for path in sources:
        name = path.name
        if path.suffix.lower() not in lossless:
            name = f"{path.stem}.png"
            while taken[name.casefold()]:  # a.jpg beside a.png gives a.jpg.png
                name = f"{Path(name).stem}{path.suffix}.png"
            taken[name.casefold()] += 1
        jobs.append(Job(path, folder / name))
    return jobs


def run(upscaler: Upscaler, jobs: list[Job]) -> Iterator[FrameError | None]:
    """Yield, for each job in turn, None or what is wrong with its file. The rest go on."""

    def attempt(job: Job) -> FrameError | None:
        try:
            frames = read_frames(job.source)
            check_writable(job.target, frames)
            write_frames(job.target, [upscaler(frame) for frame in frames])
        except FrameError as error:
            return error
        return None

    return ordered_map(attempt, jobs, min(len(jobs), upscaler.frames_in_flight))
