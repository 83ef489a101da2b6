"""The part of librknnrt's C interface that we use, with every return code checked."""

from __future__ import annotations

import ctypes
import os
from ctypes import (
    POINTER,
    c_char,
    c_char_p,
    c_float,
    c_int,
    c_int8,
    c_int32,
    c_uint8,
    c_uint32,
    c_uint64,
    c_void_p,
)
from enum import IntEnum
from pathlib import Path
from typing import Any, TypeVar

from irsr.runtime.backends.c_stdout import c_stdout_to_stderr
from irsr.runtime.errors import BackendError

COLLECT_LAYER_TIMES = 0x8

_FAILURES = {
    -1: "the NPU reported a failure; `dmesg` may say why",
    -2: "the NPU timed out; check its cooling and power supply, or build for a smaller size",
    -3: "the NPU is unavailable",
    -4: "the NPU is out of memory; use fewer cores, or build for a smaller size",
    -5: "librknnrt rejected a parameter",
    -6: "librknnrt cannot read this model",
    -7: "the context is invalid",
    -8: "an input is invalid",
    -9: "an output is invalid",
    -10: "librknnrt and the driver do not match; update both",
    -11: "the model was precompiled for another librknnrt",
    -12: "librknnrt does not support the model's optimisation level",
    -13: "the model was compiled for another chip",
}


class Query(IntEnum):
    """The questions that `rknn_query` answers."""

    TENSOR_COUNTS = 0
    LAYER_TIMES = 3
    VERSIONS = 5
    MEMORY = 6
    NATIVE_INPUT = 8
    NATIVE_OUTPUT = 9


class Layout(IntEnum):
    """The orders in which a tensor's values can be stored."""

    NCHW = 0
    NHWC = 1
    NC1HWC2 = 2
    UNDEFINED = 3


class TensorCounts(ctypes.Structure):
    _fields_ = (("inputs", c_uint32), ("outputs", c_uint32))


class TensorAttributes(ctypes.Structure):
    _fields_ = (
        ("index", c_uint32),
        ("n_dims", c_uint32),
        ("dims", c_uint32 * 16),
        ("name", c_char * 256),
        ("n_elems", c_uint32),
        ("size", c_uint32),
        ("fmt", c_int),
        ("type", c_int),
        ("qnt_type", c_int),
        ("fl", c_int8),
        ("zp", c_int32),
        ("scale", c_float),
        ("w_stride", c_uint32),
        ("size_with_stride", c_uint32),
        ("pass_through", c_uint8),
        ("h_stride", c_uint32),
    )


class TensorMemory(ctypes.Structure):
    _fields_ = (
        ("virt_addr", c_void_p),
        ("phys_addr", c_uint64),
        ("fd", c_int32),
        ("offset", c_int32),
        ("size", c_uint32),
        ("flags", c_uint32),
        ("priv_data", c_void_p),
    )


class MemorySize(ctypes.Structure):
    _fields_ = (
        ("weights", c_uint32),
        ("internal", c_uint32),
        ("dma_allocated", c_uint64),
        ("sram", c_uint32),
        ("free_sram", c_uint32),
        ("reserved", c_uint32 * 10),
    )


class LayerTimes(ctypes.Structure):
    _fields_ = (("text", c_char_p), ("length", c_uint64))


class Versions(ctypes.Structure):
    _fields_ = (("library", c_char * 256), ("driver", c_char * 256))


Context = c_uint64
Answer = TypeVar("Answer", bound=ctypes.Structure)

_SIGNATURES: dict[str, list[Any]] = {
    "rknn_init": [POINTER(Context), c_char_p, c_uint32, c_uint32, c_void_p],
    "rknn_dup_context": [POINTER(Context), POINTER(Context)],
    "rknn_destroy": [Context],
    "rknn_query": [Context, c_int, c_void_p, c_uint32],
    "rknn_set_core_mask": [Context, c_int],
    "rknn_create_mem": [Context, c_uint32],
    "rknn_destroy_mem": [Context, POINTER(TensorMemory)],
    "rknn_set_io_mem": [Context, POINTER(TensorMemory), POINTER(TensorAttributes)],
    "rknn_run": [Context, c_void_p],
}


class Library:
    """A loaded librknnrt.so, whose calls raise `BackendError` when they fail."""

    def __init__(self, path: Path) -> None:
        try:
            self._library = ctypes.CDLL(str(path.resolve()))
            for name, arguments in _SIGNATURES.items():
                getattr(self._library, name).argtypes = arguments
        except (OSError, AttributeError) as error:
            raise BackendError(f"cannot load librknnrt: {error}") from error
        self._library.rknn_create_mem.restype = POINTER(TensorMemory)

    def call(self, name: str, *arguments: object) -> None:
        """Call one of the library's functions, and check what it returns."""
        if code := self._result(name, *arguments):
            raise BackendError(f"{name} returned {code}: {_FAILURES.get(code, 'an unknown error')}")

    def create(self, name: str, *arguments: object) -> None:
        """Make a call that creates a context, and leave this thread's priority as it was.

        The library has the driver set it to -19, and later threads would inherit that. Its flag
        against this is ignored by version 1.5.2.
        """
        nice = os.nice(0)
        try:
            self.call(name, *arguments)
        finally:
            os.nice(max(0, nice - os.nice(0)))  # on Linux it applies to this thread

    def query(self, context: Context, question: Query, answer: Answer) -> Answer:
        """Fill `answer` through `rknn_query`, and return it."""
        self.call("rknn_query", context, question, ctypes.byref(answer), ctypes.sizeof(answer))
        return answer

    def allocate(self, context: Context, size: int) -> ctypes._Pointer[TensorMemory]:
        """Allocate a buffer that the NPU and this process share."""
        memory: ctypes._Pointer[TensorMemory] = self._result("rknn_create_mem", context, size)
        if not memory or not memory.contents.virt_addr:
            raise BackendError(f"rknn_create_mem of {size} bytes failed: {_FAILURES[-4]}")
        return memory

    def _result(self, name: str, *arguments: object) -> Any:
        with c_stdout_to_stderr():  # the library prints its warnings there
            return getattr(self._library, name)(*arguments)
