import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional as F  # noqa: N812

from irsr.export.graph import Graph
from irsr.export.passes import fuse, optimise
from irsr.export.passes.alignment import align_channels
from irsr.export.passes.branches import merge_branches
from irsr.export.passes.chains import fuse_chains
from irsr.export.passes.scales import fuse_scales
from irsr.export.passes.simplify import simplify
from irsr.runtime.backends.onnx import OnnxBackend
from irsr.runtime.contract import Contract, Size, StageSpec
from irsr.runtime.upscaler import upscale
from tests.export.graphs import Net, conv, export, ops, run, simplified
from tests.frames import scene

BY_CHANNEL = torch.linspace(0.5, 2, 8).reshape(1, 8, 1, 1)


def apply(rewrite, graph):
    """Run a pass, and check that the numbers agree."""
    before = run(graph)
    outcome = rewrite(graph)
    onnx.checker.check_model(graph.model, full_check=True)
    assert np.allclose(run(graph), before, atol=2e-5)
    return outcome


def chain(*layers):
    return nn.Sequential(*layers)


def batch_norm():
    norm = nn.BatchNorm2d(8)
    for tensor in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(tensor, 0.5, 2)
    return norm


def test_batch_norm_fuses_after_a_convolution_only():
    module = chain(conv(8, 8), batch_norm(), nn.ReLU(), batch_norm())
    graph = Graph(export(module, do_constant_folding=False))
    outcome = apply(simplify, graph)
    assert len(outcome.applied) == 1
    assert "does not follow a convolution" in str(outcome.declined)
    assert ops(graph) == ["Conv", "Relu", "BatchNormalization"]


FUSED = {
    "divisor after": (fuse_scales, lambda: Net(lambda x, a: a(x) / BY_CHANNEL, conv(8, 8))),
    "factor before": (fuse_scales, lambda: Net(lambda x, a: a(x / 3), conv(8, 4))),
    "before groups": (
        fuse_scales,
        lambda: Net(lambda x, a: a(x * BY_CHANNEL), conv(8, 4, groups=2)),
    ),
    "3x3, 1x1": (fuse_chains, lambda: chain(conv(8, 16, stride=2), conv(16, 8, 1))),
    "1x1, 3x3": (fuse_chains, lambda: chain(conv(8, 16, 1, bias=False), conv(16, 8))),
    "padded 1x1": (fuse_chains, lambda: chain(conv(8, 16, 1, padding=1), conv(16, 8, padding=0))),
    "separable": (fuse_chains, lambda: chain(conv(8, 8, groups=8), conv(8, 8, 1))),
    "3x3 + 1x1": (
        merge_branches,
        lambda: Net(lambda x, a, b: a(x) + b(x), conv(8, 4), conv(8, 4, 1)),
    ),
    "residual": (merge_branches, lambda: Net(lambda x, a: x + a(x), conv(8, 8))),
    "depthwise residual": (
        merge_branches,
        lambda: Net(lambda x, a: a(x) + x, conv(8, 8, groups=8)),
    ),
}


@pytest.mark.parametrize("case", FUSED)
def test_fusion_leaves_one_convolution(case):
    rewrite, module = FUSED[case]
    graph = simplified(module())
    assert apply(rewrite, graph).applied
    assert ops(graph) == ["Conv"]


DECLINED = {
    "one number for each channel": (
        fuse_scales,
        lambda: Net(lambda x, a: a(x) / torch.arange(1.0, 25), conv(8, 8)),
    ),
    "shares its weights": (fuse_scales, lambda: Net(lambda x, a: a(a(x).relu() * 2), conv(8, 8))),
    "zero padding": (fuse_chains, lambda: chain(conv(8, 16, 1), conv(16, 8))),
    "larger than both": (fuse_chains, lambda: chain(conv(8, 8), conv(8, 8))),
    "bottleneck": (fuse_chains, lambda: chain(conv(8, 4), conv(4, 256, 1))),
    "needed elsewhere": (
        fuse_chains,
        lambda: Net(lambda x, a, b: (y := a(x)) * b(y), conv(8, 8), conv(8, 8, 1)),
    ),
    "dilated": (
        merge_branches,
        lambda: Net(lambda x, a: x + a(x), conv(8, 8, padding=2, dilation=2)),
    ),
    "broadcasts": (merge_branches, lambda: Net(lambda x, a: x + a(x), conv(8, 1))),
    "cheaper": (
        merge_branches,
        lambda: Net(
            lambda x, a, b: a(x) + b(x),
            nn.Conv2d(8, 8, (1, 7), padding=(0, 3)),
            nn.Conv2d(8, 8, (7, 1), padding=(3, 0)),
        ),
    ),
    "output of the graph": (align_channels, lambda: conv(8, 6)),
    "Softmax": (align_channels, lambda: chain(conv(8, 6), nn.Softmax(1), conv(6, 8))),
}


@pytest.mark.parametrize("reason", DECLINED)
def test_an_unsuitable_graph_is_left_alone_with_the_reason(reason):
    rewrite, module = DECLINED[reason]
    graph = simplified(module())
    before = graph.serialised()
    outcome = rewrite(graph)
    assert reason in " ".join(outcome.declined.values())
    assert not outcome.applied
    assert graph.serialised() == before


def test_a_gelu_is_left_whole():
    graph = simplified(chain(conv(8, 8), nn.GELU(), conv(8, 8)))
    outcome = apply(fuse_scales, graph)
    assert not outcome.applied
    assert "GELU" in str(outcome.declined)


