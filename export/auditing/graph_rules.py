"""Rules about the graph itself: the EIRSR paper's guidelines, and FP16's range."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import accumulate

import numpy as np

from irsr.export.auditing.finding import Subject
from irsr.export.estimate import layer_ms
from irsr.export.graph import Graph, Node, attribute, label
from irsr.export.passes import fuse
from irsr.export.passes.alignment import MULTIPLE
from irsr.runtime.arrays import Tensor
from irsr.runtime.bundle.manifest import Finding
from irsr.runtime.contract import round_up

_FP16_MAX = float(np.finfo(np.float16).max)
_MOST_HEADS, _LONGEST_SEQUENCE = 2, 256
_CHEAP_ATTENTION = 0.1  # of the graph's time
_RESHAPING = ("Reshape", "Transpose", "Split", "Slice", "Gather", "Squeeze", "Mul", "Div")
_HELD_BYTES, _PROBED_BYTES = 1 << 28, 1 << 32  # of feature maps: at once, and over all samples


def unfused_operators(subject: Subject) -> Iterator[Finding]:
    nodes = {label(node): node for node in subject.graph.nodes()}
    scratch = Graph(subject.graph.model)
    for outcome in fuse(scratch):
        for name in dict.fromkeys(outcome.applied):
            problem = f"it could be fused away ({outcome.name})"
            cost = subject.time_of(nodes[name])
            yield Finding("warning", "unfused", name, problem, cost, "`irsr build` fuses it")


def unaligned_channels(subject: Subject) -> Iterator[Finding]:
    graph = subject.graph
    inner = {node.output[0] for node in graph.ancestors([c.input[0] for c in graph.nodes("Conv")])}
    for node in graph.nodes("Conv"):
        width = (*graph.shape(node.output[0]), 0, 0)[1]
        if width % MULTIPLE and node.output[0] in inner:
            yield Finding(
                "warning",
                "channel-alignment",
                label(node),
                f"{width} channels are not a multiple of {MULTIPLE}",
                f"as much as {round_up(width, 8)} channels would; {subject.time_of(node)}",
                "train it at that width; `irsr build` pads with zeros where it can",
            )


def unusual_kernels(subject: Subject) -> Iterator[Finding]:
    for node in subject.graph.nodes("Conv"):
        kernel = list(subject.graph.shape(node.input[1])[2:])
        dilated = max(attribute(node, "dilations", [1])) > 1
        reads_once = kernel == attribute(node, "strides")  # as cheap as a 1x1, pixel for pixel
        if dilated or not (kernel in ([1, 1], [3, 3]) or reads_once):
            taps = math.prod(kernel)
            yield Finding(
                "warning",
                "unusual-kernel",
                label(node),
                f"its kernel is {'x'.join(map(str, kernel))}{', dilated' if dilated else ''}",
                f"{taps / 9:.1f} times a 3x3's cycles; {subject.time_of(node)}",
                "use plain 3x3 convolutions, which the NPU is tuned for",
            )


def pixel_shuffles(subject: Subject) -> Iterator[Finding]:
    for node in subject.graph.nodes("DepthToSpace"):
        yield Finding(
            "warning",
            "pixel-shuffle",
            label(node),
            "on the NPU a pixel shuffle writes a full-size map, padded to a whole channel group",
            subject.time_of(node),
            "make it the last layer, and `irsr build` moves it to the host",
        )


def attention_shapes(subject: Subject) -> Iterator[Finding]:
    graph, layers = subject.graph, subject.report.computing_layers
    # Attention that the compiler has fused can be priced, and may be long at little cost.
    fused_ms = sum(layer_ms(layer) for layer in layers if "Attention" in layer.op)
    is_cheap = 0 < fused_ms < _CHEAP_ATTENTION * sum(map(layer_ms, layers))
    is_cheap &= not any("Softmax" in layer.op for layer in layers)
    for node in graph.nodes("Softmax"):
        product = _behind(graph, node.input[0], ("Mul", "Div", "Add"))
        if product is None or product.op_type != "MatMul":
            continue
        scores = graph.shape(product.output[0])
        cost = f"{2 * math.prod(scores) / 1e6:.1f} MB of scores, written and read twice"
        if (heads := _heads(graph, product)) > _MOST_HEADS:
            problem, remedy = f"attention has {heads} heads", "use one or two wider heads"
            yield Finding("warning", "many-heads", label(node), problem, cost, remedy)
        if max(scores[-2:], default=0) > _LONGEST_SEQUENCE and not is_cheap:
            problem = f"attention spans {max(scores[-2:])} tokens, and its cost is quadratic"
            remedy = "attend along rows and then columns, on a map that is pooled first"
            yield Finding("warning", "long-attention", label(node), problem, cost, remedy)


def _heads(graph: Graph, product: Node) -> int:
    """How many query vectors there are for each token that the projection saw."""
    projection = _behind(graph, product.input[0], _RESHAPING)
    if projection is None:
        return 1
    projected, queries = graph.shape(projection.output[0]), graph.shape(product.input[0])
    if not (projected and queries and all(projected)):
        return 1
    tokens = math.prod(projected) // projected[1 if projection.op_type == "Conv" else -1]
    return math.prod(queries[:-1]) // tokens


def _behind(graph: Graph, name: str, through: tuple[str, ...]) -> Node | None:
    while node := graph.producer(name, *through):
        name = next(iter(graph.variables(node)), "")
    return graph.producer(name)


def fp16_overflows(subject: Subject) -> Iterator[Finding]:
    """Only the first layer that overflows: whatever follows it does too."""
    graph = subject.graph
    if all(layer.precision == "int8" for layer in subject.report.computing_layers):
        return
    one_run = 1 + sum(_bytes(graph, name) for name in _feature_maps(graph))
    samples = max(1, _PROBED_BYTES // one_run)
    for sample in subject.samples[:samples]:
        for name, peak in _peaks(graph, dict(zip(graph.inputs, sample))):
            if not peak <= _FP16_MAX:
                node = graph.producer(name)
                yield Finding(
                    "error",
                    "fp16-overflow",
                    label(node) if node else name,
                    f"it reaches {peak:.3g} on the sample frames, and FP16 ends at {_FP16_MAX:.0f}",
                    "infinities, which become NaN in the picture",
                    _overflow_remedy(node),
                )
                return


def _overflow_remedy(node: Node | None) -> str:
    if node is None:
        return "give the graph a smaller input range, such as 0 to 1"
    if node.op_type.startswith("Reduce"):
        return "take a mean in place of the sum; `irsr build` does, for a sum over a whole map"
    if node.op_type in ("Conv", "ConvTranspose", "MatMul", "Gemm"):
        return "scale this layer down and the next one up, or normalise the input"
    return f"scale down the values that reach this {node.op_type}, or normalise the input"


def _peaks(graph: Graph, live: dict[str, Tensor]) -> Iterator[tuple[str, float]]:
    """Each feature map's largest magnitude. The graph runs a stretch at a time, to bound memory."""
    yield from ((name, float(np.abs(value).max())) for name, value in live.items())
    waiting = _feature_maps(graph)
    while waiting:
        totals = accumulate(_bytes(graph, name) for name in waiting)
        count = max(1, sum(total <= _HELD_BYTES for total in totals))
        names, waiting = waiting[:count], waiting[count:]
        for name, value in zip(names, graph.evaluate(names, live)):
            yield name, float(np.maximum(value.max(initial=0), -value.min(initial=0)))
            live[name] = value
        needed = graph.needs(waiting, known=live)
        live = {name: value for name, value in live.items() if name in needed}


def _feature_maps(graph: Graph) -> list[str]:
    return [name for node in graph.nodes() for name in node.output if graph.is_float(name)]


def _bytes(graph: Graph, name: str) -> int:
    return 4 * math.prod(graph.shape(name))
