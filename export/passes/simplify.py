"""onnxsim: folds constants, and fuses BatchNorm, biases and factors into the convolution before.

    BatchNorm(conv(x, W) + b) = conv(x, s W) + s (b - mean) + shift,  s = gain / deviation

It also stores equal weights once, which is how the toolkit comes to keep them shared.
"""

from __future__ import annotations

import onnxsim

from irsr.export.errors import BuildError
from irsr.export.graph import Graph, label
from irsr.runtime.bundle.manifest import Outcome

# These would copy a shared kernel to scale it. Our own pass fuses the rest of such a graph.
_UNSHARING = ["fuse_mul_into_conv", "fuse_preceding_mul_into_conv"]


def simplify(graph: Graph) -> Outcome:
    before = [label(node) for node in graph.nodes("BatchNormalization")]
    shares = not all(graph.used_once(node.input[1]) for node in graph.nodes("Conv"))
    _describe_outputs(graph)
    try:
        skipped = _UNSHARING if shares else []
        model, _ = onnxsim.simplify(graph.model, certify=False, skipped_optimizers=skipped)
    except Exception as error:  # onnxsim passes on whatever onnx and onnxruntime raise
        raise BuildError(f"onnxsim cannot simplify the graph: {error}") from error
    model.ClearField("metadata_props")  # it logs its work there
    graph.replace(model)
    reason = "it does not follow a convolution whose output only it uses"
    left = {label(node): reason for node in graph.nodes("BatchNormalization")}
    return Outcome("batch-norm", [name for name in before if name not in left], left)


def _describe_outputs(graph: Graph) -> None:
    """onnxsim needs each output's rank, which a shape worked out at run time can hide."""
    unknown = [
        each for each in graph.model.graph.output if not each.type.tensor_type.HasField("shape")
    ]
    results = graph.on_zeros([each.name for each in unknown]) if unknown else []
    for each, result in zip(unknown, results):
        each.type.tensor_type.shape.SetInParent()
        for length in result.shape:
            each.type.tensor_type.shape.dim.add(dim_value=length)
