"""Between float32 NCHW tensors and the NPU's own types and layouts.

The library's converters are slow, and for an FP16 model all run on the CPU, so we do without them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from irsr.runtime.arrays import Tensor
from irsr.runtime.backends.rknn_api import Layout, TensorAttributes
from irsr.runtime.contract import round_up
from irsr.runtime.errors import BackendError

_TYPES = {0: "float32", 1: "float16", 2: "int8", 3: "uint8"}
_PLANE_ALIGNMENT = 4  # pixels


class NativeTensor:
    """The native form of one input or output, as a flat array of bytes."""

    def __init__(self, attributes: TensorAttributes, shape: list[int]) -> None:
        self.attributes, self.size, self._shape = attributes, attributes.size_with_stride, shape
        self._dims = attributes.dims[: attributes.n_dims]
        try:
            self._type = np.dtype(_TYPES[attributes.type])
            list(self._parts(np.empty(self.size, np.uint8)))
        except (KeyError, ValueError) as error:
            raise BackendError(
                f"librknnrt describes a tensor as {self._dims} of type {attributes.type} "
                f"in {self.size} bytes, which does not fit the bundle's {shape}"
            ) from error

    def encode(self, tensor: Tensor) -> Tensor:
        native = np.zeros(self.size, np.uint8)
        if self._type.kind != "f":
            limits, zero = np.iinfo(self._type), self.attributes.zp
            native.view(self._type)[:] = zero  # so that the padding means 0 too
            tensor = np.rint(tensor / np.float32(self.attributes.scale)) + np.float32(zero)
            np.clip(tensor, limits.min, limits.max, out=tensor)
        for channels, part in self._parts(native):
            np.copyto(part, tensor[channels], casting="unsafe")
        return native

    def decode(self, native: Tensor) -> Tensor:
        tensor = np.empty(self._shape, np.float32)
        for channels, part in self._parts(native):
            if self._type.itemsize > 2:
                np.copyto(tensor[channels], part)
                continue
            codes, planes = part.view(f"u{self._type.itemsize}"), tensor[channels]
            for index in np.ndindex(part.shape[:-2]):  # a plane at a time stays in the cache
                self._values.take(codes[index], out=planes[index], mode="wrap")
        return tensor

    @cached_property
    def _values(self) -> Tensor:
        """What each bit pattern means. Looking FP16 up is twice as quick as numpy's conversion."""
        width = self._type.itemsize
        values = np.arange(256**width, dtype=f"u{width}").view(self._type).astype(np.float32)
        if self._type.kind == "f":
            return values
        return (values - self.attributes.zp) * np.float32(self.attributes.scale)

    def _parts(self, native: Tensor) -> Iterator[tuple[Any, Tensor]]:
        """Slices of the tensor, each with a view of the same shape into `native`."""
        values, dims, shape = native.view(self._type), self._dims, self._shape
        if self.attributes.fmt not in (Layout.NHWC, Layout.NC1HWC2):
            yield ..., values[: math.prod(dims)].reshape(shape)
            return
        # Channels come in groups, interleaved within each pixel. NHWC is a single such group.
        batch, groups, rows, columns, group = dims if len(dims) == 5 else [dims[0], 1, *dims[1:]]
        if (batch, rows, columns) != (shape[0], *shape[2:]) or groups * group < shape[1]:
            raise ValueError(dims)
        pitch = self.attributes.w_stride or columns
        plane = round_up(rows * pitch, _PLANE_ALIGNMENT)
        if batch * groups * plane * group > values.size:  # only some tensors have aligned planes
            plane = rows * pitch
        planes = values[: batch * groups * plane * group].reshape(batch, groups, plane, group)
        pixels = planes[:, :, : rows * pitch].reshape(batch, groups, rows, pitch, group)
        for index, first in enumerate(range(0, shape[1], group)):
            used = pixels[:, index, :, :columns, : shape[1] - first]
            yield np.s_[:, first : first + group], used.transpose(0, 3, 1, 2)
