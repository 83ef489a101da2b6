import json

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from irsr.export import build
from irsr.export.any_size import any_size_entries
from irsr.export.from_onnx import OwnGraph
from irsr.export.passes import optimise
from irsr.models.weights import load_network
from irsr.runtime import Bundle, Upscaler
from irsr.runtime.backends.onnx import OnnxBackend
from irsr.runtime.contract import Size
from irsr.runtime.io.images import write_frames
from irsr.runtime.upscaler import upscale
from tests.export.graphs import Net, conv, export, small_upscaler
from tests.frames import scene

DYNAMIC = {"dynamic_axes": {"x": {0: "n", 2: "h", 3: "w"}}}


def in_torch(module, picture, colours=1):
    with torch.no_grad():
        batch = torch.tensor(picture, dtype=torch.float32).expand(1, colours, -1, -1)
        return module(batch)[0].mean(0).numpy()


def test_a_dynamic_rgb_graph_gives_what_it_gives_in_torch(irsr, tmp_path):
    module = small_upscaler(colours=3, scale=3)
    path = export(module, (1, 3, 8, 8), tmp_path / "my model.onnx", **DYNAMIC)
    outcome = irsr("build", path, "--size", "64x48", "-o", tmp_path / "a.irsr")
    assert outcome.status == 0
    assert "my model x3, 64x48" in outcome.out
    upscaler = Upscaler(tmp_path / "a.irsr")

    video = scene(150, 101, level=40, span=150, dtype=np.uint8)  # several tiles
    assert np.abs(upscaler(video) - 255 * in_torch(module, video / 255, 3)).max() < 0.51
    raw = scene(150, 101)
    assert np.abs(upscaler(raw) - 7000 - 300 * in_torch(module, (raw - 7000) / 300, 3)).max() < 0.51
    assert (upscaler(np.full((9, 9), 21.5, np.float32)) == 21.5).all()


def test_a_static_channels_last_graph_with_another_range(tmp_path):
    inner = small_upscaler()
    module = Net(lambda x, net: net(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1), inner)
    bundle = build(export(module, (1, 48, 64, 1), tmp_path / "a.onnx"), input_range=(-1, 1))
    assert bundle.manifest.size == (64, 48)
    assert [layer.op for layer in bundle.manifest.audit.layers] == ["ConvRelu", "Conv"]
    frame = scene(64, 48, level=-1, span=2, dtype=np.float32)
    assert np.allclose(Upscaler(bundle)(frame), in_torch(inner, frame), atol=1e-5)


def test_the_contract_follows_the_graphs_stride_and_reach(tmp_path):
    module = nn.Sequential(
        conv(1, 8, stride=2), conv(8, 8, 5, stride=2), conv(8, 64), nn.PixelShuffle(8)
    )
    path = export(module, (1, 1, 8, 8), tmp_path / "a.onnx", **DYNAMIC)
    source = OwnGraph(path, None, None).source(Size(333, 251))
    assert (source.padded_size, source.contract.scale, source.contract.overlap) == (
        (336, 252),
        2,
        9,
    )


def test_int8_is_the_same_again_from_the_bundle(irsr, tmp_path):
    path = export(small_upscaler(), (1, 1, 64, 64), tmp_path / "a.onnx")
    report = irsr("build", path, "-o", tmp_path / "a.irsr", "--precision=int8").out
    assert "baseline" in report and report.count(", ok") == 1  # onnxruntime's alone
    built = Bundle.load(tmp_path / "a.irsr").manifest
    assert {layer.precision for layer in built.audit.layers} == {"int8"}
    assert f"error {built.parity.checks[1].error:.1e}" in irsr("verify", tmp_path / "a.irsr").out


def fixed_size(x, a):
    return a(x).reshape(1, 2, 2, 8, 8).permute(0, 3, 1, 4, 2).reshape(1, 1, 16, 16)


def resized_to_64(x, a):
    return a(nn.functional.interpolate(x, size=(64, 64)))


