"""Rules about what the compiler made of a graph, read from its layer table."""

from __future__ import annotations

from collections.abc import Iterator

from irsr.export.auditing.finding import Subject
from irsr.export.estimate import convolution_lanes, layer_ms
from irsr.export.layers import Layer
from irsr.runtime.bundle.manifest import Finding

_CPU_REMEDIES = {
    "Resize": "enlarge by a whole factor of 2 to 8, nearest or linear, without align_corners",
    "Transpose": "keep each transposed map small, and a token grid's height a multiple of 4",
    "Reduce": "reduce over both H and W, or over channels with a 1x1 convolution",
    "Sqrt": "use the mean absolute deviation, or build in FP16",
    "SpaceToDepth": "use a strided convolution, or pack pixels on the host",
}
# Right in the simulator, and reported wrong on boards.
_BOARD_FAULTS = {
    "exNorm": "wrong values (airockchip/rknn-toolkit2 reports 149 and 220)",
    "exLayerNorm": "wrong values (airockchip/rknn-toolkit2 reports 149 and 220)",
    "exGelu": "wrong values (airockchip/rknn-toolkit2 report 220)",
    "exMatMul": "runs that fail to submit (airockchip/rknn-toolkit2 report 95)",
}
_FUSABLE = {"BatchNormalization", "Relu", "LeakyRelu", "PRelu", "Clip", "Pad"}
_NOTICEABLE = 0.02  # of the graph's time: below this, a layer's cost is not worth a finding


def _time(layer: Layer) -> str:
    return f"an estimated {layer_ms(layer):.2f} ms"


def _costly_layers(subject: Subject) -> list[Layer]:
    layers = subject.report.computing_layers
    floor = _NOTICEABLE * sum(map(layer_ms, layers))
    return [layer for layer in layers if layer_ms(layer) >= floor]


def cpu_layers(subject: Subject) -> Iterator[Finding]:
    for layer in subject.report.computing_layers:
        if layer.target != "NPU":
            known = (text for op, text in _CPU_REMEDIES.items() if op in layer.op)
            remedy = next(known, "express it with convolutions, or move it to the host")
            problem = f"{layer.op} runs on the {layer.target}"
            cost = f"{_time(layer)}, during which the NPU waits"
            yield Finding("error", "cpu-layer", layer.name, problem, cost, remedy)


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
        for op, symptom in _BOARD_FAULTS.items():
            if op.lower() in layer.op.lower():
                yield Finding(
                    "warning",
                    "board-only-fault",
                    layer.name,
                    f"{op} is right in the simulator, but boards have shown {symptom}",
                    f"{_time(layer)}, and perhaps a wrong picture",
                    "prefer convolutions and ReLU, or trust it only after the self-test on a board",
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
                "put it next to a convolution whose output nothing else uses (pad with zeros)",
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
