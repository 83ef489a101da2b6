"""Print the table of docs/building.md: published networks by the stock route and by ours.

python -m irsr.benchmarks.zoo
"""

from __future__ import annotations

import tempfile
from pathlib import Path

from tabulate import tabulate

from irsr.benchmarks.zoo_networks import ZOO, export_network
from irsr.export.auditing.compiler_rules import CPU_LAYER, FITNESS_RULES
from irsr.export.auditing.finding import Subject
from irsr.export.errors import CompilerError
from irsr.export.estimate import estimate
from irsr.export.from_onnx import OwnGraph
from irsr.export.graph import Graph
from irsr.export.passes import optimise
from irsr.export.passes.simplify import simplify
from irsr.export.source import DEFAULT_SIZE
from irsr.export.toolkit import Toolkit

_MOST_SECONDS = 300


def verdict(graph: Graph) -> str:
    """Compile a graph in FP16, and give its estimated milliseconds or how it fails."""
    try:
        with Toolkit(_MOST_SECONDS) as toolkit:
            report = toolkit.compile(graph.serialised()).report
    except CompilerError as error:
        return f"Fails: {str(error).split(':')[0]}"
    rules = {each.rule for rule in FITNESS_RULES for each in rule(Subject(graph, report, []))}
    if faults := rules - {CPU_LAYER}:
        return f"Fails: `{min(faults)}`"
    on_cpu = ", ".join(dict.fromkeys(layer.op for layer in report.cpu_layers))
    return f"{estimate(report).npu_ms:.1f}" + (f", with {on_cpu} on the CPU" if on_cpu else "")


def row(name: str, folder: Path) -> tuple[str, str, str]:
    """Return a network's name, and its verdict as it was exported and after our passes."""
    source = OwnGraph(export_network(name, folder), None, None).source(DEFAULT_SIZE)
    stock = Graph(source.graph.model)
    simplify(stock)
    optimise(source.graph, source.contract)
    return name, verdict(stock), verdict(source.graph)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rows = [row(name, Path(folder)) for name in ZOO]
    headers = "Network", "Stock route, ms", "`irsr build`, ms"
    print(tabulate(rows, headers, tablefmt="github", disable_numparse=True))


if __name__ == "__main__":
    main()
