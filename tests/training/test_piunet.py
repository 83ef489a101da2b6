import io
import json
import os
import pickle
import zipfile

import numpy as np
import pytest
import torch

from irsr.evaluation.metrics import psnr
from irsr.evaluation.proba_v import PEAK, best_match, read_scene
from irsr.models.registry import MODELS
from irsr.models.weights import Weights, load_network
from irsr.runtime import IrsrError
from irsr.runtime.io.images import write_frames
from irsr.training.objectives.frame_stack import shift_searched
from tests.frames import block_means, burst, scene

FAMILY = [name for name, model in MODELS.items() if model.tile and name.startswith("piunet")]


def random_network(name, scale=None, **settings):
    torch.manual_seed(0)
    network = MODELS[name].create(scale, **{"width": 12, "blocks": 2, **settings})
    for key, value in network.state_dict().items():
        if value.is_floating_point():
            noise = 0.1 * torch.randn_like(value)
            value += noise.abs() if "running_var" in key else noise
    return network.eval()


def test_the_defaults_are_the_published_size():
    assert sum(each.numel() for each in MODELS["piunet"].create().parameters()) == 828_355


@pytest.mark.parametrize("frames", [2, 5])
@pytest.mark.parametrize(("name", "scale"), [(name, MODELS[name].scales[-1]) for name in FAMILY])
def test_the_deployed_form_equals_the_training_form(name, scale, frames):
    network = random_network(name, scale, frames=frames)
    inputs = torch.randn(frames, 1 + network.contract.reference, 8, 24)
    for trained, deployed in zip(network(inputs), network.deployed()(inputs)):
        assert torch.allclose(trained, deployed, atol=1e-5)
        assert trained.std() > 1e-3


@pytest.mark.parametrize("name", FAMILY)
def test_the_order_of_the_frames_changes_nothing_but_rounding(name):
    network = random_network(name, blocks=1, frames=5)
    frames, _ = burst(64, 64, count=5)
    shuffled, swapped = frames[[0, 3, 1, 4, 2]], frames[[3, 0, 1, 2, 4]]
    image, spread = network.planes(frames)
    for same in [shuffled] if network.contract.reference else [shuffled, swapped]:
        assert np.allclose(network.planes(same), [image, spread], rtol=1e-5, atol=2e-3)
    assert not network.contract.reference or np.abs(network.planes(swapped)[0] - image).max() > 1


def test_bursts_in_one_batch_do_not_mix():
    network = random_network("piunet-residual-v2", frames=3)
    inputs = torch.randn(6, 2, 8, 8)
    assert torch.allclose(network(inputs)[0][1:], network(inputs[3:])[0], atol=1e-5)


def test_the_original_checkpoint_gives_the_originals_result(shared):
    folder = shared / "data/proba-v"
    network = load_network("piunet", weights=folder / "piunet_nir.pt")
    frames, truth = read_scene(folder / "imgset0594", network.contract)
    image, spread = network.planes(frames)
    expected = np.load(folder / "imgset0594_expected.npz")
    assert np.abs(image - expected["image"]).max() < 0.1
    assert np.allclose(spread, 2**0.5 * 2353.0723 * np.exp(expected["log_scale"]), rtol=1e-3)
    assert psnr(*best_match(image, truth), PEAK) == pytest.approx(53.001, abs=1e-3)
    assert load_network("piunet", weights=folder / "piunet_nir.pt", frames=4).contract.frames == 4


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_a_foreign_checkpoint_cannot_run_code(tmp_path):
    trap, path = Trap(tmp_path / "sprung"), tmp_path / "a.pt"
    torch.save({"conv_in.weight": trap}, path)
    with pytest.raises(IrsrError, match="only tensors are allowed"):
        Weights.load(path)
    path.write_bytes(pickle.dumps(trap))
    with pytest.raises(IrsrError, match="not a plain checkpoint"):
        Weights.load(path)
    assert not (tmp_path / "sprung").exists()


def test_other_checkpoints_are_named_for_what_they_are(tmp_path):
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "a.pt")
    with pytest.raises(IrsrError, match="not a state dict of the original"):
        Weights.load(tmp_path / "a.pt")
    whole = io.BytesIO()
    torch.save({"conv_in.bias": torch.zeros(42)}, whole)
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(tmp_path / "b.pt", "w") as cut:
        for name in source.namelist():
            cut.writestr(name, source.read(name)[:8] if "/data/" in name else source.read(name))
    with pytest.raises(IrsrError, match="outside its data"):
        Weights.load(tmp_path / "b.pt")


