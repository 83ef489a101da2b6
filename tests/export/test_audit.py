"""Each rule against the real compiler: a graph that trips it, and one that does not."""

import json

import pytest
from torch import nn
from torch.nn import functional as F  # noqa: N812

from irsr.export import audit
from irsr.models.eirsr_t_opt_v1 import RowColumnAttention
from irsr.runtime import DEFAULT_BUNDLE
from tests.export.graphs import Net, conv, export

SHAPE = (1, 32, 32, 32)


def attend(x, project, heads=1):
    """Over all pixels at once."""
    queries, keys, values = project(x).reshape(1, 3, heads, 32 // heads, -1).unbind(1)
    scores = (queries.transpose(2, 3) @ keys).softmax(-1)
    return (scores @ values.transpose(2, 3)).transpose(2, 3).reshape(x.shape)


def amplifier(gain):
    layer = conv(32, 32)
    nn.init.constant_(layer.weight, gain)
    return layer


def findings(tmp_path, module, shape=SHAPE, **options):
    return audit(export(module, shape, tmp_path / "graph.onnx"), **options).findings


def test_a_graph_that_suits_the_npu_trips_no_rule(tmp_path):
    def forward(x, first, loud, down, project):
        y = loud(first(x).relu()).relu()
        return y * F.interpolate(attend(down(y).tanh(), project, heads=2), scale_factor=4)

    layers = conv(32, 32), amplifier(10), conv(32, 32, 4, stride=4, padding=0), conv(32, 96, 1)
    assert findings(tmp_path, Net(forward, *layers)) == []


def test_the_papers_guidelines(tmp_path):
    def forward(x, odd, wide, main, side, project, narrow):
        y = wide(odd(x).relu()).relu()
        y = (main(y) + side(y)).relu()
        return F.pixel_shuffle(narrow(attend(y, project, heads=4)), 2)

    layers = (
        conv(32, 42),
        conv(42, 32, 5),
        conv(32, 32),
        conv(32, 32, 1),
        conv(32, 96, 1),
        conv(32, 4),
    )
    found = findings(tmp_path, Net(forward, *layers))
    assert {(each.rule, each.layer) for each in found} >= {
        ("channel-alignment", "/layers.0/Conv"),
        ("unusual-kernel", "/layers.1/Conv"),
        ("unfused", "/Add"),
        ("many-heads", "/Softmax"),
        ("long-attention", "/Softmax"),
        ("pixel-shuffle", "/DepthToSpace"),
    }
    assert all(each.cost and each.remedy for each in found)


@pytest.mark.parametrize(
    ("rule", "level", "module"),
    [
        ("wasted-lanes", "note", lambda: conv(32, 4)),
        (
            "unfused",
            "warning",
            lambda: Net(lambda x, a: (y := a(x)) * F.leaky_relu(y), conv(32, 32)),
        ),
        ("board-only-fault", "warning", lambda: nn.Sequential(conv(32, 32), nn.LayerNorm(32))),
        ("fp16-overflow", "error", lambda: nn.Sequential(amplifier(50), nn.ReLU(), amplifier(49))),
    ],
)
def test_the_compilers_realities(tmp_path, rule, level, module):
    assert (rule, level) in [(each.rule, each.level) for each in findings(tmp_path, module())]


def test_a_register_overflow(tmp_path):
    a_call_for_each_line = RowColumnAttention(16)
    a_call_for_each_line.query, a_call_for_each_line.value = conv(16, 16, 1), conv(16, 16, 1)
    found = findings(tmp_path, a_call_for_each_line, (1, 16, 128, 160), precision="int8")
    assert [each.rule for each in found if each.level == "error"] == ["regtask"]


def test_a_cpu_layer_fails_the_command(irsr, tmp_path):
    module = nn.Sequential(conv(32, 32), nn.Upsample(scale_factor=1.5, mode="bilinear"))
    path = export(module, SHAPE, tmp_path / "a.onnx", dynamic_axes={"x": {0: "n", 2: "h", 3: "w"}})
    outcome = irsr("audit", path, "--size", "64x48")
    assert outcome.status == 1
    assert "error [cpu-layer] /1/Resize" in outcome.out
    assert "1x32x72x96" in outcome.out


def test_the_shipped_bundle_has_no_error_or_warning(irsr, shipped):
    outcome = irsr("audit", DEFAULT_BUNDLE, "--size=640x512", "--json")
    report = json.loads(outcome.out)
    assert outcome.status == 0
    assert {each["level"] for each in report["findings"]} <= {"note"}
    for other in shipped.manifest.other_sizes:
        assert {each.level for each in other.audit.findings} <= {"note"}
    assert [layer["op"] for layer in report["layers"]].count("exSDPAttention") == 2
    total = sum(layer["estimated_ms"] for layer in report["layers"])
    assert total == pytest.approx(report["estimate"]["npu_ms"], abs=0.03)


def test_an_output_of_the_wrong_size_is_an_error(tmp_path):
    module = nn.Sequential(conv(1, 56), nn.ReLU(), nn.ConvTranspose2d(56, 1, 9, 2, 4, 1))
    (error,) = [f for f in findings(tmp_path, module, (1, 1, 120, 160)) if f.level == "error"]
    assert (error.rule, error.layer) == ("output-shape", "/2/ConvTranspose")
    assert "1x1x239x319, not 1x1x240x320" in error.problem


def test_each_remedy_fits_its_operator(tmp_path):
    def forward(x, first, deconvolution):
        y = first(x)
        parts = F.pixel_unshuffle(y, 2), deconvolution(y), F.pixel_shuffle(y, 3), y.sin()
        return *parts, y.mean(2, keepdim=True), F.interpolate(y, (50, 77), mode="bilinear")

    module = Net(forward, conv(8, 18), nn.ConvTranspose2d(18, 8, 5, 3, 1))
    found = findings(tmp_path, module, (1, 8, 120, 160))
    remedies = [each.remedy for each in found if each.rule == "cpu-layer"]
    topics = "pixel unshuffle", "ConvTranspose", "pixel shuffle", "Sigmoid", "reduce", "resize of"
    assert sorted(next(t for t in topics if t in each) for each in remedies) == sorted(topics)


def test_a_size_that_avoids_a_cpu_layer_is_named(tmp_path):
    def forward(x, first):
        return x + F.interpolate(F.avg_pool2d(first(x), 8), x.shape[2:], mode="bilinear")

    axes = {"x": {2: "h", 3: "w"}}
    path = export(Net(forward, conv(32, 32)), SHAPE, tmp_path / "a.onnx", dynamic_axes=axes)
    (error,) = audit(path, size="65x50").errors
    assert "--size 72x56" in error.remedy
