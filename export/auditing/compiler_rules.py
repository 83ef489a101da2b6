"""Rules about what the compiler made of a graph, read from its layer table."""

from __future__ import annotations

from collections.abc import Iterator

from irsr.export.auditing.finding import Subject
from irsr.export.auditing.remedies import cpu_remedy
from irsr.export.estimate import convolution_lanes, layer_ms
from irsr.export.graph import attribute, label
from irsr.export.layers import Layer, shape_text
from irsr.runtime.bundle.manifest import Finding, Level

CPU_LAYER = "cpu-layer"
# Right in the simulator, and reported wrong on boards: the symptom, and what to use instead.
_NORM_FAULT = "wrong values (airockchip/rknn-toolkit2 reports 149 and 220)", "BatchNorm or no norm"
_BOARD_FAULTS = {
    "exNorm": _NORM_FAULT,
    "exLayerNorm": _NORM_FAULT,
    "exGelu": ("wrong values (airockchip/rknn-toolkit2 report 220)", "ReLU or LeakyReLU"),
    "exMatMul": ("runs that fail to submit (airockchip/rknn-toolkit2 report 95)", "convolutions"),
}
_AFTER_CONVOLUTION = "put it straight after a convolution whose output nothing else uses"
_FUSABLE = {
    **dict.fromkeys(
        ("BatchNormalization", "Relu", "LeakyRelu", "PRelu", "Clip"), _AFTER_CONVOLUTION
    ),
    "Pad": "pad with zeros, as the next convolution's own padding",
}
_NOTICEABLE = 0.02  # of the graph's time: below this, a layer's cost is not worth a finding


def _time(layer: Layer) -> str:
    return f"an estimated {layer_ms(layer):.2f} ms"


def _costly_layers(subject: Subject) -> list[Layer]:
    layers = subject.report.computing_layers
    floor = _NOTICEABLE * sum(map(layer_ms, layers))
    return [layer for layer in layers if layer_ms(layer) >= floor]


def cpu_layers(subject: Subject) -> Iterator[Finding]:
    level: Level = "warning" if subject.allows_cpu_layers else "error"
    for layer in subject.report.cpu_layers:
        origin = subject.origin_of(layer)
        made_for = (
            f", made for its {origin.op_type}," if origin and origin.op_type != layer.op else ""
        )
        problem = f"{layer.op}{made_for} runs on the {layer.target}"
        cost = f"{_time(layer)}, during which the NPU waits"
        remedy = cpu_remedy(subject.graph, layer, origin)
        yield Finding(level, CPU_LAYER, layer.name, problem, cost, remedy)


def output_shapes(subject: Subject) -> Iterator[Finding]:
    graph = subject.graph
    for name, compiled in subject.report.output_shapes.items():
        due = graph.shape(name)
        if not due or compiled == due:
            continue
        layer, remedy = name, "the compiler has misread a layer: write the last ones another way"
        for node in graph.ancestors([name]):
            if any(attribute(node, "output_padding", [])):
                layer = label(node)
                remedy = "the compiler drops output_padding: `irsr build` rewrites this layer"
        problem = f"the compiled output is {shape_text(compiled)}, not {shape_text(due)}"
        cost = "the compiler reports success, and boards return a picture of the wrong size"
        yield Finding("error", "output-shape", layer, problem, cost, remedy)


def register_overflows(subject: Subject) -> Iterator[Finding]:
    if errors := subject.report.register_errors:
        # The message names a register and not a layer, but the fields that overflow hold sizes.
        suspect = max(subject.report.computing_layers, key=_largest_side)
        yield Finding(
            "error",
            "regtask",
            suspect.name,
            f"a size overflows an NPU register, most likely in this layer: {errors[0]}",
            "the compiler reports success, and boards return corrupt output",
            "build for a smaller --size (larger frames are tiled), or shorten the longest axis",
        )


def _largest_side(layer: Layer) -> int:
    sides = [side for shape in layer.inputs + layer.outputs for side in shape]
    if layer.op == "Transpose":  # it walks the map as one long row
        sides += [shape[-1] * shape[-2] for shape in layer.inputs if len(shape) > 1]
    return max(sides, default=0)


def board_faults(subject: Subject) -> Iterator[Finding]:
    for layer in subject.report.computing_layers:
        for op, (symptom, instead) in _BOARD_FAULTS.items():
            if op.lower() in layer.op.lower():
                yield Finding(
                    "warning",
                    "board-only-fault",
                    layer.name,
                    f"{op} is right in the simulator, but boards have shown {symptom}",
                    f"{_time(layer)}, and perhaps a wrong picture",
                    f"use {instead}, or trust it only after the self-test on a board",
                )


def unfused_layers(subject: Subject) -> Iterator[Finding]:
    for layer in _costly_layers(subject):
        if layer.op in _FUSABLE and layer.target == "NPU":
            yield Finding(
                "warning",
                "unfused",
                layer.name,
                f"{layer.op} is a pass of its own over the feature map",
                _time(layer),
                _FUSABLE[layer.op],
            )


def wasted_lanes(subject: Subject) -> Iterator[Finding]:
    for layer in _costly_layers(subject):
        kernel = layer.inputs[1] if len(layer.inputs) > 1 else ()
        if not layer.op.startswith("Conv") or "Transpose" in layer.op or len(kernel) != 4:
            continue
        outputs, inputs = layer.outputs[0][1], layer.inputs[0][1]
        if kernel[:2] != (outputs, inputs):  # grouped convolutions use the array differently
            continue
        lanes_in, lanes_out = convolution_lanes(inputs, outputs, layer.precision)
        if (idle := 1 - inputs * outputs / (lanes_in * lanes_out)) >= 0.5:
            yield Finding(
                "note",
                "wasted-lanes",
                layer.name,
                f"{inputs} channels in and {outputs} out fill {lanes_in} and {lanes_out} lanes",
                f"{idle:.0%} of its multipliers idle, in {_time(layer)}",
                "widen it for no more cycles, or pack 2x2 pixels into channels",
            )


#: The rules whose findings can be errors, and that need no sample frames.
FITNESS_RULES = cpu_layers, output_shapes, register_overflows
