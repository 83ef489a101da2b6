"""Upscaling files: which input goes to which output, and carrying that out."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from irsr.runtime.bursts import find_bursts, read_burst
from irsr.runtime.contract import Contract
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
    #: The image, and for a burst model its uncertainty.
    targets: list[Path]


def plan(source: Path, target: Path, contract: Contract) -> list[Job]:
    """Pair a file, each image in a folder, or each burst with its outputs."""
    if not source.exists():
        raise FrameError(f"{source} is missing")
    jobs = _burst_jobs(source, target) if contract.is_burst else _frame_jobs(source, target)
    inputs = find_images(source, recursive=contract.is_burst) if source.is_dir() else [source]
    refuse_to_overwrite(inputs, (path for job in jobs for path in job.targets))
    return jobs


def _burst_jobs(source: Path, target: Path) -> list[Job]:
    bursts = find_bursts(source) if source.is_dir() else [source]
    if source in bursts:  # whatever lies in folders below it, it is one burst
        bursts = [source]
    if bursts == [source] and target.suffix.lower() in SUFFIXES and not target.is_dir():
        images = [target]
    elif bursts == [source]:
        images = [target / f"{source.resolve().name if source.is_dir() else source.stem}.tiff"]
    else:
        images = [target / f"{burst.relative_to(source)}.tiff" for burst in bursts]
    if source.is_dir() and images[0].resolve().is_relative_to(source.resolve()):
        raise IrsrError(f"{target} lies in the input folder, where it would join the next burst")
    jobs = [
        Job(burst, [image, image.with_name(f"{image.stem}_uncertainty.tiff")])
        for burst, image in zip(bursts, images)
    ]
    (name, count), *_ = Counter(
        str(p).casefold() for job in jobs for p in job.targets
    ).most_common()
    if count > 1:
        raise IrsrError(f"two bursts would both write {name}: rename one of their folders")
    return jobs


def _frame_jobs(source: Path, target: Path) -> list[Job]:
    if source.is_dir():
        if target.exists() and not target.is_dir():
            raise IrsrError(f"the input is a folder, so the output {target} must be one too")
        if target.exists() and target.samefile(source):
            raise IrsrError(f"{target} is the input folder: choose another for the output")
        return _into_folder(find_images(source), target)
    return _into_folder([source], target) if target.is_dir() else [Job(source, [target])]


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
        jobs.append(Job(path, [folder / name]))
    return jobs


def run(upscaler: Upscaler, jobs: list[Job]) -> Iterator[FrameError | None]:
    """Yield, for each job in turn, None or what is wrong with its file. The rest go on."""

    def attempt(job: Job) -> FrameError | None:
        try:
            if upscaler.contract.is_burst:
                _fuse(upscaler, job)
            else:
                frames = read_frames(job.source)
                check_writable(job.targets[0], frames)
                write_frames(job.targets[0], [upscaler(frame) for frame in frames])
        except FrameError as error:
            return error
        return None

    return ordered_map(attempt, jobs, min(len(jobs), upscaler.frames_in_flight))


def _fuse(upscaler: Upscaler, job: Job) -> None:
    burst = read_burst(job.source, upscaler.contract)
    check_writable(job.targets[0], burst[:1])
    try:
        planes = upscaler.fuse(burst)
    except FrameError as error:
        raise FrameError(f"{job.source}: {error}") from error
    for target, plane in zip(job.targets, planes):
        write_frames(target, [plane])
