"""Finding a size at which a graph has no CPU layer, by asking the compiler."""

from __future__ import annotations

import time
from collections.abc import Callable

from msgspec.structs import replace

from irsr.export.auditing.compiler_rules import CPU_LAYER, FITNESS_RULES
from irsr.export.auditing.finding import Subject
from irsr.export.graph import Graph
from irsr.export.passes.probing import probe
from irsr.export.source import graph_size
from irsr.export.toolkit import Toolkit
from irsr.runtime.bundle.manifest import AuditSummary, Finding
from irsr.runtime.contract import Size, round_up
from irsr.runtime.errors import IrsrError

_SECONDS = 30  # no trial starts after this long, and no compilation may take longer
_NEVER_ON_THE_NPU = "DepthToSpace", "exConvTransposePad", "Erf", "Exp", "Log", "Sin", "Cos"


def with_size_advice(
    audit: AuditSummary, size: Size, graph_at: Callable[[Size], Graph], precision: str
) -> list[Finding]:
    """Return the findings. If a size avoids the CPU layers, each such error's remedy names it."""
    stuck = [each for each in audit.findings if (each.rule, each.level) == (CPU_LAYER, "error")]
    may_help = stuck and not any(layer.op in _NEVER_ON_THE_NPU for layer in audit.cpu_layers)
    if not may_help or not (better := _size_on_the_npu(size, graph_at, precision)):
        return audit.findings
    advice = f"use --size {better}, at which every layer is on the NPU. Or: "
    return [replace(f, remedy=advice + f.remedy) if f in stuck else f for f in audit.findings]


def _size_on_the_npu(size: Size, graph_at: Callable[[Size], Graph], precision: str) -> Size | None:
    deadline = time.monotonic() + _SECONDS
    with Toolkit(_SECONDS) as toolkit:
        for other in _candidates(size):
            if time.monotonic() > deadline:
                break
            try:
                graph_size(other)
                graph = graph_at(other)
                graph.on_zeros(graph.outputs)
                noise = [probe(graph.shape(name)) for name in graph.inputs]
                report = toolkit.compile(graph.serialised(), [noise] * (precision == "int8")).report
            except IrsrError:  # the graph is fixed at its size, or the compiler gave up
                continue
            if not any(any(rule(Subject(graph, report, []))) for rule in FITNESS_RULES):
                return other
    return None


def _candidates(size: Size) -> list[Size]:
    """Rounder sizes, which only pad the frame, and then smaller ones, which tile it."""
    rounder = [Size(*(round_up(side, step) for side in size)) for step in (4, 8, 16, 32, 64)]
    smaller = [Size(*(round_up(side, 16 * part) // part for side in size)) for part in (2, 4, 8)]
    return [each for each in dict.fromkeys(rounder + smaller) if each != size and min(each) >= 32]