def by_its_mean(x, a):
    return nn.functional.pixel_shuffle(a(x * x.mean((2, 3), keepdim=True)), 2)


@pytest.mark.parametrize(
    ("module", "side", "kept"),
    [
        (small_upscaler(), 32, True),
        (Net(lambda x, a: a(x).reshape(1, 1, 16, 16), conv(1, 4)), 8, False),
        (Net(resized_to_64, conv(1, 1)), 32, False),
        (Net(by_its_mean, conv(1, 4)), 32, False),
    ],
)
def test_only_a_graph_that_is_the_same_at_any_size_runs_at_any(tmp_path, module, side, kept):
    source = OwnGraph(export(module, (1, 1, side, side), tmp_path / "a.onnx"), 2, None).source(None)
    _, contract = optimise(source.graph, source.contract)
    assert bool(any_size_entries(source, contract)) == kept


def with_gelu(model, **attributes):
    """Put opset 20's Gelu in the place of the ReLU. This torch still spells it out."""
    (node,) = (each for each in model.graph.node if each.op_type == "Relu")
    node.CopyFrom(onnx.helper.make_node("Gelu", node.input, node.output, **attributes))
    model.opset_import[0].version = 20
    return model


def too_new(path):
    onnx.save(with_gelu(export(small_upscaler(), SMALL), approximate="tanh"), path)


def looped(path):
    model = export(small_upscaler(), (1, 1, 8, 8))
    next(node for node in model.graph.node if node.op_type == "Conv").input[0] = model.graph.output[
        0
    ].name
    path.write_bytes(model.SerializeToString())


SMALL = (1, 1, 8, 8)
UNFIT = {
    "No such file": lambda path: None,
    "not a whole ONNX graph": lambda path: path.write_bytes(b""),
    "not a whole ONNX": lambda path: path.write_bytes(export(conv(8, 8)).SerializeToString()[:999]),
    "its Gelu layer": too_new,
    "form a loop": looped,
    "into (1, 1, 8, 8)": lambda path: export(conv(1, 1), SMALL, path),
    "into (1, 64)": lambda path: export(nn.Flatten(), SMALL, path),
    "shape (1, 8, 16, 24)": lambda path: export(conv(8, 8), path=path),
    "2 outputs": lambda path: export(Net(lambda x: (x.relu(), x.tanh())), SMALL, path),
    "work at 8x8 but not at 64x48": lambda path: export(Net(fixed_size, conv(1, 4)), SMALL, path),
}


@pytest.mark.parametrize("words", UNFIT)
def test_an_unfit_graph_gets_one_message_and_leaves_nothing(irsr, tmp_path, monkeypatch, words):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.chdir(scratch)
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    UNFIT[words](tmp_path / "a.onnx")
    assert irsr("build", tmp_path / "a.onnx", "--size", "64x48").refused(words)
    assert not list(scratch.iterdir())


def unsorted(model):
    nodes = list(model.graph.node)[::-1]
    del model.graph.node[:]
    model.graph.node.extend(nodes)


def shapeless(model):
    for tensor in (*model.graph.input, *model.graph.output):
        tensor.type.tensor_type.ClearField("shape")


def minus_one(model):
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_value = -1


def newest(model):
    model.opset_import[0].version, model.ir_version = 23, 11


@pytest.mark.parametrize("change", [unsorted, shapeless, minus_one, newest])
def test_what_onnxruntime_reads_is_read(tmp_path, change):
    module = Net(
        lambda x, a, b, c: nn.functional.pixel_shuffle(c(b(a(x))), 2),
        conv(3, 6),
        nn.ReLU(),
        conv(6, 12),
    )
    model = with_gelu(export(module, (1, 3, 8, 8), **DYNAMIC))
    module.layers[1] = nn.GELU()
    change(model)
    (tmp_path / "a.onnx").write_bytes(model.SerializeToString())
    own = OwnGraph(tmp_path / "a.onnx", None, None)
    frame = scene(40, 30, level=0, span=1, dtype=np.float32)
    assert np.allclose(own.planes(frame)[0], in_torch(module, frame, 3), atol=1e-5)
    assert own.source(Size(40, 30)).graph.model.opset_import[0].version == 19


