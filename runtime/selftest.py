"""Does a back end compute what the model does? A bundle carries a frame and the answer for it.

The answer comes from the source model (torch, or the user's graph as it was given), so the test
covers the export, the compiler, the back end and the host stages together. A burst model's test
holds the graph's tensors instead, because optical flow differs from one OpenCV to the next.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from irsr.runtime.arrays import Frame, Tensor
from irsr.runtime.backends.protocol import Backend
from irsr.runtime.bundle import Bundle, array_entries
from irsr.runtime.errors import BundleError
from irsr.runtime.stages import host_stages
from irsr.runtime.upscaler import upscale

_INPUT, _OUTPUT = "selftest/input", "selftest/output"
_GRAPH_INPUT, _GRAPH_OUTPUT = "selftest/graph_input", "selftest/graph_output"
_STRIDE = 5  # keeps the bundle small, and meets every phase of every scale and packing


@dataclass(frozen=True)
class Check:
    backend: str
    error: float
    limit: float
    #: Which graph was checked, if the bundle has several.
    size: str | None = None

    @property
    def passed(self) -> bool:
        return self.error <= self.limit  # false for NaN

    def __str__(self) -> str:
        verdict = "ok" if self.passed else "FAILED"
        name = f"{self.backend} at {self.size}" if self.size else self.backend
        return f"{name}: error {self.error:.1e} (limit {self.limit:.1e}), {verdict}"


def frame_test_entries(frame: Frame, answer: Frame) -> dict[str, bytes]:
    """`answer` is the result for `frame` as float32, so that no rounding hides an error."""
    return {**_frame_entries(frame), **array_entries(_OUTPUT, [_sampled(answer)])}


def graph_test_entries(
    frame: Frame, inputs: list[Tensor], outputs: list[Tensor]
) -> dict[str, bytes]:
    """`inputs` must be exact in FP16. `frame` is only for benchmarks."""
    return {
        **_frame_entries(frame),
        **array_entries(_GRAPH_INPUT, [tensor.astype(np.float16) for tensor in inputs]),
        **array_entries(_GRAPH_OUTPUT, [_sampled(tensor) for tensor in outputs]),
    }


def self_test_inputs(bundle: Bundle) -> list[Tensor]:
    """What the graph is given during the self-test."""
    stages = host_stages(bundle.manifest.contract)
    return bundle.arrays(_GRAPH_INPUT) or stages.prepare(self_test_frame(bundle)).inputs


def self_test_frame(bundle: Bundle) -> Frame:
    """A generated scene of the bundle's padded size, with values from 0 to 255."""
    return _stored(bundle, _INPUT)


def self_test_error(bundle: Bundle, backend: Backend) -> float:
    """The RMS error, as a fraction of what the model adds to a nearest-neighbour enlargement.

    For a burst model it is the worst output's, as a fraction of that output's deviation.
    """
    if answers := bundle.arrays(_GRAPH_OUTPUT):
        pairs = zip(map(np.asarray, backend.run(self_test_inputs(bundle))), answers)
        errors = [
            np.sqrt(np.mean((_sampled(got) - due) ** 2)) / (due.std() or 1) for got, due in pairs
        ]
        return float(np.max(errors))
    frame, answer = self_test_frame(bundle), _stored(bundle, _OUTPUT)
    manifest, scale = bundle.manifest, bundle.manifest.contract.scale
    result = upscale(frame, manifest.contract, manifest.padded_size, backend)
    nearest = frame.repeat(scale, axis=0).repeat(scale, axis=1)
    added = max(float(np.linalg.norm(answer - _sampled(nearest))), 1.0)
    return float(np.linalg.norm(_sampled(result) - answer)) / added


def self_test(bundle: Bundle, name: str, backend: Backend, size: str | None = None) -> Check:
    """Run the self-test of the bundle's main size. `name` and `size` label the result.

    Float32 is held to one limit; the simulator and the NPU to that of the bundle's precision.
    """
    limits = bundle.manifest.parity["limits"]
    limit = limits["fp32" if name == "onnx" else bundle.manifest.precision]
    # Runs go to each NPU core in turn, and some drivers fail on all but the first.
    runs = 1 if name == "onnx" else backend.concurrency
    errors = [self_test_error(bundle, backend) for _ in range(runs)]
    return Check(name, float(np.max(errors)), limit, size)


def size_label(whole: Bundle, part: Bundle) -> str | None:
    """Return the `size` for a check of `part`, which came from `whole.by_size`."""
    return str(part.manifest.size) if whole.manifest.other_sizes else None


def _frame_entries(frame: Frame) -> dict[str, bytes]:
    """Store a frame of whole numbers from 0 to 255."""
    return array_entries(_INPUT, [frame.astype(np.uint8)])


def _stored(bundle: Bundle, group: str) -> Frame:
    if not (arrays := bundle.arrays(group)):
        raise BundleError("the bundle holds no self-test")
    return arrays[0]


def _sampled(frame: Frame) -> Frame:
    return frame[..., ::_STRIDE, ::_STRIDE]
