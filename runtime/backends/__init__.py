"""Ways of running a bundle's graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Union

import numpy as np

from irsr.runtime.backends.by_size import BySize
from irsr.runtime.backends.npu import CORES, Cores, NpuBackend
from irsr.runtime.backends.protocol import Backend
from irsr.runtime.bundle import ANY_SIZE_ENTRY, ONNX_ENTRY, Bundle
from irsr.runtime.errors import BackendError
from irsr.runtime.system import is_rk3588

#: A name, or a function that opens a back end, such as `irsr.export.simulate`.
BackendChoice = Union[str, Callable[[Bundle], Backend]]


def open_backend(bundle: Bundle, choice: BackendChoice = "auto", cores: Cores = CORES) -> Backend:
    """`auto` is the NPU on an RK3588, even a broken one: the CPU would hide the fault."""
    # glibc keeps freed memory up to twice the largest block that it has seen freed. Without
    # this, each frame's arrays go back to the kernel, and faulting them in takes milliseconds.
    np.empty(30 << 20, np.uint8)
    if callable(choice):
        return choice(bundle)
    if means_npu(choice):
        return NpuBackend(bundle, cores)
    if choice in ("auto", "onnx"):
        from irsr.runtime.backends.onnx import OnnxBackend  # slow to import, and a board needs none

        def on_cpu(each: Bundle) -> Backend:
            return OnnxBackend(each.entries[ONNX_ENTRY], each.entries.get(ANY_SIZE_ENTRY))

        if bundle.manifest.other_sizes and ANY_SIZE_ENTRY not in bundle.entries:
            return BySize(bundle, on_cpu, OnnxBackend.concurrency)
        return on_cpu(bundle)
    raise BackendError(f"there is no back end named {choice!r}")


def means_npu(name: str) -> bool:
    return name == "npu" or (name == "auto" and is_rk3588())