@pytest.mark.parametrize("block", [2, 3, 5])
def test_a_size_that_an_unshuffle_does_not_divide_is_padded(tmp_path, block):
    def forward(x, a):
        n, c, h, w = x.size()
        phases = x.view(n, c, h // block, block, w // block, block).permute(0, 1, 3, 5, 2, 4)
        return nn.functional.pixel_shuffle(
            a(phases.reshape(n, -1, h // block, w // block)), 2 * block
        )

    module = Net(forward, conv(block**2, 4 * block**2))
    path = export(module, (1, 1, 30, 30), tmp_path / "a.onnx", opset_version=11, **DYNAMIC)
    source = OwnGraph(path, None, None).source(Size(61, 31))
    _, contract = optimise(source.graph, source.contract)
    assert source.padded_size == (60 + block, 30 + block)
    frame = scene(61, 31, level=0, span=1, dtype=np.float32)
    result = upscale(frame, contract, source.padded_size, OnnxBackend(source.graph.serialised()))
    due = in_torch(module, np.pad(frame, (0, block - 1), "symmetric"))
    assert np.allclose(result, due[:62, :122], atol=1e-5)


def test_a_layer_on_the_cpu_stops_a_build_unless_it_is_allowed(irsr, tmp_path):
    module = Net(
        lambda x, a, b: nn.functional.pixel_shuffle(b(a(x).sin()), 2), conv(1, 8), conv(8, 4)
    )
    path, output = export(module, (1, 1, 48, 64), tmp_path / "a.onnx"), tmp_path / "a.irsr"
    assert irsr("build", path, "-o", output).refused("cpu-layer", "Sigmoid", "--allow-cpu-layers")
    assert not output.exists()

    outcome = irsr("build", path, "-o", output, "--allow-cpu-layers")
    audit = Bundle.load(output).manifest.audit
    (layer,) = audit.cpu_layers
    assert f"1 on the CPU (Sin): {layer.estimated_ms:.2f} ms" in outcome.out
    assert (audit.findings[0].level, audit.findings[0].rule) == ("warning", "cpu-layer")
    assert irsr("verify", output).status == 0


def test_a_nearest_resize_that_the_compiler_gives_to_the_cpu_is_rewritten(tmp_path):
    def forward(x, a, b):
        return nn.functional.pixel_shuffle(
            b(nn.functional.interpolate(a(x)[..., :83, :105], (120, 160))), 2
        )

    module = Net(forward, conv(1, 8), conv(8, 4))
    manifest = build(export(module, (1, 1, 120, 160), tmp_path / "a.onnx")).manifest
    assert [each.applied for each in manifest.passes if each.name == "resizes"] == [["/Resize"]]


def test_eval_scores_a_graph_as_it_scores_the_weights_that_it_came_from(irsr, tmp_path):
    for seed, size in enumerate([(160, 120), (128, 96)]):
        write_frames(tmp_path / f"frames/{seed}.png", [scene(*size, seed=seed)])
    module = Net(lambda x, net: 255 * net(x / 255), load_network("abpn"))
    path = export(module, SMALL, tmp_path / "a.onnx", **DYNAMIC)
    command = "eval", tmp_path / "frames", "--json", "--model"
    theirs = json.loads(irsr(*command, path, "--input-range", "0", "255").out)["overall"]
    ours = json.loads(irsr(*command, "abpn").out)["overall"]
    assert theirs["psnr_db"] == pytest.approx(ours["psnr_db"], abs=1e-3)
    assert irsr(*command, path, "--backend=npu").refused("needs a bundle")
    assert irsr(*command, "abpn", "--input-range", "0", "1").refused("for ONNX graphs")
