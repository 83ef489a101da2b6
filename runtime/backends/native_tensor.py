"""Between float32 NCHW tensors and the NPU's own types and layouts.

The library's converters are slow, and for an FP16 model all run on the CPU, so we do without them.
OpenCV's transposes and FP16 conversions use SIMD, and are several times quicker than numpy's.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, Tensor
from irsr.runtime.backends.rknn_api import Layout, TensorAttributes
from irsr.runtime.contract import round_up
from irsr.runtime.errors import BackendError

_TYPES = {0: "float32", 1: "float16", 2: "int8", 3: "uint8"}
_PLANE_ALIGNMENT = 4  # pixels
#: By size in bytes, the types that OpenCV can move. Version 4 cannot move float16.
_MOVABLE, _WIDEST = {1: np.int8, 2: np.int16, 4: np.int32, 8: np.float64}, 8
_MERGED_AT_ONCE = 4  # channels: OpenCV interleaves no more than that with SIMD


class NativeTensor:
    """The native form of one input or output, as a flat array of bytes.

    Channels come in groups, interleaved within each pixel. NHWC is a single such group, and in
    NCHW each channel is one. Rows, planes and the last group may all be padded.
    """

    def __init__(self, attributes: TensorAttributes, shape: list[int]) -> None:
        self.attributes, self.size, self._shape = attributes, attributes.size_with_stride, shape
        dims = attributes.dims[: attributes.n_dims]
        try:
            self._type = np.dtype(_TYPES[attributes.type])
            self._pitch, self._layout = self._geometry(dims)
        except (KeyError, ValueError) as error:
            raise BackendError(
                f"librknnrt describes a tensor as {dims} of type {attributes.type} "
                f"in {self.size} bytes, which does not fit the bundle's {shape}"
            ) from error

    def encode(self, tensor: Tensor) -> Tensor:
        """Convert a float32 tensor to the bytes that the NPU reads."""
        zero = 0 if self._type.kind == "f" else self.attributes.zp  # what the padding holds
        native = np.full(self.size // self._type.itemsize, zero, self._type)
        cells, group = self._cells(native), self._layout[3]
        step = min(group, _MERGED_AT_ONCE)
        for planes, groups in zip(_as_bits(self._codes(tensor)), cells):
            for first in range(0, len(planes), step):
                some, (index, place) = list(planes[first : first + step]), divmod(first, group)
                merged = np.atleast_3d(cv2.merge(some))
                _as_one(groups[index, ..., place : place + len(some)])[...] = _as_one(merged)
        return native.view(np.uint8)

    def decode(self, native: Tensor) -> NativeOutput:
        """Wrap an output's bytes. They are converted only as they are used."""
        return NativeOutput(self._cells(native.view(self._type)), self._shape[1], self.attributes)

    def _codes(self, tensor: Tensor) -> Tensor:
        if self._type.kind == "f":
            return _converted(tensor, self._type)
        rows, attributes = tensor.reshape(-1, tensor.shape[-1]), self.attributes
        depth = cv2.CV_8S if self._type.kind == "i" else cv2.CV_8U
        codes = cv2.addWeighted(rows, 1 / attributes.scale, rows, 0, attributes.zp, dtype=depth)
        return codes.reshape(tensor.shape)

    def _geometry(self, dims: list[int]) -> tuple[int, tuple[int, int, int, int]]:
        """The pixels from one row to the next; then the batch, groups, plane and group."""
        (batch, channels, rows, columns), room = self._shape, self.size // self._type.itemsize
        if self.attributes.fmt not in (Layout.NHWC, Layout.NC1HWC2):
            if not math.prod(self._shape) == math.prod(dims) <= room:
                raise ValueError(dims)
            return columns, (batch, channels, rows * columns, 1)
        first, groups, *sides, group = dims if len(dims) == 5 else [dims[0], 1, *dims[1:]]
        pitch = self.attributes.w_stride or columns
        if sides == [1, round_up(rows * columns, _PLANE_ALIGNMENT)] != [rows, columns]:
            # An output whose plane is padded is described as one long row.
            sides, pitch = [rows, columns], columns
        plane = round_up(rows * pitch, _PLANE_ALIGNMENT)
        if batch * groups * plane * group > room:  # only some tensors have aligned planes
            plane = rows * pitch
        fits = channels <= groups * group and batch * groups * plane * group <= room
        if [first, *sides] != [batch, rows, columns] or pitch < columns or not fits:
            raise ValueError(dims)
        return pitch, (batch, groups, plane, group)

    def _cells(self, values: Tensor) -> Tensor:
        """View those that hold a channel, as batch x groups x rows x columns x group."""
        (batch, channels, rows, columns), group = self._shape, self._layout[3]
        planes = values[: math.prod(self._layout)].reshape(self._layout)
        used = planes[:, : math.ceil(channels / group), : rows * self._pitch]
        return used.reshape(batch, -1, rows, self._pitch, group)[:, :, :, :columns]


