"""Between float32 NCHW tensors and the NPU's own types and layouts.

The library's converters are slow, and for an FP16 model all run on the CPU, so we do without them.
OpenCV's transposes and FP16 conversions use SIMD, and are several times quicker than numpy's.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from irsr.runtime.arrays import Tensor
from irsr.runtime.backends.rknn_api import Layout, TensorAttributes
from irsr.runtime.contract import round_up
from irsr.runtime.errors import BackendError

_TYPES = {0: "float32", 1: "float16", 2: "int8", 3: "uint8"}
_PLANE_ALIGNMENT = 4  # pixels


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
        zero = 0 if self._type.kind == "f" else self.attributes.zp  # what the padding holds
        native = np.full(self.size // self._type.itemsize, zero, self._type)
        groups = self._groups(native)
        planes = np.full(groups.swapaxes(2, 3).shape, zero, self._type)
        self._pixels(planes)[...] = self._codes(tensor)
        _transpose(planes, groups)
        return native.view(np.uint8)

    def decode(self, native: Tensor) -> Tensor:
        groups = self._groups(native.view(self._type))
        planes = np.empty(groups.swapaxes(2, 3).shape, self._type)
        _transpose(groups, planes)
        codes = np.ascontiguousarray(self._pixels(planes))
        if self._type.kind == "f":
            return _converted(codes, np.dtype(np.float32))
        values = codes.astype(np.float32)
        values -= np.float32(self.attributes.zp)
        values *= np.float32(self.attributes.scale)
        return values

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

    def _groups(self, values: Tensor) -> Tensor:
        """A view of those that hold a channel: batch x groups x plane x group."""
        used = math.ceil(self._shape[1] / self._layout[3])
        return values[: math.prod(self._layout)].reshape(self._layout)[:, :used]

    def _pixels(self, planes: Tensor) -> Tensor:
        """The tensor within batch x groups x group x plane, as a view."""
        batch, channels, rows, columns = self._shape
        own = planes.reshape(batch, -1, planes.shape[3])[:, :channels, : rows * self._pitch]
        return own.reshape(batch, channels, rows, self._pitch)[..., :columns]


def _transpose(source: Tensor, target: Tensor) -> None:
    """The last two axes of `source` into `target`."""
    bits = f"i{source.itemsize}"
    for index in np.ndindex(source.shape[:2]):
        cv2.transpose(source[index].view(bits), target[index].view(bits))


def _converted(tensor: Tensor, wanted: np.dtype[np.generic]) -> Tensor:
    """From float32 to float16, or back."""
    if tensor.dtype == wanted:
        return tensor
    rows = tensor.reshape(-1, tensor.shape[-1])
    if cv2.getVersionMajor() < 5:  # which keeps halves in int16, and has a function for them
        rows = cv2.convertFp16(rows.view(np.int16) if wanted == np.float32 else rows)
    else:
        rows = cv2.add(rows, 0, dtype=cv2.CV_32F if wanted == np.float32 else cv2.CV_16F)  # type: ignore[call-overload]
    return rows.view(wanted).reshape(tensor.shape)
