import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.nn import functional as F  # noqa: N812

from irsr.export.graph import Graph, attribute
from irsr.export.passes import fuse, optimise
from irsr.export.passes.alignment import align_channels
from irsr.export.passes.branches import merge_branches
from irsr.export.passes.chains import fuse_chains
from irsr.export.passes.means import pool_means
from irsr.export.passes.resizes import rewrite_resizes
from irsr.export.passes.scales import fuse_scales
from irsr.export.passes.simplify import simplify
from irsr.export.passes.transposed import rewrite_transposed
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


def through_the_passes(module, colours, scale=3):
    """Run every pass, and check that the picture stays the same, border included."""
    graph = Graph(export(module, (1, colours, 12, 24)))
    contract = Contract(scale, StageSpec("unit-range", 1, {"channels": colours}))

    def result(contract):
        frame = scene(24, 12, level=0, span=1, dtype=np.float32)
        return upscale(frame, contract, Size(24, 12), OnnxBackend(graph.serialised()))

    before = result(contract)
    outcomes, contract = optimise(graph, contract)
    onnx.checker.check_model(graph.model, full_check=True)
    assert np.allclose(result(contract), before, atol=1e-5)
    return graph, contract.stages, {outcome.name: outcome for outcome in outcomes}


def with_tail(tail, colours):
    return through_the_passes(Net(lambda x, a: tail(x, a(x)), conv(colours, 9 * colours)), colours)


@pytest.mark.parametrize("colours", [1, 3])
@pytest.mark.parametrize("case", TAILS)
def test_the_tail_moves_to_the_host(case, colours):
    tail, expected = TAILS[case]
    graph, stages, _ = with_tail(tail, colours)
    settings = stages.settings
    assert stages.version == 1
    assert ops(graph) == ["Conv", "Clip"] if case == "clip that is free" else ops(graph) == ["Conv"]
    assert {**settings, **expected, "shuffle": 3} == settings


@pytest.mark.parametrize(
    ("tail", "reason"),
    [
        (lambda x, y: F.avg_pool2d(shuffle(y), 3, 1, 1), "come after it"),
        (lambda x, y: y.reshape(1, 1, 36, 72), "not as a pixel shuffle"),
        (lambda x, y: shuffle(y) + enlarge(x, "bilinear", align_corners=True), "neither side"),
        (lambda x, y: shuffle(y) + enlarge(x.relu(), "nearest"), "neither side"),
    ],
)
def test_a_tail_that_the_host_cannot_repeat_stays(tail, reason):
    _, stages, outcomes = with_tail(tail, 1)
    assert reason in " ".join(outcomes["tail-to-host"].declined.values())
    assert (stages.settings["shuffle"], stages.settings["skip"]) == (1, None)


LUMA = torch.tensor([0.2989, 0.587, 0.114])
GREYS = {
    "sum": lambda y: (y * LUMA.reshape(1, 3, 1, 1)).sum(1, keepdim=True),
    "mean": lambda y: y.mean(1).unsqueeze(1),
    "convolution": lambda y: F.conv2d(y, 0.86 * LUMA.reshape(1, 3, 1, 1), torch.tensor([0.06])),
    "slices": lambda y: 0.299 * y[:, :1] + 0.587 * y[:, 1:2] + 0.114 * y[:, 2:],
    "product": lambda y: (y.permute(0, 2, 3, 1) @ LUMA[:, None]).permute(0, 3, 1, 2),
    "green, clipped": lambda y: y[:, 1:2].clamp(0, 1),
}


@pytest.mark.parametrize("case", ["shuffle", "by hand", "clip", "repeat", "bilinear", "bicubic"])
@pytest.mark.parametrize("grey", GREYS)
def test_the_tail_moves_past_a_colour_conversion(grey, case):
    def forward(x, a):
        colours = x.repeat(1, 3, 1, 1)
        return GREYS[grey](TAILS[case][0](colours, a(colours)))

    graph, stages, _ = through_the_passes(Net(forward, conv(3, 27)), 1)
    assert ops(graph) == ["Conv"]
    assert stages.settings["shuffle"] == 3
    assert stages.settings["skip"] == TAILS[case][1].get("skip")


@pytest.mark.parametrize(
    ("tail", "left"),
    [
        (lambda x, y: shuffle(y).sigmoid(), ["Conv", "Sigmoid"]),
        (lambda x, y: 0.1 * shuffle(y).tanh() + enlarge(x, "nearest"), ["Conv", "Tanh", "Conv"]),
        (lambda x, y: (shuffle(y) + enlarge(4 * x - 2, "bilinear")) / 4 + 0.5, ["Conv"]),
        (lambda x, y: shuffle(y).clamp(-1, 1) / 2 + 0.5, ["Conv"]),
    ],
)
def test_steps_that_treat_each_pixel_alone_go_before_the_shuffle(tail, left):
    assert ops(with_tail(tail, 3)[0]) == left


def by_slices(x, block):
    phases = [x[..., row::block, column::block] for column in range(block) for row in range(block)]
    return torch.cat(phases, 1)


def by_convolution(x, block):
    colours = int(x.shape[1])
    kernel = np.tile(np.eye(block**2, dtype="f").reshape(-1, 1, block, block), (colours, 1, 1, 1))
    return F.conv2d(x, torch.from_numpy(kernel), stride=block, groups=colours)


