"""A frame in, a larger frame out, in the same type and units."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from irsr.runtime.arrays import Frame, store_sum
from irsr.runtime.backends import BackendChoice, open_backend
from irsr.runtime.backends.npu import CORES, Cores
from irsr.runtime.backends.protocol import Backend
from irsr.runtime.bundle import Bundle, Manifest
from irsr.runtime.bundle.shipped import choose_bundle
from irsr.runtime.contract import Contract, Size
from irsr.runtime.errors import FrameError
from irsr.runtime.io.no_data import fill_no_data, find_no_data, restore_no_data
from irsr.runtime.progress import progress
from irsr.runtime.stages import host_stages
from irsr.runtime.stages.bursts import Recent, as_burst
from irsr.runtime.stages.family import Cleaned, Dials, Measured
from irsr.runtime.streaming.video import Video, checked_history
from irsr.runtime.threads import in_turn, ordered_map, prompt_map
from irsr.runtime.tiling import Tiling, cheapest_graph, fitted_tile, tile_count


class Fused(NamedTuple):
    """What a burst model returns."""

    image: Frame
    #: Each pixel's standard deviation, in the frames' units.
    uncertainty: Frame


class Upscaler:
    """Runs a bundle on 2-D arrays of any size. Several threads may share one."""

    def __init__(
        self,
        bundle: Bundle | str | Path | None = None,
        backend: BackendChoice = "auto",
        cores: Cores = CORES,
        *,
        scale: int | None = None,
        sharpen: float = 1,
        denoise: float = 1,
    ) -> None:
        """Open a bundle's file, or a shipped one by name: "enhance", "faithful", "piunet-opt".

        The default is what `IRSR_MODEL` names, or else "enhance". `scale` chooses among the shipped
        ones. `cores` is a number of NPU cores, or a list of their ids such as [1, 2]. `sharpen` and
        `denoise` go from 0 (off) to 2.
        """
        self.bundle, self.dials = choose_bundle(bundle, scale), Dials(sharpen, denoise)
        self.contract = self.bundle.manifest.contract
        host_stages(self.contract, self.dials)  # refused, if need be, before a device is opened
        self.backend = open_backend(self.bundle, backend, cores)
        #: Gives the manifest of the graph that a frame of some size goes through.
        self.graph_for = lru_cache(partial(_graph_for, self.bundle.manifest, self.backend))

    def __call__(self, frame: Frame) -> Frame:
        return self.planes(frame)[0]

    def map(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Upscale many frames, in order, overlapping the host's work with the graph's."""
        # Copied, because a camera loop often refills one buffer while earlier frames are in hand.
        return ordered_map(self, map(_copied, frames), self.frames_in_flight)

    def fuse(self, burst: Frame | Sequence[Frame]) -> Fused:
        """Fuse a burst: frames x rows x columns, or a list, with the reference first."""
        if not self.contract.is_burst:
            raise FrameError(f"{self.bundle.manifest.model} takes single frames, not bursts")
        return Fused(*self.planes(burst))

    def window(self, video: Iterable[Frame], length: int | None = None) -> Iterator[Fused]:
        """Fuse each frame of a video with those just before it."""
        recent = Recent(self.contract, length)
        return (self.fuse(recent.burst(_copied(frame))) for frame in video)

    def video(self, frames: Iterable[Frame], history: int | None = None) -> Iterator[Frame]:
        """Upscale a video's frames, in order, each after a clean-up with those before it.

        `history` is the most frames that are averaged, and 1 is off. No result waits for a later
        frame, so `frames` is read on a thread of its own.
        """
        history, video = checked_history(history, self.contract), Video(self.contract)
        steps = (video.step(_copied(frame), history) for frame in frames)
        return prompt_map(lambda step: self.planes(*step)[0], steps, self.frames_in_flight)

    def planes(
        self,
        frame: Frame | Sequence[Frame],
        cleaned: Cleaned | None = None,
        dials: Dials | None = None,
    ) -> list[Frame]:
        """Upscale a frame or a burst. A burst model adds its uncertainty to the list."""
        frames, dials = as_burst(frame, self.contract), dials or self.dials
        graph = self.graph_for(Size(*frames[0].shape[::-1]))
        return upscale_planes(
            frames, graph.contract, graph.padded_size, self.backend, dials, cleaned
        )

    @property
    def frames_in_flight(self) -> int:
        """How many frames must be in hand to keep the back end and the host busy."""
        return _in_flight(self.backend)

    def close(self) -> None:
        self.backend.close()

    def __enter__(self) -> Upscaler:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def upscale(frame: Frame, contract: Contract, tile: Size, backend: Backend) -> Frame:
    """Do what `upscale_planes` does, and return only the image."""
    return upscale_planes(frame, contract, tile, backend)[0]


