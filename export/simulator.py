"""A bundle's real FP16 or INT8 arithmetic on x86, by compiling its graph again."""

from __future__ import annotations

from irsr.export.toolkit import DEFAULT_TIMEOUT, Compiled, Toolkit
from irsr.runtime.arrays import Tensor
from irsr.runtime.bundle import ONNX_ENTRY, Bundle, array_entries


def simulate(bundle: Bundle) -> Toolkit:
    """A back end: `Upscaler(bundle, backend=simulate)`."""
    toolkit = Toolkit(DEFAULT_TIMEOUT)
    try:
        recompile(toolkit, bundle)
    except BaseException:
        toolkit.close()
        raise
    return toolkit


def recompile(toolkit: Toolkit, bundle: Bundle) -> Compiled:
    return toolkit.compile(
        bundle.entries[ONNX_ENTRY], _calibration(bundle), bundle.manifest.compiler_options
    )


def calibration_entries(samples: list[list[Tensor]]) -> dict[str, bytes]:
    entries = {}
    for number, sample in enumerate(samples):
        halves = [tensor.astype("float16") for tensor in sample]
        entries.update(array_entries(f"calibration/sample_{number}", halves))
    return entries


def _calibration(bundle: Bundle) -> list[list[Tensor]]:
    samples: list[list[Tensor]] = []
    while sample := bundle.arrays(f"calibration/sample_{len(samples)}"):
        samples.append(sample)
    return samples