def phases_first(x, block):
    blocks = x.reshape(1, -1, 12 // block, block, 24 // block, block)
    return blocks.permute(0, 3, 5, 1, 2, 4).reshape(1, -1, 12 // block, 24 // block)


def scaled(x, block):
    return F.pixel_unshuffle(x * 3, block)


@pytest.mark.parametrize(("colours", "block"), [(1, 2), (3, 2), (1, 3), (3, 4)])
@pytest.mark.parametrize(
    "head", [F.pixel_unshuffle, by_slices, by_convolution, phases_first, scaled]
)
def test_a_leading_unshuffle_moves_to_the_host(head, colours, block):
    def forward(x, a):
        return F.pixel_shuffle(a(head(x, block)), 3 * block) + enlarge(x, "bilinear")

    module = Net(forward, conv(colours * block**2, colours * 9 * block**2))
    graph, stages, _ = through_the_passes(module, colours)
    assert ops(graph) == ["Conv"]
    assert (stages.version, stages.settings["unshuffle"]) == (2, block)


def test_another_branch_still_gets_the_whole_picture():
    def forward(x, a, b):
        return shuffle(F.interpolate(a(F.pixel_unshuffle(x, 2)), scale_factor=2) * b(x))

    graph, stages, _ = through_the_passes(Net(forward, conv(4, 9), conv(1, 9)), 1)
    assert stages.settings["unshuffle"] == 2
    assert "Transpose" not in ops(graph)


def test_an_unshuffle_of_features_stays():
    module = chain(conv(1, 2), nn.ReLU(), nn.PixelUnshuffle(2), conv(8, 36), nn.PixelShuffle(6))
    graph, stages, _ = through_the_passes(module, 1)
    assert (stages.version, graph.shape(graph.inputs[0])) == (1, (1, 1, 12, 24))


@pytest.mark.parametrize("seed", range(40))
def test_any_transposed_convolution_keeps_its_result(seed):
    rng = np.random.default_rng(seed)
    stride, groups, dilation = (int(rng.choice(each)) for each in ([2, 3, 4], [1, 2], [1, 1, 2]))
    taps, padding, added = (
        rng.integers(*ends, 2).tolist() for ends in ((1, 10), (0, 5), (0, stride))
    )
    layer = nn.ConvTranspose2d(8, 4, taps, stride, padding, added, groups, seed % 3 > 0, dilation)
    full = layer(torch.zeros(1, 8, 16, 24)).shape[2:]
    top, left = (side % stride for side in full)
    is_final = seed % 4 > 0
    after = Net(lambda y: y[..., top:, left:]) if is_final else chain(nn.ReLU(), conv(4, 4))
    graph = simplified(chain(layer, after))
    apply(rewrite_transposed, graph)
    if is_final:
        assert ops(graph) == ["Conv", "DepthToSpace"]
    else:
        assert not any(attribute(graph.nodes("ConvTranspose")[0], "output_padding", []))


@pytest.mark.parametrize("taps", [3, 4, 9])
@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_a_transposed_convolution_that_works_its_padding_out(mode, taps):
    model = export(nn.ConvTranspose2d(8, 1, taps, 2))
    (node,) = model.graph.node
    (pads,) = (each for each in node.attribute if each.name == "pads")
    pads.CopyFrom(onnx.helper.make_attribute("auto_pad", mode))
    graph = Graph(model)
    apply(rewrite_transposed, graph)
    assert ops(graph) == ["Conv", "DepthToSpace"]


@pytest.mark.parametrize("size", [(120, 160), (17, 23), (5, 7), (32, 48)])
@pytest.mark.parametrize(
    ("mode", "corners"), [("bilinear", False), ("bilinear", True), ("bicubic", False)]
)
def test_a_resize_that_the_npu_lacks_becomes_convolutions(mode, corners, size):
    graph = simplified(nn.Upsample(size, mode=mode, align_corners=corners))
    apply(rewrite_resizes, graph)
    is_native = (mode, corners, size) == ("bilinear", False, (32, 48))
    assert set(ops(graph)) == ({"Resize"} if is_native else {"Transpose", "Conv"})


@pytest.mark.parametrize(
    ("mean", "left"),
    [
        (lambda x: x.sum(3, keepdim=True).sum(2, keepdim=True) / 384, ["GlobalAveragePool"]),
        (lambda x: x.mean(2).mean(2), ["GlobalAveragePool", "Reshape"]),
        (lambda x: x.sum((-1, -2), keepdim=True) / 383, ["GlobalAveragePool", "Mul"]),
        (lambda x: x.mean((2, 3), keepdim=True), ["ReduceMean"]),
        (lambda x: x.mean(3, keepdim=True).mean(1, keepdim=True), ["ReduceMean"] * 2),
    ],
)
def test_a_mean_in_steps_becomes_one_pooling(mean, left):
    graph = Graph(export(Net(mean)))
    apply(pool_means, graph)
    assert ops(graph) == left


def last(y):
    return y.permute(0, 2, 3, 1)


def test_a_tail_with_its_channels_last_moves_too():
    def tail(x, y):
        colours = last(shuffle(y)) * LUMA + last(enlarge(x, "nearest"))
        return colours.clamp(0, 1).permute(0, 3, 1, 2)

    assert ops(with_tail(tail, 3)[0]) == ["Conv"]


def test_two_transposed_convolutions_that_are_added_share_one_shuffle():
    layers = conv(3, 8), nn.ConvTranspose2d(8, 3, 9, 3, 3), nn.ConvTranspose2d(3, 3, 5, 3, 1)
    module = Net(lambda x, a, b, c: F.prelu(b(a(x).relu()) + c(x), LUMA[:1]), *layers)
    assert ops(through_the_passes(module, 3)[0]) == ["Conv", "Relu", "Conv", "Conv", "Add", "PRelu"]