@pytest.mark.parametrize("likelihood", [False, True])
def test_the_shift_search_equals_49_separate_losses(likelihood):
    torch.manual_seed(0)
    image, truth, log_scale = torch.randn(3, 2, 1, 14, 19)
    clear = (torch.rand(2, 1, 14, 19) > 0.2).float()

    def one(index, y, x):
        mask = clear[index, 0, y : y + 8, x : x + 13] > 0
        difference = (truth[index, 0, y : y + 8, x : x + 13] - image[index, 0, 3:-3, 3:-3])[mask]
        error, s = (difference - difference.mean()).abs(), log_scale[index, 0, 3:-3, 3:-3][mask]
        return float((s + error / s.exp() if likelihood else error).mean())

    expected = np.mean([min(one(i, y, x) for y in range(7) for x in range(7)) for i in range(2)])
    actual = shift_searched(image, truth, clear, log_scale if likelihood else None)
    assert float(actual) == pytest.approx(expected, rel=1e-5)


def test_cpsnr_forgives_a_shift_an_offset_and_clouds():
    truth = scene(60, 48, dtype=float)
    image = np.roll(truth, (2, -3), (0, 1)) + 500 + np.resize([6.5535, -6.5535], truth.shape)
    truth[10:20, 10:20] = np.nan
    assert psnr(*best_match(image, truth), PEAK) == pytest.approx(80, abs=1e-6)


def test_training_and_scoring_on_proba_v_scenes(irsr, tmp_path):
    truth = scene(96, 96, span=3000)
    folder = tmp_path / "data/NIR/imgset1"
    cloud = np.full((96, 96), 255, np.uint8)
    cloud[:30, :30] = 0
    write_frames(folder / "HR.png", [np.where(cloud, truth, 65535).astype(np.uint16)])
    write_frames(folder / "SM.png", [cloud])
    for index in range(4):
        low = block_means(np.roll(truth, index % 2, 0), 3).astype(np.uint16)
        write_frames(folder / f"LR00{index}.png", [low])
        write_frames(folder / f"QM00{index}.png", [np.full((32, 32), 255, np.uint8)])
    small = "--set=width=6", "--set=blocks=1", "--set=frames=3", "--batch", 2, "--patch", 16
    command = "train", "piunet", tmp_path / "data", "-o", tmp_path / "run", *small
    assert irsr(*command, "--scale", 2).refused("x3 scene")
    assert irsr(*command, "--steps", 150, "--learning-rate", 0.005).status == 0
    weights = tmp_path / "run/weights.safetensors"
    report = json.loads(irsr("eval", tmp_path / "data", "--model", weights, "--json").out)
    assert (report["metric"], list(report["sources"])) == ("cPSNR", ["NIR"])
    assert report["overall"]["gain_db"] > 0


@pytest.mark.parametrize("name", ["piunet-fusion", "piunet-opt"])
def test_training_on_thermal_frames_makes_its_own_bursts(irsr, tmp_path, name):
    write_frames(tmp_path / "data/a.png", [scene(200, 160)])
    small = ["--set=width=8", "--set=blocks=1", "--set=frames=3"] * (name != "piunet-opt")
    recipe = "--steps", 150, "--batch", 4, "--patch", 16, "--learning-rate", 0.004
    assert irsr("train", name, tmp_path / "data", "-o", tmp_path, *small, *recipe).status == 0
    weights, plot = tmp_path / "weights.safetensors", tmp_path / "plot.png"
    outcome = irsr("eval", tmp_path / "data", "--model", weights, "--json", "--plot", plot)
    assert json.loads(outcome.out)["overall"]["gain_db"] > 0.3
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_building_with_no_weights_or_too_large_says_so(irsr, tmp_path):
    output = "-o", tmp_path / "a.irsr"
    assert irsr("build", "piunet", *output).refused("no x3 weights ship for piunet")
    assert irsr("build", "piunet", "--size", "640x512", *output).refused("128x128", "piunet-opt")
    assert irsr("build", "eirsr-t-opt", "--frames", 3, *output).refused("no setting named 'frames'")
