"""Source model = onnxruntime = RKNN simulator, by the bundle's self-test."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import onnx
from msgspec.structs import replace

from irsr.export.auditing import compiler_rules
from irsr.export.auditing.finding import Subject
from irsr.export.graph import Graph
from irsr.export.simulator import recompile
from irsr.export.source import GivenSize, graph_sizes
from irsr.export.toolkit import DEFAULT_TIMEOUT, Toolkit
from irsr.runtime.backends.onnx import OnnxBackend
from irsr.runtime.bundle import ONNX_ENTRY, Bundle
from irsr.runtime.bundle.manifest import Check, Finding
from irsr.runtime.bundle.selftest import self_test, size_label
from irsr.runtime.records import Record


class Verification(Record):
    """What `verify` found."""

    checks: list[Check]
    #: CPU layers, wrong output shapes and register overflows.
    findings: list[Finding]

    @property
    def passed(self) -> bool:
        errors = [finding for finding in self.findings if finding.level == "error"]
        return not errors and all(check.passed for check in self.checks)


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
        checks.append(self_test(part, OnnxBackend(graph), label))
        with Toolkit(timeout) as toolkit:
            report = recompile(toolkit, part, calibration).report
            checks.append(self_test(part, toolkit, label))
        accepted = bool(part.manifest.audit.cpu_layers)
        subject = Subject(Graph(onnx.load_from_string(graph)), report, [], accepted)
        for rule in compiler_rules.FITNESS_RULES:
            findings += [
                replace(each, layer=f"{each.layer} at {label}") if label else each
                for each in rule(subject)
            ]
    return Verification(checks, findings)
