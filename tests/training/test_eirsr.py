import json

import numpy as np
import pytest
import torch

from irsr.export.from_torch import to_onnx
from irsr.models.eirsr.attention import Rctb
from irsr.models.registry import MODELS
from irsr.runtime.backends.onnx import OnnxBackend
from irsr.runtime.contract import Size
from irsr.runtime.io.images import write_frames
from irsr.training.objectives.objective import Objective
from irsr.training.recipe import Recipe
from tests.frames import scene

SWITCHES = ["ccb", "uscab", "rctb", "rows", "columns"]


def size(network):
    return sum(each.numel() for each in network.parameters())


def test_the_sizes():
    assert 250_000 < size(MODELS["eirsr"].create()) < 260_000
    assert size(MODELS["eirsr-t"].create()) < 60_000


@pytest.mark.parametrize(
    ("name", "scale", "settings"),
    [
        ("eirsr", 2, {"strips": 1}),
        ("eirsr-t", 3, {"parallel": 1}),
        ("eirsr-t", 4, {"strips": 0, "uscab": 0}),
    ],
)
def test_onnx_agrees_with_the_training_form(name, scale, settings):
    torch.manual_seed(0)
    network, frame = MODELS[name].create(scale, **settings).eval(), torch.randn(1, 1, 16, 24)
    graph = OnnxBackend(to_onnx(network, Size(24, 16)).SerializeToString())
    (output,) = graph.run([frame.numpy()])
    assert output.shape == (1, scale**2, 16, 24)
    assert np.allclose(output, network(frame).detach(), atol=1e-5)


@pytest.mark.parametrize("switch", [*SWITCHES, "parallel"])
def test_each_switch_changes_the_network(switch):
    whole = MODELS["eirsr-t"].create().eval()
    changed = MODELS["eirsr-t"].create(**{switch: switch == "parallel"}).eval()
    frame = torch.randn(1, 1, 16, 16)
    if switch in ("ccb", "uscab", "rctb"):
        assert size(changed) < size(whole)
        assert changed(frame).shape == (1, 4, 16, 16)
    else:
        changed.load_state_dict(whole.state_dict())
        assert not torch.equal(changed(frame), whole(frame))


@pytest.mark.parametrize(("strips", "lines"), [(4, [4, 5, 6, 7]), (8, [4, 5]), (0, [5])])
@pytest.mark.parametrize("rows", [True, False])
def test_attention_stays_within_its_strip(strips, lines, rows):
    block, features = Rctb(16, 2, strips, rows, not rows).eval(), torch.randn(2, 16, 16, 16)
    block(features.requires_grad_())[1, 0, 5, 5].backward()
    reached = features.grad.abs().sum(1) > 0
    assert not reached[0].any()
    assert reached[1].all(1 if rows else 0).nonzero().ravel().tolist() == lines
    assert reached.sum() == 16 * len(lines)


def test_alpha_halves_at_each_fifth():
    zero, one = torch.zeros(1), torch.ones(1)
    batch = {"target": zero, "weight": one, "cleaned": one}
    alphas = [
        Objective(None, Recipe(control=0.2)).total([zero], batch, done)
        for done in (0, 0.19, 0.2, 0.5, 0.99)
    ]
    assert alphas == pytest.approx([0.2, 0.2, 0.1, 0.05, 0.0125])


def test_it_trains_and_is_scored_in_tiles(irsr, tmp_path):
    write_frames(tmp_path / "data/a.png", [scene(200, 120)])
    recipe = "--steps=60", "--batch=4", "--patch=16", "--learning-rate=0.005", "--sharpen=0.1"
    run = irsr("train", "eirsr-t", tmp_path / "data", "-o", tmp_path, *recipe, "--set=strips=1")
    report = irsr("eval", tmp_path / "data", "--model", run.out.strip(), "--json")
    assert json.loads(report.out)["overall"]["gain_db"] > 0


@pytest.mark.parametrize("name", ["eirsr", "eirsr-t"])
def test_a_whole_frame_is_refused_with_what_can_run(irsr, tmp_path, name):
    outcome = irsr("build", name, "--size", "640x512", "-o", tmp_path / "a.irsr")
    assert outcome.refused("attends over whole strips", "48x48", "eirsr-t-opt")