def upscale_planes(
    given: Frame | Sequence[Frame],
    contract: Contract,
    tile: Size,
    backend: Backend,
    dials: Dials | None = None,
    cleaned: Cleaned | None = None,
) -> list[Frame]:
    """Take a frame or a burst through the host stages and a graph that covers `tile`.

    `cleaned` stands in for the values of a single frame.
    """
    frames = as_burst(given, contract)
    height, width = frames[0].shape
    masks = [find_no_data(frame) for frame in frames]
    values = [np.asarray(frame) for frame in frames]
    pairs = zip(values, masks)
    filled = (
        [cleaned.values] if cleaned else [f if m is None else fill_no_data(f, m) for f, m in pairs]
    )

    size, stages = Size(width, height), host_stages(contract, dials)
    tile = fitted_tile(size, tile, contract) if backend.traits.any_size else tile
    tiling, gaps = Tiling(size, tile, contract), masks[0]
    padded = tiling.pad(np.stack(filled) if filled[1:] else filled[0][None])
    known = (None if x is None else tiling.pad(x) for x in (gaps, cleaned and cleaned.noise))
    with in_turn(padded.size):
        prepared = stages.prepare(padded, Measured(size, *known))
    tiles = (tiling.cut(prepared.inputs, index) for index in range(len(tiling)))
    results = ordered_map(backend.run, tiles, min(len(tiling), _in_flight(backend)))
    # A lone tile runs now. Several run as `finish` asks for them, which therefore takes no turn.
    alone = len(tiling) == 1
    strips = tiling.strips(list(results) if alone else progress(results, "tile", len(tiling)))
    with in_turn(padded.size) if alone else nullcontext():
        planes = stages.finish(strips, prepared)
    inside = np.s_[: height * contract.scale, : width * contract.scale]
    planes = [np.ascontiguousarray(plane[inside]) for plane in planes]
    if cleaned:
        store_sum(planes[0], cleaned.level, image := np.empty_like(planes[0], values[0].dtype))
        planes = [image]
    if gaps is not None:
        for index, plane in enumerate(planes):
            restore_no_data(plane, np.nan if index else values[0], gaps, contract.scale)
    if isinstance(frames[0], np.ma.MaskedArray):
        mask = np.ma.getmaskarray(frames[0]).repeat(contract.scale, 0).repeat(contract.scale, 1)
        return [np.ma.MaskedArray(plane, mask.copy()) for plane in planes]
    return planes


def _graph_for(main: Manifest, backend: Backend, size: Size) -> Manifest:
    if not main.other_sizes or not (backend.traits.any_size or backend.traits.every_size):
        return main
    graph = cheapest_graph([main, *main.other_sizes], size)
    # A CPU fits its tiles to the frame. Fitted to the largest graph, they would take much memory.
    return main if backend.traits.any_size and tile_count(graph, size) > 1 else graph


def _copied(frame: Frame) -> Frame:
    return np.asanyarray(frame).copy()  # which keeps a mask


def _in_flight(backend: Backend) -> int:
    """One job on each core, and one more on the host for each."""
    return 2 * backend.traits.concurrency