@dataclass(frozen=True)
class NativeOutput:
    """A `DeviceTensor` in the NPU's layout, so that a band of rows is converted in the cache."""

    cells: Tensor
    channels: int
    attributes: TensorAttributes

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.cells), self.channels, *self.cells.shape[2:4]

    def __getitem__(self, window: tuple[Any, slice, slice]) -> NativeOutput:
        _, rows, columns = window
        return NativeOutput(self.cells[:, :, rows, columns], self.channels, self.attributes)

    def __array__(self, dtype: None = None, copy: bool | None = None) -> Tensor:
        batch, groups, rows, columns, group = self.cells.shape
        planes = np.empty((batch, groups, group, rows * columns), self.cells.dtype)
        for index in np.ndindex(batch, groups):
            cv2.transpose(_as_bits(self.cells[index]).reshape(-1, group), _as_bits(planes[index]))
        return self._values(planes.reshape(batch, -1, rows, columns)[:, : self.channels])

    def lines(self, block: int) -> Iterator[Frame]:
        cells = self.cells[0]
        # Channels that are neighbours in both layouts move as one value.
        run = math.gcd(block, cells.shape[-1], _WIDEST // cells.itemsize)
        groups = cells.view(_MOVABLE[run * cells.itemsize])
        runs = (each for group in groups for each in cv2.split(group))
        for _ in range(block):
            parts = list(islice(runs, block // run))
            line = cv2.merge(parts) if run < block else parts[0]
            yield self._values(line.reshape(len(line), -1).view(cells.dtype))

    def _values(self, codes: Tensor) -> Tensor:
        if codes.dtype.kind == "f":
            return _converted(codes, np.dtype(np.float32))
        values = codes.astype(np.float32)
        values -= np.float32(self.attributes.zp)
        values *= np.float32(self.attributes.scale)
        return values


def _as_bits(tensor: Tensor) -> Tensor:
    return tensor.view(_MOVABLE[tensor.itemsize])


def _as_one(tensor: Tensor) -> Tensor:
    """View the last axis as one value, which numpy then copies in one step."""
    return tensor.view(f"V{tensor.shape[-1] * tensor.itemsize}")


def _converted(tensor: Tensor, wanted: np.dtype[np.generic]) -> Tensor:
    """From float32 to float16, or back."""
    if tensor.dtype == wanted:
        return tensor
    rows = tensor.reshape(-1, tensor.shape[-1])
    if cv2.getVersionMajor() < 5:  # which keeps halves in int16, and has a function for them
        rows = cv2.convertFp16(rows.view(np.int16) if wanted == np.float32 else rows)  # type: ignore[attr-defined]
    else:
        rows = cv2.add(rows, 0, dtype=cv2.CV_32F if wanted == np.float32 else cv2.CV_16F)
    return rows.view(wanted).reshape(tensor.shape)
