"""Source model = onnxruntime = RKNN simulator, by the bundle's self-test."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from irsr.export.auditing import compiler_rules
from irsr.export.auditing.finding import Finding, Subject
from irsr.export.graph import Graph
from irsr.export.simulator import recompile
from irsr.export.source import GivenSize, graph_sizes
from irsr.export.toolkit import DEFAULT_TIMEOUT, Toolkit
from irsr.runtime.backends.onnx import OnnxBackend
from irsr.runtime.bundle import ONNX_ENTRY, Bundle, Manifest
from irsr.runtime.selftest import Check, self_test, size_label

_LIMITS = {
    "enhance": {"fp32": 1e-5, "fp16": 2e-3},
    "faithful": {"fp32": 1e-5, "fp16": 2e-3},
    "packed-detail": {"fp32": 1e-5, "fp16": 2e-3},
    "packed-correction": {"fp32": 1e-5, "fp16": 2e-3},
    # A graph that carries the whole picture spends its bits on the level as well as on the detail.
    "unit-range": {"fp32": 1e-4, "fp16": 5e-2},
    "fused-samples": {"fp32": 1e-5, "fp16": 5e-3},
    "frame-stack": {"fp32": 2e-5, "fp16": 3e-2},
}
# With no skip, every layer rounds the whole picture, and not only the detail that it adds.
_NO_SKIP_FP16_LIMIT = 0.15
# INT8 is judged by the quality that it loses. Its limit is for a board, against the simulator.
_INT8_MARGIN = 1.5


def limits(manifest: Manifest, simulator_error: float) -> dict[str, float]:
    stages = manifest.contract.stages
    limits = dict(_LIMITS[stages.name])
    if stages.name == "unit-range" and not stages.settings.get("skip"):
        limits["fp16"] = _NO_SKIP_FP16_LIMIT
    if manifest.precision == "int8":
        limits["int8"] = _INT8_MARGIN * simulator_error
    return limits


@dataclass(frozen=True)
class Verification:
    checks: list[Check]
    #: CPU layers and register overflows.
    findings: list[Finding]

    @property
    def passed(self) -> bool:
        return not self.findings and all(check.passed for check in self.checks)


def verify(
    bundle: Bundle | str | Path,
    *,
    size: GivenSize | Sequence[GivenSize] | None = None,
    calibration: str | Path | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Verification:
    """Repeat a build's checks: compile each graph again, and run its self-test on both back ends.

    `size` limits that to some of the bundle's sizes.
    """
    bundle = bundle if isinstance(bundle, Bundle) else Bundle.load(bundle)
    checks, findings = [], []
    for part in bundle.by_size(graph_sizes(size)):
        graph, label = part.entries[ONNX_ENTRY], size_label(bundle, part)
        checks.append(self_test(part, "onnx", OnnxBackend(graph), label))
        with Toolkit(timeout) as toolkit:
            report = recompile(toolkit, part, calibration).report
            checks.append(self_test(part, "simulator", toolkit, label))
        subject = Subject(Graph(onnx.load_from_string(graph)), report, samples=[])
        for rule in (compiler_rules.cpu_layers, compiler_rules.register_overflows):
            findings += [
                replace(each, layer=f"{each.layer} at {label}") if label else each
                for each in rule(subject)
            ]
    return Verification(checks, findings)
