"""What an audit rule looks at."""

from __future__ import annotations

from dataclasses import dataclass

from irsr.export.estimate import layer_ms
from irsr.export.graph import Graph, Node, label
from irsr.export.layers import CompilerReport, Layer
from irsr.runtime.arrays import Tensor

# The compiler builds these from other layers, most often from transposes.
_EXPANDED = "ReduceMean", "ReduceSum", "MatMul", "Gemm", "Einsum", "SpaceToDepth"


@dataclass(frozen=True)
class Subject:
    graph: Graph
    report: CompilerReport
    #: Inputs like those that the graph will meet.
    samples: list[list[Tensor]]
    #: Whether the user has accepted layers off the NPU, which makes them warnings.
    allows_cpu_layers: bool = False

    def origin_of(self, layer: Layer) -> Node | None:
        """Find the node that a layer was made from, if its name shows that.

        The name begins with the node's, or with that of a tensor which the node reads or writes.
        """
        graph = self.graph
        near = {name: [node, *graph.users(name)] for node in graph.nodes() for name in node.output}
        near |= {name: graph.users(name) for name in graph.inputs}
        named = {node.name: node for node in graph.nodes() if node.name}
        begins = [x for x in (*named, *near) if layer.name == x or layer.name.startswith(_parts(x))]
        if (name := max(begins, key=len, default="")) in named:
            return named[name]
        nodes = near.get(name, [])
        alike = [node for node in nodes if node.op_type in layer.op]
        alike.sort(key=lambda node: -len(node.op_type))  # ConvTranspose before Conv
        return next(iter(alike + [node for node in nodes if node.op_type in _EXPANDED]), None)

    def time_of(self, node: Node) -> str:
        """The compiler names a layer after a node that went into it, sometimes with a suffix."""
        name = label(node)
        layers = [
            layer
            for layer in self.report.computing_layers
            if layer.name == name or layer.name.startswith(_parts(name))
        ]
        layers = [layer for layer in layers if layer.name == name] or layers
        if not layers:
            return "the compiler merged the layer into others"
        return f"the layer takes an estimated {sum(map(layer_ms, layers)):.2f} ms"


def _parts(name: str) -> tuple[str, ...]:
    """How the names of the layers that the compiler splits a node into begin."""
    return f"{name}_", f"{name}#", f"{name}-"
