"""The audit: where each layer runs and what it costs, then what is wrong and how to fix it."""

from __future__ import annotations

from pathlib import Path
from typing import get_args

import numpy as np
import onnx
from msgspec.structs import replace

from irsr.export.auditing import compiler_rules, graph_rules
from irsr.export.auditing.finding import Subject
from irsr.export.auditing.other_sizes import with_size_advice
from irsr.export.estimate import estimate, layer_cycles, layer_mb, layer_ms
from irsr.export.graph import Graph
from irsr.export.layers import shape_text
from irsr.export.onnx_file import at_size, is_channels_last, open_graph, picture_size
from irsr.export.passes.simplify import simplify
from irsr.export.quantisation import compiler_options
from irsr.export.samples import Samples
from irsr.export.simulator import recompile
from irsr.export.source import DEFAULT_SIZE, GivenSize, graph_size, graph_sizes
from irsr.export.toolkit import DEFAULT_TIMEOUT, Toolkit
from irsr.runtime.arrays import Tensor
from irsr.runtime.bundle import ONNX_ENTRY, Bundle
from irsr.runtime.bundle.manifest import AuditSummary, Estimate, Finding, LayerCost, Level
from irsr.runtime.contract import Contract, Size, StageSpec
from irsr.runtime.records import Record

RULES = (
    *compiler_rules.FITNESS_RULES,
    graph_rules.fp16_overflows,
    compiler_rules.board_faults,
    graph_rules.pixel_shuffles,
    graph_rules.unfused_operators,
    compiler_rules.unfused_layers,
    graph_rules.unaligned_channels,
    graph_rules.unusual_kernels,
    graph_rules.attention_shapes,
    compiler_rules.wasted_lanes,
)


class Audit(Record):
    layers: list[LayerCost]
    estimate: Estimate
    findings: list[Finding]
    #: For a bundle of several sizes. The fields above are then for its main size.
    other_sizes: dict[str, Audit] = {}

    @property
    def errors(self) -> list[Finding]:
        """Those of every size."""
        audits = self, *self.other_sizes.values()
        return [finding for each in audits for finding in each.findings if finding.level == "error"]


def examine(subject: Subject) -> Audit:
    rows = [
        LayerCost(
            layer.name,
            layer.op,
            layer.precision,
            layer.target,
            " ".join(map(shape_text, layer.outputs)),
            layer_cycles(layer),
            round(layer_mb(layer), 3),
            round(layer_ms(layer), 3),
        )
        for layer in subject.report.computing_layers
    ]
    findings = [finding for rule in RULES for finding in rule(subject)]
    findings.sort(key=lambda finding: get_args(Level).index(finding.level))
    return Audit(rows, estimate(subject.report), findings)


def audit(
    path: str | Path,
    *,
    size: GivenSize | None = None,
    precision: str = "fp16",
    input_range: tuple[float, float] = (0.0, 1.0),
    calibration: str | Path | None = None,
    timeout: float = DEFAULT_TIMEOUT,
) -> Audit:
    """Audit a bundle as it was built, or any `.onnx` graph as the stock route would compile it.

    For a bundle, `size` chooses one of its sizes. The default is all of them.
    """
    path, folder = Path(path), Path(calibration) if calibration else None
    if path.suffix.lower() != ".onnx":
        main, *others = Bundle.load(path).by_size(graph_sizes(size))
        first = _as_built(main, folder, timeout)
        rest = {str(each.manifest.size): _as_built(each, folder, timeout) for each in others}
        return replace(first, other_sizes=rest)

    given = open_graph(path)
    shapes = [given.shape(name) for name in given.inputs]
    own = next((picture_size(shape) for shape in shapes if len(shape) == 4), None)
    chosen = graph_size(size) or own or DEFAULT_SIZE

    def graph_at(other: Size) -> Graph:
        is_as_given = not size and other == chosen and all(map(all, shapes))
        graph = Graph(given.model) if is_as_given else at_size(given, other)
        simplify(graph)
        return graph

    graph = graph_at(chosen)
    inputs = _inputs_for(graph, folder, input_range)
    with Toolkit(timeout) as toolkit:
        options = compiler_options(precision)
        report = toolkit.compile(graph.serialised(), inputs * (precision == "int8"), options).report
    result = examine(Subject(graph, report, inputs))
    summary = AuditSummary(result.layers, result.findings)
    return replace(result, findings=with_size_advice(summary, chosen, graph_at, precision))


def _as_built(bundle: Bundle, folder: Path | None, timeout: float) -> Audit:
    contract, tile = bundle.manifest.contract, bundle.manifest.padded_size
    inputs = Samples.load(folder, contract).graph_inputs(contract, tile)
    with Toolkit(timeout) as toolkit:
        report = recompile(toolkit, bundle, folder).report
    graph = Graph(onnx.load_from_string(bundle.entries[ONNX_ENTRY]))
    return examine(Subject(graph, report, inputs, bool(bundle.manifest.audit.cpu_layers)))


def _inputs_for(graph: Graph, folder: Path | None, span: tuple[float, float]) -> list[list[Tensor]]:
    """Frames for each input that could be a picture, and noise for any other."""
    contract = Contract(2, StageSpec("unit-range", 1, {"input_range": span}))
    samples, rng = Samples.load(folder, contract), np.random.default_rng(0)
    columns = []
    for shape in map(graph.shape, graph.inputs):
        if len(shape) != 4:
            columns.append([rng.uniform(*span, shape).astype(np.float32) for _ in range(4)])
            continue
        pictures = samples.graph_inputs(contract, picture_size(shape) or DEFAULT_SIZE)
        planes = [p[0, 0, ..., None] if is_channels_last(shape) else p[0] for (p,) in pictures]
        columns.append([np.ascontiguousarray(np.broadcast_to(plane, shape)) for plane in planes])
    return [list(sample) for sample in zip(*columns)]
