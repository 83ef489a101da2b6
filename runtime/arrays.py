"""Array types, and moves between pixels and channels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, Union

import cv2
import numpy as np
from numpy.typing import NDArray

#: Rows x columns in the camera's own type and units.
Frame = NDArray[Any]
#: Frames x rows x columns, with the reference first. A single frame is a burst of one.
Burst = NDArray[Any]
#: Batch x channels x rows x columns: what a graph takes and returns.
Tensor = NDArray[Any]
#: The types that float32 holds exactly, and that OpenCV rounds and saturates in one pass.
OPENCV_DEPTHS: dict[type, int] = {
    np.uint8: cv2.CV_8U,
    np.uint16: cv2.CV_16U,
    np.int16: cv2.CV_16S,
    np.float32: cv2.CV_32F,
}


class DeviceTensor(Protocol):
    """A tensor that is still in a device's own type and layout. `np.asarray` converts it."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __array__(self, dtype: None = None, copy: bool | None = None) -> Tensor: ...

    def __getitem__(self, window: tuple[Any, slice, slice]) -> DeviceTensor:
        """Choose rows and columns, as in `tensor[..., top:bottom, left:right]`."""

    def lines(self, block: int) -> Iterator[Frame]:
        """Do what `unpacked_lines` does, without converting to a tensor first."""


#: What a back end returns.
Output = Union[Tensor, DeviceTensor]


def pack(plane: Frame, block: int) -> Tensor:
    """Turn each `block` x `block` group of pixels into channels, in reading order."""
    rows, columns = plane.shape[0] // block, plane.shape[1] // block
    blocks = plane.reshape(rows, block, columns, block).transpose(1, 3, 0, 2)
    return blocks.reshape(1, block * block, rows, columns)


def unpacked_lines(tensor: Output, block: int) -> Iterator[Frame]:
    """Yield `unpack(tensor, block)[row::block]` for each row of a block."""
    if not isinstance(tensor, np.ndarray):
        return tensor.lines(block)
    by_row = tensor.reshape(block, block, *tensor.shape[2:])
    return (cv2.merge(list(channels)).reshape(tensor.shape[2], -1) for channels in by_row)


def unpack(tensor: Tensor, block: int) -> Frame:
    """Turn channels back into `block` x `block` groups of pixels: the inverse of `pack`."""
    rows, columns = tensor.shape[2:]
    plane = np.empty((rows, block, columns, block), tensor.dtype)
    # OpenCV interleaves with SIMD, several times faster than a transposed copy in numpy.
    for row, channels in enumerate(tensor.reshape(block, block, rows, columns)):
        cv2.merge(list(channels), plane[:, row])
    return plane.reshape(rows * block, columns * block)


def joined(parts: Sequence[Output], axis: int) -> Output:
    """Concatenate tensors. Unlike `np.concatenate`, it does not copy a single part."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)


def resize(plane: Frame, factor: float, interpolation: int = cv2.INTER_LINEAR) -> Frame:
    size = round(plane.shape[1] * factor), round(plane.shape[0] * factor)
    return cv2.resize(plane, size, interpolation=interpolation)


def average_pool(plane: Frame, block: int) -> Frame:
    """Return the mean of each block. Both sides must be multiples of `block`."""
    return resize(plane, 1 / block, cv2.INTER_AREA)


def exact_float(frame: Frame) -> np.dtype[Any]:
    """Return the narrowest of float32 and float64 that holds `frame`'s values."""
    return np.promote_types(frame.dtype, np.float32)


def opencv_values(frame: Frame) -> Frame:
    """Return the frame, as float64 unless its type is one of `OPENCV_DEPTHS`."""
    return frame if frame.dtype.type in OPENCV_DEPTHS else frame.astype(np.float64)


def less_level(frame: Frame, level: float) -> Frame:
    """Subtract `level` and return float32, whose precision then goes to the contrast."""
    return np.subtract(frame, level, dtype=exact_float(frame)).astype(np.float32, copy=False)


def cast_like(values: Frame, frame: Frame) -> Frame:
    """Convert `values` to `frame`'s type, rounded and clipped if that is an integer."""
    if frame.dtype.kind != "f":
        limits = np.iinfo(frame.dtype)
        values = np.clip(np.rint(values), limits.min, limits.max)
    return values.astype(frame.dtype, copy=False)


def store_sum(first: Frame, second: Frame | float, result: Frame) -> None:
    """Put `first + second` in `result`, as `cast_like` would."""
    if (depth := OPENCV_DEPTHS.get(result.dtype.type)) is None:
        result[...] = cast_like(np.add(first, second, dtype=np.float64), result)
    else:
        cv2.add(first, second, result, dtype=depth)


def keep_freed_memory() -> None:
    """Make glibc keep this process's freed arrays, which spares page faults on every frame.

    It keeps up to twice the largest block that it has seen freed, for blocks under 32 MiB.
    """
    np.empty(30 << 20, np.uint8)
