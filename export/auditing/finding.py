"""What an audit rule looks at."""

from __future__ import annotations

from dataclasses import dataclass

from irsr.export.estimate import layer_ms
from irsr.export.graph import Graph, Node, label
from irsr.export.layers import CompilerReport
from irsr.runtime.arrays import Tensor


@dataclass(frozen=True)
class Subject:
    graph: Graph
    report: CompilerReport
    #: Inputs like those that the graph will meet.
    samples: list[list[Tensor]]

    def time_of(self, node: Node) -> str:
        """The compiler names a layer after a node that went into it, sometimes with a suffix."""
        name = label(node)
        layers = [
            layer
            for layer in self.report.computing_layers
            if layer.name == name or layer.name.startswith((f"{name}_", f"{name}#"))
        ]
        layers = [layer for layer in layers if layer.name == name] or layers
        if not layers:
            return "the compiler merged the layer into others"
        return f"the layer takes an estimated {sum(map(layer_ms, layers)):.2f} ms"
