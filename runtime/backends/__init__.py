"""Ways of running a bundle's graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Union

from irsr.runtime.backends.protocol import Backend
from irsr.runtime.bundle import ONNX_ENTRY, Bundle
from irsr.runtime.errors import BackendError

#: A name, or a function that opens a back end, such as `irsr.export.simulate`.
BackendChoice = Union[str, Callable[[Bundle], Backend]]


def open_backend(bundle: Bundle, choice: BackendChoice = "auto") -> Backend:
    if callable(choice):
        return choice(bundle)
    if choice in ("auto", "onnx"):
        from irsr.runtime.backends.onnx import OnnxBackend

        return OnnxBackend(bundle.entries[ONNX_ENTRY])
    raise BackendError(f"there is no back end named {choice!r}")
