"""Does a back end compute what the model does? A bundle carries a frame and the answer for it.

The answer comes from the source model (torch, or the user's graph as it was given), so the test
covers the export, the compiler, the back end and the host stages together. A burst model's test
holds the graph's tensors instead, because optical flow differs from one OpenCV to the next.
"""

from __future__ import annotations

import numpy as np

from irsr.runtime.arrays import Frame, Tensor
from irsr.runtime.backends.protocol import Backend
from irsr.runtime.bundle import Bundle
from irsr.runtime.bundle.archive import array_entries
from irsr.runtime.bundle.manifest import Check
from irsr.runtime.errors import BundleError
from irsr.runtime.stages import host_stages
from irsr.runtime.upscaler import upscale

_INPUT, _OUTPUT = "selftest/input", "selftest/output"
_GRAPH_INPUT, _GRAPH_OUTPUT = "selftest/graph_input", "selftest/graph_output"
_STRIDE = 5  # keeps the bundle small, and meets every phase of every scale and packing


def frame_test_entries(frame: Frame, answer: Frame) -> dict[str, bytes]:
    """Encode a self-test. `answer` is the result for `frame` in float32, and so unrounded."""
    return {**_frame_entries(frame), **array_entries(_OUTPUT, [_sampled(answer)])}


def graph_test_entries(
    frame: Frame, inputs: list[Tensor], outputs: list[Tensor]
) -> dict[str, bytes]:
    """Encode a self-test of the graph alone. `inputs` must be exact in FP16."""
    return {
        **_frame_entries(frame),
        **array_entries(_GRAPH_INPUT, [tensor.astype(np.float16) for tensor in inputs]),
        **array_entries(_GRAPH_OUTPUT, [_sampled(tensor) for tensor in outputs]),
    }


def self_test_inputs(bundle: Bundle) -> list[Tensor]:
    """Return what the graph is given during the self-test."""
    stages = host_stages(bundle.manifest.contract)
    return bundle.arrays(_GRAPH_INPUT) or stages.prepare(self_test_frame(bundle)[None]).inputs


def self_test_frame(bundle: Bundle) -> Frame:
    """Return a generated scene of the bundle's padded size, with values from 0 to 255."""
    return _stored(bundle, _INPUT)


def self_test_error(bundle: Bundle, backend: Backend) -> float:
    """Measure the RMS error, as a fraction of what the model adds to plain pixel repetition.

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
    error = _sampled(result) - answer
    error[np.ix_([0, -1], [0, -1])] = 0  # a migrated bundle's corners may differ from its answer
    return float(np.linalg.norm(error)) / added


def self_test(bundle: Bundle, backend: Backend, size: str | None = None) -> Check:
    """Run the self-test of the bundle's main size. `size` labels the result.

    Float32 is held to one limit; the simulator and the NPU to that of the bundle's precision.
    """
    traits, manifest = backend.traits, bundle.manifest
    limit = getattr(manifest.parity.limits, "fp32" if traits.exact else manifest.precision)
    # Runs go to each NPU core in turn, and some drivers fail on all but the first.
    runs = traits.concurrency if traits.off_host else 1
    errors = [self_test_error(bundle, backend) for _ in range(runs)]
    return Check(traits.name, float(np.max(errors)), limit, size)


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
