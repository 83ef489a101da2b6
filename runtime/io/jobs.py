"""Which input goes to which output."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from irsr.runtime.contract import Contract
from irsr.runtime.errors import FrameError, IrsrError
from irsr.runtime.io.files import DAMAGE
from irsr.runtime.io.images import (
    OUTPUT_SUFFIXES,
    RADIOMETRIC_JPEG_SUFFIXES,
    TIFF_SUFFIXES,
    VIDEO_SUFFIXES,
    check_output_name,
    find_images,
    visible_files,
)
from irsr.runtime.io.ownership import check_outputs, is_ours
from irsr.runtime.io.pictures import holds_raw_plane
from irsr.runtime.io.sidecars import sidecars_of, written_sidecars


class Job(NamedTuple):
    """One input, and the files that are made from it."""

    source: Path
    #: The image, and for a burst model its uncertainty.
    targets: list[Path]
    preview: Path | None = None

    @property
    def outputs(self) -> list[Path]:
        return [path for path in (*self.targets, self.preview) if path]


class Plan(NamedTuple):
    """The jobs, and the files in the input folders that are part of none."""

    jobs: list[Job]
    passed_over: list[Path]


def plan(
    sources: Sequence[Path],
    output: Path | str,
    contract: Contract,
    preview: Path | bool = False,
    *,
    overwrite: bool = False,
    also_read: Iterable[Path] = (),
) -> Plan:
    """Pair each file, each image in a folder, or each burst with its outputs.

    An `output` that ends in a slash is a folder. `preview` asks for a picture of each. If it is
    True they lie beside the outputs. Only `overwrite` lets an output replace a file that is not
    ours, and nothing lets it replace an input or a file in `also_read`.
    """
    target, found = Path(output), _find_inputs(sources, contract.is_burst)
    into_folder = str(output).endswith(os.sep) or target.is_dir()
    if len(sources) > 1 and not into_folder:
        if target.exists() or target.suffix.lower() in OUTPUT_SUFFIXES:
            raise IrsrError(f"there are several inputs, so the output {target} must be a folder")
        into_folder = True
    inputs = list(dict.fromkeys(path for paths in found.values() for path in paths))
    if contract.is_burst:
        jobs = [job for each in found.items() for job in _burst_jobs(*each, target, into_folder)]
    else:
        jobs = _frame_jobs(found, inputs, target, into_folder)
    check_output_name(jobs[0].targets[0])
    if preview:
        jobs = _with_previews(jobs, preview)
    outputs = [path for job in jobs for path in job.outputs]
    check_outputs([*inputs, *also_read], [*outputs, *_others_sidecars(jobs)], overwrite)
    ((name, count),) = Counter(str(path.absolute()).casefold() for path in outputs).most_common(1)
    if count > 1:
        raise IrsrError(f"two outputs would both be {name}: rename one of the inputs")
    return Plan(jobs, _passed_over(found, inputs, contract.is_burst))


def _find_inputs(sources: Sequence[Path], recursive: bool) -> dict[Path, list[Path]]:
    """Each source's files. A pattern such as `maps/*` also names sidecars, which are left out."""
    sidecars = {name for source in sources for name in sidecars_of(source) if name != str(source)}
    found = {}
    for source in sources:
        if not source.exists():
            raise FrameError(f"{source} is missing")
        if source.is_dir():
            found[source] = find_images(source, recursive=recursive)
        elif len(sources) == 1 and source.suffix.lower() in VIDEO_SUFFIXES:
            raise FrameError(f"{source} is a video: use `irsr stream`")
        elif str(source) not in sidecars:
            found[source] = [source]
    return found


def _passed_over(sources: Iterable[Path], inputs: list[Path], recursive: bool) -> list[Path]:
    folders, taken = filter(Path.is_dir, sources), set(inputs)
    others = [p for folder in folders for p in visible_files(folder, recursive) if p not in taken]
    sidecars = {name for path in inputs for name in sidecars_of(path)} if others else set()
    return [path for path in others if str(path) not in sidecars]


def _others_sidecars(jobs: list[Job]) -> list[Path]:
    """A world file has no room for our mark, so it counts as ours if its picture does."""
    return [
        sidecar
        for job in jobs
        for sidecar in written_sidecars(job.targets[0])
        if os.path.lexists(sidecar) and not is_ours(job.targets[0])
    ]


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
    if bursts == [source] and target.suffix.lower() in OUTPUT_SUFFIXES and not into_folder:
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


def _frame_jobs(
    sources: Iterable[Path], inputs: list[Path], target: Path, into_folder: bool
) -> list[Job]:
    for folder in filter(Path.is_dir, sources):
        if target.exists() and not target.is_dir():
            raise IrsrError(f"the input is a folder, so the output {target} must be one too")
        if target.exists() and target.samefile(folder):
            raise IrsrError(f"{target} is the input folder: choose another for the output")
        into_folder = True
    if not into_folder:
        return [Job(inputs[0], [target])]
    if len({path.name for path in inputs}) == len(inputs):
        return _into_folder(inputs, target)
    # Two folders hold the same name, as two cards of one camera do. So each keeps its folder.
    folders: dict[Path, dict[str, Path]] = {}
    for path in inputs:
        folders.setdefault(path.parent.resolve(), {})[path.name] = path
    root = os.path.commonpath(list(folders))
    return [
        job
        for folder, paths in folders.items()
        for job in _into_folder(list(paths.values()), target / folder.relative_to(root))
    ]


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
    if suffix in RADIOMETRIC_JPEG_SUFFIXES:
        with suppress(FrameError, OSError, *DAMAGE):  # its job will report that
            if not holds_raw_plane(source):
                return ".png"  # lossy coding would undo the detail, and shift the values
    return ".tiff"
