import numpy as np
import pytest
import torch
from torch import nn

from irsr.export import build
from irsr.export.any_size import any_size_entries
from irsr.export.from_onnx import onnx_source
from irsr.export.passes import optimise
from irsr.runtime import Bundle, Upscaler
from irsr.runtime.contract import Size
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
    source = onnx_source(path, Size(333, 251), None, (0, 1))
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
    source = onnx_source(export(module, (1, 1, side, side), tmp_path / "a.onnx"), None, 2, (0, 1))
    _, contract = optimise(source.graph, source.contract)
    assert bool(any_size_entries(source, contract)) == kept


def too_new(path):
    model = export(small_upscaler(), (1, 1, 8, 8))
    model.opset_import[0].version = 21
    path.write_bytes(model.SerializeToString())


SMALL = (1, 1, 8, 8)
UNFIT = {
    "No such file": lambda path: None,
    "not a whole ONNX graph": lambda path: path.write_bytes(b""),
    "not a whole ONNX": lambda path: path.write_bytes(export(conv(8, 8)).SerializeToString()[:999]),
    "opset 21": too_new,
    "into (1, 1, 8, 8)": lambda path: export(conv(1, 1), SMALL, path),
    "into (1, 64)": lambda path: export(nn.Flatten(), SMALL, path),
    "shape (1, 8, 16, 24)": lambda path: export(conv(8, 8), path=path),
    "2 outputs": lambda path: export(Net(lambda x: (x.relu(), x.tanh())), SMALL, path),
    "fixed at 8x8": lambda path: export(Net(fixed_size, conv(1, 4)), SMALL, path),
    "cpu-layer": lambda path: export(
        nn.Sequential(conv(1, 1), nn.UpsamplingBilinear2d(scale_factor=2)), SMALL, path
    ),
    "crashed": lambda path: export(
        nn.Sequential(conv(1, 1), nn.Upsample(scale_factor=2, mode="bicubic")), SMALL, path
    ),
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
