"""Small graphs, written in torch and exported as a user would."""

import io

import numpy as np
import onnx
import torch
from torch import nn

from irsr.export.graph import Graph
from irsr.export.passes.simplify import simplify
from irsr.models.softness_gate import RowColumnAttention


def conv(inputs, outputs, side=3, **options):
    return nn.Conv2d(inputs, outputs, side, **{"padding": side // 2, **options})


class Net(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def export(module, shape=(1, 8, 16, 24), path=None, **options):
    buffer = io.BytesIO()
    options = {"opset_version": 17, "dynamo": False, "input_names": ["x"], **options}
    torch.onnx.export(module.eval(), torch.zeros(shape), buffer, **options)
    if path:
        path.write_bytes(buffer.getvalue())
    return path or onnx.load_from_string(buffer.getvalue())


def simplified(module, shape=(1, 8, 16, 24)):
    graph = Graph(export(module, shape))
    simplify(graph)
    return graph


def ops(graph):
    return [node.op_type for node in graph.nodes()]


def run(graph):
    (name,) = graph.inputs
    noise = np.random.default_rng(0).standard_normal(graph.shape(name), np.float32)
    return graph.evaluate(graph.outputs, {name: noise})[0]


def small_upscaler(colours=1, scale=2):
    """Bilinear enlargement plus a little random detail."""
    return Net(
        lambda x, first, last: (
            nn.functional.interpolate(x, scale_factor=scale, mode="bilinear")
            + nn.functional.pixel_shuffle(0.02 * last(first(x).relu()), scale)
        ),
        conv(colours, 6),
        conv(6, colours * scale**2),
    )


def attention_alone():
    block = RowColumnAttention(16)
    block.query, block.value = conv(16, 16, 1), conv(16, 16, 1)
    return block
