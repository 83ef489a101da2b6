"""A frame in, a larger frame out, in the same type and units."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.backends import BackendChoice, open_backend
from irsr.runtime.backends.npu import CORES
from irsr.runtime.backends.protocol import Backend
from irsr.runtime.bundle import DEFAULT_BUNDLE, Bundle
from irsr.runtime.contract import Contract, Size
from irsr.runtime.errors import FrameError
from irsr.runtime.limits import check_frame_size
from irsr.runtime.no_data import fill_no_data, find_no_data, restore_no_data
from irsr.runtime.pipeline import ordered_map
from irsr.runtime.stages import host_stages
from irsr.runtime.tiling import Tiling


class Upscaler:
    """Runs a bundle on 2-D arrays of any size. Several threads may share one."""

    def __init__(
        self,
        bundle: Bundle | str | Path = DEFAULT_BUNDLE,
        backend: BackendChoice = "auto",
        cores: int = CORES,
    ) -> None:
        self.bundle = bundle if isinstance(bundle, Bundle) else Bundle.load(bundle)
        self.contract = self.bundle.manifest.contract
        host_stages(self.contract)  # unknown stages are refused before a device is opened
        self.backend = open_backend(self.bundle, backend, cores)

    def __call__(self, frame: Frame) -> Frame:
        return upscale(frame, self.contract, self.bundle.manifest.padded_size, self.backend)

    def map(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """Upscale many frames, in order, overlapping the host's work with the graph's."""
        # Copied, because a camera loop often refills one buffer while earlier frames are in hand.
        return ordered_map(self, map(np.array, frames), self.frames_in_flight)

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
    """The path of one frame through a graph that covers `tile`."""
    frame = _checked(frame)
    height, width = frame.shape
    missing = find_no_data(frame)
    measured = frame if missing is None else fill_no_data(frame, missing)

    stages, tiling = host_stages(contract), Tiling(Size(width, height), tile, contract)
    prepared = stages.prepare(tiling.pad(measured))
    outputs = tiling.join(
        ordered_map(
            lambda index: backend.run(tiling.cut(prepared.inputs, index)),
            range(len(tiling)),
            min(len(tiling), _in_flight(backend)),
        )
    )
    padded = stages.finish(outputs, prepared)

    result = np.ascontiguousarray(padded[: height * contract.scale, : width * contract.scale])
    if missing is not None:
        restore_no_data(result, frame, missing, contract.scale)
    return result


def _in_flight(backend: Backend) -> int:
    """One job on each core, and one more on the host for each."""
    return 2 * backend.concurrency


def _checked(frame: Frame) -> Frame:
    if isinstance(frame, np.ma.MaskedArray) and np.any(frame.mask):
        raise FrameError("a masked array's mask would be lost: fill it with NaN first")
    frame = np.asarray(frame)
    if frame.ndim != 2 or frame.dtype.kind not in "uif":
        raise FrameError(
            f"a frame is a 2-D array of numbers, not {frame.dtype} of shape {frame.shape}"
        )
    check_frame_size(Size(frame.shape[1], frame.shape[0]))
    return np.ascontiguousarray(frame, frame.dtype.newbyteorder("="))