def test_fusions_take_turns_on_a_block_with_many_branches():
    layers = conv(8, 8), conv(8, 16, 1, bias=False), conv(16, 8), conv(8, 8, groups=8)
    graph = simplified(Net(lambda x, a, b, c, d: (a(x) + c(b(x)) + d(x / 2) + x) / 3, *layers))
    apply(fuse, graph)
    assert ops(graph) == ["Conv"]


def widths(graph):
    return [graph.shape(node.output[0])[1] for node in graph.nodes("Conv")]


@pytest.mark.parametrize("seed", range(12))
def test_alignment_through_activations_residuals_and_joins(seed):
    p, q = np.random.default_rng(seed).choice([2, 3, 6, 9, 10, 13, 42], 2).tolist()

    def forward(x, first, slope, depthwise, inner, side, last):
        y = slope(first(x))
        y = y + inner(torch.sigmoid(depthwise(F.max_pool2d(y, 3, 1, 1))))
        return last(torch.cat([y, side(y).relu(), x], 1))

    slope = nn.PReLU(p)
    nn.init.uniform_(slope.weight)
    layers = conv(8, p), slope, conv(p, p, groups=p), conv(p, p), conv(p, q), conv(p + q + 8, 8)
    graph = simplified(Net(forward, *layers))
    assert len(apply(align_channels, graph).applied) == 2
    assert widths(graph) == [-(-width // 4) * 4 for width in (p, p, p, q, 8)]


def test_shared_weights_stay_shared_through_every_pass():
    twice = conv(6, 6)
    graph = simplified(chain(conv(8, 6), nn.ReLU(), twice, nn.ReLU(), twice, nn.ReLU(), conv(6, 8)))
    apply(lambda graph: (fuse(graph), align_channels(graph)), graph)
    assert widths(graph) == [8] * 4
    assert len({node.input[1] for node in graph.nodes("Conv")}) == 3


def by_hand(y, scale):
    _, _, rows, columns = y.shape
    blocks = y.reshape(1, scale, scale, -1, rows, columns).permute(0, 3, 4, 1, 5, 2)
    return blocks.reshape(1, -1, rows * scale, columns * scale)


def enlarge(x, mode, **options):
    return F.interpolate(x, scale_factor=3, mode=mode, **options)


def shuffle(y):
    return F.pixel_shuffle(y, 3)


TAILS = {
    "shuffle": (lambda x, y: shuffle(y), {"skip": None, "clip": None}),
    "clip": (lambda x, y: shuffle(y).clamp(0, 1), {"clip": [0, 1]}),
    "two clips": (lambda x, y: shuffle(y).relu().clamp(-1, 0.5), {"clip": [0, 0.5]}),
    "clip that is free": (lambda x, y: shuffle(y.clamp(0, 1)), {"clip": None}),
    "by hand": (lambda x, y: by_hand(y, 3), {}),
    "repeat": (
        lambda x, y: shuffle((y + x.repeat_interleave(9, 1)).clamp(0, 1)),
        {"skip": "nearest", "clip": [0, 1]},
    ),
    "concat": (lambda x, y: by_hand(torch.cat([x] * 9, 1) + y, 3), {"skip": "nearest"}),
    "bilinear": (lambda x, y: enlarge(x, "bilinear") + shuffle(y), {"skip": "linear"}),
    "bicubic": (lambda x, y: (shuffle(y) + enlarge(x, "bicubic")).clamp(0, 1), {"skip": "cubic"}),
}


def through_the_passes(tail, colours):
    graph = Graph(
        export(Net(lambda x, a: tail(x, a(x)), conv(colours, 9 * colours)), (1, colours, 16, 24))
    )
    contract = Contract(3, StageSpec("unit-range", 1, {"channels": colours}))

    def result(contract):
        frame = scene(24, 16, level=0, span=1, dtype=np.float32)
        return upscale(frame, contract, Size(24, 16), OnnxBackend(graph.serialised()))

    before = result(contract)
    outcomes, contract = optimise(graph, contract)
    assert np.allclose(result(contract), before, atol=1e-5)
    return graph, contract.stages.settings, next(o for o in outcomes if o.name == "tail-to-host")


@pytest.mark.parametrize("colours", [1, 3])
@pytest.mark.parametrize("case", TAILS)
def test_the_tail_moves_to_the_host(case, colours):
    tail, expected = TAILS[case]
    graph, settings, _ = through_the_passes(tail, colours)
    assert ops(graph) == ["Conv", "Clip"] if case == "clip that is free" else ops(graph) == ["Conv"]
    assert {**settings, **expected, "shuffle": 3} == settings


@pytest.mark.parametrize(
    ("tail", "reason"),
    [
        (lambda x, y: shuffle(y).sigmoid(), "come after it"),
        (lambda x, y: y.reshape(1, 1, 48, 72), "not as a pixel shuffle"),
        (lambda x, y: shuffle(y) + enlarge(x, "bilinear", align_corners=True), "neither side"),
        (lambda x, y: shuffle(y) + enlarge(x.relu(), "nearest"), "neither side"),
    ],
)
def test_a_tail_that_the_host_cannot_repeat_stays(tail, reason):
    _, settings, outcome = through_the_passes(tail, 1)
    assert reason in " ".join(outcome.declined.values())
    assert (settings["shuffle"], settings["skip"]) == (1, None)
