"""A frame in, a larger frame out, in the same type and units."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from irsr.runtime.arrays import Frame, Output
from irsr.runtime.backends import BackendChoice, open_backend
from irsr.runtime.backends.by_size import BySize
from irsr.runtime.backends.npu import CORES, Cores
from irsr.runtime.backends.protocol import Backend
from irsr.runtime.bundle import Bundle, Manifest
from irsr.runtime.contract import Contract, Size
from irsr.runtime.errors import FrameError
from irsr.runtime.limits import as_burst, as_frame
from irsr.runtime.no_data import fill_no_data, find_no_data, restore_no_data
from irsr.runtime.pipeline import newest_first, ordered_map
from irsr.runtime.progress import progress
from irsr.runtime.shipped import choose_bundle, default_model
from irsr.runtime.stages import host_stages
from irsr.runtime.stages.protocol import Measured
from irsr.runtime.stages.restoration import Dials
from irsr.runtime.tiling import Tiling, cheapest_graph, fitted_tile, tile_count


class Fused(NamedTuple):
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
        """`bundle` is a file, or a shipped one's name: "enhance", "faithful" or "piunet-opt".

        The default is what `IRSR_MODEL` names, or else "enhance". `scale` chooses among the shipped
        ones. `cores` is a number of NPU cores, or a list of their ids such as [1, 2]. `sharpen` and
        `denoise` go from 0 (off) to 2.
        """
        bundle = default_model(scale) if bundle is None else bundle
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
        """For a burst model: frames x rows x columns, or a list, with the reference first."""
        if not self.contract.is_burst:
            raise FrameError(f"{self.bundle.manifest.model} takes single frames, not bursts")
        return Fused(*self.planes(burst))

    def window(self, video: Iterable[Frame], length: int | None = None) -> Iterator[Fused]:
        """Fuse each frame of a video with those just before it, as soon as there are enough."""
        least = 1 if self.contract.any_frames else self.contract.frames
        bursts = newest_first(map(_copied, video), length or self.contract.frames)
        return (self.fuse(burst) for burst in bursts if len(burst) >= least)

    def planes(self, frame: Frame | Sequence[Frame]) -> list[Frame]:
        """The image, and from a burst model its uncertainty."""
        frames = _checked(frame, self.contract)
        graph = self.graph_for(Size(*frames[0].shape[::-1]))
        return _through_graph(frames, graph.contract, graph.padded_size, self.backend, self.dials)

    @property
    def frames_in_flight(self) -> int:
        return _in_flight(self.backend)

    def close(self) -> None:
        self.backend.close()

    def __enter__(self) -> Upscaler:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def upscale(frame: Frame, contract: Contract, tile: Size, backend: Backend) -> Frame:
    return upscale_planes(frame, contract, tile, backend)[0]


def upscale_planes(
    given: Frame | Sequence[Frame],
    contract: Contract,
    tile: Size,
    backend: Backend,
    dials: Dials | None = None,
) -> list[Frame]:
    """The path of a frame or a burst through a graph that covers `tile`."""
    return _through_graph(_checked(given, contract), contract, tile, backend, dials)


def _checked(given: Frame | Sequence[Frame], contract: Contract) -> list[Frame]:
    return as_burst(given, contract) if contract.is_burst else [as_frame(given)]


def _graph_for(main: Manifest, backend: Backend, size: Size) -> Manifest:
    if not main.other_sizes or not (backend.any_size or isinstance(backend, BySize)):
        return main
    graph = cheapest_graph([main, *main.other_sizes], size)
    # A CPU fits its tiles to the frame. Fitted to the largest graph, they would take much memory.
    return main if backend.any_size and tile_count(graph, size) > 1 else graph


def _through_graph(
    frames: list[Frame], contract: Contract, tile: Size, backend: Backend, dials: Dials | None
) -> list[Frame]:
    height, width = frames[0].shape
    masks = [find_no_data(frame) for frame in frames]
    values = [np.asarray(frame) for frame in frames]
    filled = [f if mask is None else fill_no_data(f, mask) for f, mask in zip(values, masks)]

    size, stages = Size(width, height), host_stages(contract, dials)
    tiling = Tiling(size, fitted_tile(size, tile, contract) if backend.any_size else tile, contract)
    padded = tiling.pad(np.stack(filled) if contract.is_burst else filled[0])
    prepared = stages.prepare(
        padded, Measured(size, None if masks[0] is None else tiling.pad(masks[0]))
    )
    results: Iterable[Sequence[Output]] = ordered_map(
        lambda index: backend.run(tiling.cut(prepared.inputs, index)),
        range(len(tiling)),
        min(len(tiling), _in_flight(backend)),
    )
    strips = tiling.strips(progress(results, "tile", len(tiling)) if len(tiling) > 1 else results)
    inside = np.s_[: height * contract.scale, : width * contract.scale]
    planes = [np.ascontiguousarray(plane[inside]) for plane in stages.finish(strips, prepared)]
    if masks[0] is not None:
        for index, plane in enumerate(planes):
            restore_no_data(plane, np.nan if index else values[0], masks[0], contract.scale)
    if isinstance(frames[0], np.ma.MaskedArray):
        mask = np.ma.getmaskarray(frames[0]).repeat(contract.scale, 0).repeat(contract.scale, 1)
        return [np.ma.MaskedArray(plane, mask.copy()) for plane in planes]
    return planes


def _copied(frame: Frame) -> Frame:
    return np.asanyarray(frame).copy()  # which keeps a mask


def _in_flight(backend: Backend) -> int:
    """One job on each core, and one more on the host for each."""
    return 2 * backend.concurrency
