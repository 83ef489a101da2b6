"""What the passes share: how one is applied, and how it says no."""

from __future__ import annotations

from collections.abc import Callable

from irsr.export.graph import Graph, Node, label
from irsr.runtime.bundle.manifest import Outcome


class Declined(Exception):  # noqa: N818 (an answer, not an error)
    """A pattern matched, but rewriting it would be wrong or slower. The message says why."""


def rewrite(
    name: str, graph: Graph, op_types: tuple[str, ...], rule: Callable[[Graph, Node], bool]
) -> Outcome:
    """Try `rule` on each such node until none changes. It returns whether it edited the graph."""
    outcome = Outcome(name)
    while True:
        outcome.declined.clear()
        for node in graph.nodes(*op_types):
            layer = label(node)
            try:
                if rule(graph, node):
                    outcome.applied.append(layer)
                    graph.refresh()
                    break
            except Declined as reason:
                outcome.declined[layer] = str(reason)
        else:
            return outcome
