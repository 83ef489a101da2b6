"""A bundle's real FP16 or INT8 arithmetic on x86, by compiling its graph again."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from irsr.export.errors import BuildError
from irsr.export.samples import Samples
from irsr.export.toolkit import DEFAULT_TIMEOUT, Compiled, Toolkit
from irsr.runtime.arrays import Tensor
from irsr.runtime.backends.by_size import BySize
from irsr.runtime.bundle import ONNX_ENTRY, Bundle
from irsr.runtime.bundle.archive import array_entries

_CHECKSUM_ENTRY = "calibration/frames.sha256"


def simulate(bundle: Bundle, calibration: str | Path | None = None) -> BySize[Toolkit]:
    """Open the toolkit's simulator as a back end, as in `Upscaler(bundle, backend=simulate)`.

    An INT8 bundle that was built with a folder of frames needs that folder again as `calibration`.
    """
    _calibration_samples(bundle, calibration)  # a wrong folder is refused before the first frame
    return BySize(bundle, partial(_simulator, calibration=calibration), Toolkit.traits)


def _simulator(bundle: Bundle, calibration: str | Path | None) -> Toolkit:
    toolkit = Toolkit(DEFAULT_TIMEOUT)
    try:
        recompile(toolkit, bundle, calibration)
    except BaseException:
        toolkit.close()
        raise
    return toolkit


def recompile(toolkit: Toolkit, bundle: Bundle, calibration: str | Path | None = None) -> Compiled:
    """Compile the graph of the bundle's main size as its build did."""
    samples = _calibration_samples(bundle, calibration)
    return toolkit.compile(bundle.entries[ONNX_ENTRY], samples, bundle.manifest.compiler_options)


def calibration_entries(frames: Samples, samples: list[list[Tensor]]) -> dict[str, bytes]:
    """Encode what a bundle keeps of its calibration: of a user's frames, only a checksum."""
    if samples and not frames.are_generated:
        return {_CHECKSUM_ENTRY: frames.checksum().encode()}
    entries = {}
    for number, sample in enumerate(samples):
        halves = [tensor.astype("float16") for tensor in sample]
        entries.update(array_entries(f"calibration/sample_{number}", halves))
    return entries


def _calibration_samples(bundle: Bundle, folder: str | Path | None) -> list[list[Tensor]]:
    if _CHECKSUM_ENTRY in bundle.entries:
        return _samples_again(bundle, folder)
    return _stored_samples(bundle)


def _samples_again(bundle: Bundle, folder: str | Path | None) -> list[list[Tensor]]:
    if folder is None:
        raise BuildError(
            "this INT8 bundle does not carry the frames that it was calibrated on, and the "
            "simulator needs them: give their folder again as --calibration"
        )
    frames = Samples.load(Path(folder), bundle.manifest.contract)
    if frames.checksum().encode() != bundle.entries[_CHECKSUM_ENTRY]:
        raise BuildError(f"{folder} does not hold the frames that this bundle was calibrated on")
    return frames.graph_inputs(bundle.manifest.contract, bundle.manifest.padded_size)


def _stored_samples(bundle: Bundle) -> list[list[Tensor]]:
    samples: list[list[Tensor]] = []
    while sample := bundle.arrays(f"calibration/sample_{len(samples)}"):
        samples.append(sample)
    return samples
