"""Compiled graphs whose tensors need every kind of padding."""

import numpy as np
from msgspec import structs

from irsr.export.quantisation import compiler_options
from irsr.export.toolkit import Toolkit
from irsr.runtime import Bundle
from irsr.runtime.bundle import ONNX_ENTRY, RKNN_ENTRY
from irsr.runtime.bundle.manifest import TensorSpec
from irsr.runtime.bundle.selftest import graph_test_entries
from irsr.runtime.contract import Size
from tests.export.graphs import Net, conv, simplified


def odd_bundles():
    """Yield a name and a bundle for each, which holds only what a back end needs."""
    graphs = {
        "padded-rows-and-planes": (conv(3, 27), (1, 3, 51, 75)),
        "rows-padded-in-int8": (conv(4, 18), (1, 4, 32, 40)),
        "two-outputs": (
            Net(lambda x, a, b: (a(x), b(x)), conv(48, 20), conv(48, 1)),
            (1, 48, 15, 21),
        ),
        "batch": (
            Net(lambda x, a, b: b(a(x).reshape(1, -1, 24, 40)), conv(2, 16), conv(144, 4, 1)),
            (9, 2, 24, 40),
        ),
    }
    with Toolkit() as toolkit:
        for name, (module, shape) in graphs.items():
            for precision in ("fp16", "int8"):
                yield f"{name}-{precision}", _compiled(toolkit, module, shape, precision)


def _compiled(toolkit, module, shape, precision):
    graph, size = simplified(module, shape), Size(shape[3], shape[2])
    sample = np.random.default_rng(0).uniform(-1, 2, shape).astype(np.float32)
    calibration = [[sample]] * (precision == "int8")
    rknn = toolkit.compile(graph.serialised(), calibration, compiler_options(precision)).rknn
    specs = [
        [TensorSpec(name, list(graph.shape(name))) for name in names]
        for names in (graph.inputs, graph.outputs)
    ]
    fields = {"precision": precision, "size": size, "padded_size": size, "other_sizes": []}
    manifest = structs.replace(Bundle.load().manifest, inputs=specs[0], outputs=specs[1], **fields)
    self_test = graph_test_entries(np.zeros((1, 1)), [sample], [])
    return Bundle(manifest, {ONNX_ENTRY: graph.serialised(), RKNN_ENTRY: rknn, **self_test})
