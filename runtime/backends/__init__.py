"""Ways of running a bundle's graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Union

from irsr.runtime.backends.by_size import BySize
from irsr.runtime.backends.npu import CORES, Cores, NpuBackend
from irsr.runtime.backends.protocol import Backend
from irsr.runtime.backends.system import is_rk3588
from irsr.runtime.bundle import ONNX_ENTRY, Bundle
from irsr.runtime.bundle.archive import ANY_SIZE_ENTRY
from irsr.runtime.errors import BackendError

#: A name, or a function that opens a back end, such as `irsr.export.simulate`.
BackendChoice = Union[str, Callable[[Bundle], Backend]]


def open_backend(
    bundle: Bundle,
    choice: BackendChoice = "auto",
    cores: Cores = CORES,
    for_self_test: bool = False,
) -> Backend:
    """Open a back end. `auto` is the NPU on an RK3588, even a broken one: a CPU would hide that."""
    if callable(choice):
        return choice(bundle)
    if means_npu(choice):
        return NpuBackend(bundle, cores, for_self_test=for_self_test)
    if choice in ("auto", "onnx"):
        from irsr.runtime.backends.onnx import OnnxBackend  # slow to import, and a board needs none

        def on_cpu(each: Bundle) -> Backend:
            return OnnxBackend(each.entries[ONNX_ENTRY], each.entries.get(ANY_SIZE_ENTRY))

        if bundle.manifest.other_sizes and ANY_SIZE_ENTRY not in bundle.entries:
            return BySize(bundle, on_cpu, OnnxBackend.traits)
        return on_cpu(bundle)
    raise BackendError(f"there is no back end named {choice!r}")


def means_npu(name: str) -> bool:
    """Return whether that back end's name stands for the NPU on this machine."""
    return name == "npu" or (name == "auto" and is_rk3588())
