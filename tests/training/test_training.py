import json
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch

from irsr.evaluation.degradation import degrade, through_camera
from irsr.evaluation.scoring import bicubic
from irsr.models.census import census
from irsr.models.registry import MODELS
from irsr.models.weights import CHECKPOINT, WEIGHTS, Weights, load_network
from irsr.runtime import IrsrError
from irsr.runtime.io.images import write_frames
from irsr.runtime.stages.local_range import LocalRange
from irsr.training.feeding import feed
from irsr.training.loop import schedule, train
from irsr.training.objectives import objective_for
from irsr.training.objectives.restoration import WithinRange
from irsr.training.patches import Patches
from irsr.training.recipe import Recipe
from irsr.training.soap import Soap
from tests.frames import scene

SMALL = ["--batch", "4", "--patch", "32"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    degrees = scene(seed=2, level=20, span=8, dtype=np.float32)
    degrees[:30, :30] = np.nan
    write_frames(folder / "video/a.png", [scene(level=0, span=255, dtype=np.uint8)])
    write_frames(folder / "raw/a.png", [scene(seed=1)])
    write_frames(folder / "degrees/a.tiff", [degrees])
    return folder


def same(first, second):
    a, b = Weights.load(first).tensors, Weights.load(second).tensors
    return all(torch.equal(a[name], b[name]) for name in a)


def test_a_short_run_on_mixed_frames_beats_bicubic(irsr, data, tmp_path):
    run = irsr("train", "eirsr-t-opt", data, "-o", tmp_path, "--steps", 150, *SMALL)
    assert run.out.strip() == str(tmp_path / WEIGHTS)
    assert "150/150" in run.err
    report = json.loads(irsr("eval", data, "--model", tmp_path / WEIGHTS, "--json").out)
    assert report["overall"]["worst_gain_db"] > 0.3
    assert json.loads(irsr("eval", data, "--model", tmp_path, "--json").out) == report
    assert irsr("build", tmp_path / WEIGHTS, "-o", tmp_path / "a.irsr").refused("--weights")


def test_eval_takes_a_models_name(irsr, data):
    named, bundled = (
        json.loads(irsr("eval", data, *model, "--json").out)["overall"]["gain_db"]
        for model in (["--model=eirsr-t-opt"], [])
    )
    assert named == pytest.approx(bundled, abs=0.05)  # only the bundle pads these small frames


def test_a_killed_run_resumes_to_the_same_weights(data, tmp_path, capsys):
    recipe = Recipe(steps=60, batch=2, patch=16)
    script = (
        "import sys; from pathlib import Path; from irsr.training.loop import *;"
        f"train('eirsr-t-opt', *map(Path, sys.argv[1:]), {recipe!r}, checkpoint_seconds=0)"
    )
    with subprocess.Popen([sys.executable, "-c", script, data, tmp_path / "killed"]) as child:
        while child.poll() is None and not (tmp_path / "killed" / CHECKPOINT).exists():
            time.sleep(0.005)
        child.kill()
    done = Weights.load(tmp_path / "killed" / CHECKPOINT).training["steps_done"]
    assert 0 < done < 60

    resumed = train("eirsr-t-opt", data, tmp_path / "killed", recipe)
    assert f" {done}/60" in capsys.readouterr().err.split("\r")[1]
    assert same(resumed, train("eirsr-t-opt", data, tmp_path / "whole", recipe))
    reseeded = Recipe(steps=60, batch=2, patch=16, seed=1)
    assert not same(resumed, train("eirsr-t-opt", data, tmp_path / "other", reseeded))


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("model", ["eirsr-t-opt", "piunet-opt"])
def test_workers_prepare_each_steps_own_batch_from_any_step(tmp_path, model):
    write_frames(tmp_path / "a.png", [scene(160, 160)])
    contract = MODELS[model].create(2).contract
    recipe = Recipe.for_model(model, steps=40, batch=4, patch=16, workers=3, degradation="camera")
    fed = list(feed(Patches(tmp_path, contract, recipe), range(4, 11), 3, torch.device("cpu")))
    alone = Patches(tmp_path, contract, recipe)
    for step, batch in zip(range(4, 11), fed, strict=True):
        assert all(np.array_equal(batch[name], each) for name, each in alone.batch(step).items())


def test_no_two_workers_prepare_the_same_view(data, monkeypatch):
    recipe = Recipe(steps=40, batch=4, patch=16, workers=3, degradation="camera")
    patches = Patches(data, MODELS["eirsr-t-opt"].create(2).contract, recipe)
    view, users = patches._view, {}
    for step in range(recipe.steps):
        monkeypatch.setattr(
            patches, "_view", lambda n, by=step % 3: users.setdefault(n, set()).add(by) or view(n)
        )
        patches.batch(step)
    assert len(users) > 30
    assert all(len(workers) == 1 for workers in users.values())


def test_fine_tuning_starts_from_the_weights_given(irsr, data, tmp_path):
    shipped = MODELS["eirsr-t-opt"].shipped_weights(2)["default"]
    command = (
        "train",
        "eirsr-t-opt",
        data,
        "-o",
        tmp_path,
        *SMALL,
        "--steps=2",
        "--learning-rate=1e-6",
    )
    assert irsr(*command, "--weights", "default").status == 0
    before, after = Weights.load(shipped), Weights.load(tmp_path / WEIGHTS)
    assert 0 < max((after.tensors[k] - v).abs().max() for k, v in before.tensors.items()) < 1e-4
    assert after.training["start"] == before.training
    assert irsr(*command, "--weights", tmp_path / WEIGHTS).refused("overwrite")


def test_fine_tuning_can_change_the_scale(irsr, data, tmp_path):
    shipped = MODELS["eirsr-t-opt"].shipped_weights(2)["default"]
    options = "--weights", shipped, "--scale=3", "--steps=1", "--learning-rate=1e-6", *SMALL
    assert irsr("train", "eirsr-t-opt", data, "-o", tmp_path, *options).status == 0
    before, after = (Weights.load(path).tensors for path in (shipped, tmp_path / WEIGHTS))
    assert torch.allclose(before["early.0.0.dense"], after["early.0.0.dense"], atol=1e-4)
    assert len(after["tail.dense"]) == 36


def test_two_processes_train_as_one_does_on_both_their_patches(data, tmp_path, monkeypatch):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command += ["-m", "irsr.cli", "train", "abpn", data, "-o", tmp_path / "two", "--steps=5"]
    subprocess.run([*command, "--optimiser=adam", "--device=cpu", *SMALL], check=True, timeout=200)

    recipe = Recipe.for_model("abpn", steps=5, batch=4, patch=32, optimiser="adam")
    recipe = replace(recipe, degradation="camera")
    halves = [Patches(data, MODELS["abpn"].create().contract, recipe, rank, 2) for rank in (0, 1)]
    batches = [[half.batch(step) for half in halves] for step in range(5)]
    assert not np.array_equal(batches[0][0]["input"], batches[0][1]["input"])
    joined = [{name: np.concatenate([a[name], b[name]]) for name in a} for a, b in batches]
    monkeypatch.setattr(Patches, "batch", lambda _, step: joined[step])
    one, two = (
        Weights.load(path).tensors
        for path in (train("abpn", data, tmp_path / "one", recipe), tmp_path / "two" / WEIGHTS)
    )
    assert all((one[name] - two[name]).abs().mean() < 1e-5 for name in one)


def test_soap_solves_an_ill_conditioned_fit_sooner_than_adam():
    def remaining(optimiser):
        torch.manual_seed(0)
        inputs = torch.randn(256, 12).cumsum(1)
        answer, weight = torch.randn(4, 12), torch.zeros(4, 12, requires_grad=True)
        optimiser = optimiser([weight])
        for step in range(300):
            optimiser.zero_grad()
            (inputs @ (weight - answer).T).abs().mean().backward()
            optimiser.param_groups[0]["lr"] = 0.05 * schedule(step, 300)
            optimiser.step()
        return (weight - answer).norm()

    assert remaining(Soap) < 0.1 * remaining(torch.optim.Adam)


def test_another_run_is_never_overwritten(irsr, data, tmp_path):
    command = "train", "eirsr-t-opt", data, "-o", tmp_path, *SMALL
    assert irsr(*command, "--steps", 2).status == 0
    assert irsr(*command, "--steps", 3).refused("steps was 2")
    (tmp_path / CHECKPOINT).unlink()
    assert irsr(*command, "--steps", 2).refused("overwritten")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--patch", 20], "multiple of 16"),
        (["--patch", 96], "smaller --patch"),
        (["--share", "rwa=2"], "degrees, raw, video"),
        (["--steps", 0], "positive"),
        (["--workers", 0], "positive"),
        (["--scale", 7], "x7"),
    ],
)
def test_mistakes_are_named(irsr, data, tmp_path, arguments, words):
    assert irsr("train", "eirsr-t-opt", data, "-o", tmp_path / "run", *arguments).refused(words)
    assert not (tmp_path / "run").exists()


def test_a_share_of_zero_leaves_a_source_out(data):
    patches = Patches(data, MODELS["abpn"].create(2).contract, Recipe(shares={"raw": 0}))
    assert set(patches.summary()) == {"degrees", "video"}


def test_finishing_the_target_gives_the_truth():
    objective = objective_for(MODELS["eirsr-t-opt"].create(2).contract, Recipe())
    stages = objective.stages
    low, truth = degrade(scene(128, 96), 2)
    example = objective.example(low[None], truth, np.random.default_rng(0))
    (finished,) = stages.finish([[example["target"]]], stages.prepare(low[None]))
    error = np.abs(finished - truth)
    LocalRange.of(low).clip(truth)
    assert np.abs(finished - truth).max() < 0.01 < error.max()


@pytest.mark.parametrize("scale", [2, 3])
@pytest.mark.parametrize("faithful", [False, True])
def test_the_loss_sees_what_the_host_returns(faithful, scale):
    contract = MODELS["eirsr-t-opt"].create(scale, faithful=faithful).contract
    objective, rng = objective_for(contract, Recipe()), np.random.default_rng(0)
    stages = objective.stages
    low, truth = through_camera(scene(64 * scale, 48 * scale, level=0, dtype="f4"), scale, rng)
    example = objective.example(low[None], truth, rng)
    output = rng.normal(0, 0.5, example["target"].shape).astype(np.float32)
    (finished,) = stages.finish([[output]], stages.prepare(low[None]))
    expected = np.linalg.norm(finished - truth) / np.linalg.norm(bicubic(low, scale) - truth)
    batch = {k: torch.from_numpy(v) for k, v in example.items()}
    loss = objective.loss([torch.from_numpy(output)], batch, 0)
    assert loss.item() == pytest.approx(expected, rel=0.02)


def test_no_gradient_pushes_an_output_further_past_its_limit():
    output = torch.full((1, 1, 1, 2), 2.0, requires_grad=True)
    one = torch.ones(1)
    batch = {"target": torch.tensor([1.5, 0]), "weight": one, "low": -one, "high": one}
    WithinRange(None, Recipe()).loss([output], batch, 0).backward()
    assert output.grad.flatten()[0] == 0 < output.grad.flatten()[1]


@pytest.mark.parametrize(("weights", "degradation"), [("enhance", "camera"), ("faithful", "pool")])
def test_a_fine_tune_uses_what_suits_it_and_resumes_alone(
    irsr, data, tmp_path, weights, degradation
):
    command = "train", "eirsr-t-opt", data, "-o", tmp_path
    assert irsr(*command, *SMALL, "--steps=1", "--scale=3", "--weights", weights).status == 0
    (tmp_path / WEIGHTS).unlink()
    assert irsr(*command).status == 0
    assert Weights.load(tmp_path / WEIGHTS).training["recipe"]["degradation"] == degradation


def test_a_fine_tune_at_a_scale_with_no_weights_starts_from_another(irsr, data, tmp_path):
    command = "train", "abpn", data, "-o", tmp_path, "--steps=1", "--patch=16", "--scale=4"
    assert irsr(*command, "--weights=faithful").refused("leave out --weights")
    assert irsr(*command, "--weights=enhance").status == 0


def test_the_rate_warms_up_then_follows_a_cosine():
    assert [round(schedule(step, 10_000), 2) for step in (0, 200, 5000, 9999)] == [0.01, 1, 0.5, 0]


def test_wrong_weights_are_refused(tmp_path):
    shipped = MODELS["eirsr-t-opt"].shipped_weights(2)["default"]
    with pytest.raises(IrsrError, match="holds eirsr-t-opt x2"):
        load_network("abpn", weights=shipped)
    (tmp_path / "cut").write_bytes(shipped.read_bytes()[:9000])
    torch.save({}, tmp_path / "pickle")
    for name in ("cut", "pickle"):
        with pytest.raises(IrsrError, match="not a whole weights file"):
            load_network("eirsr-t-opt", weights=tmp_path / name)


def test_models_lists_the_registry(irsr):
    rows = json.loads(irsr("models", "--json").out)["models"]
    assert rows == list(census()), "count again, as the top of models/census.py says"
    sizes = {row["model"]: round(row["parameters"], -2) for row in rows if row["scale"] == 2}
    assert {row["model"] for row in rows} == set(MODELS)
    assert (sizes["abpn"], sizes["ecbsr-m4c16"], sizes["quicksrnet-s"]) == (29_800, 10_100, 20_000)
    by_name = {row["model"]: row for row in rows if row["scale"] == 2}
    assert by_name["abpn"]["multiply_adds_per_pixel"] == 9 * (28 + 4 * 28 * 28 + 28 * 4 + 4 * 4)
    assert by_name["eirsr-t-opt"]["weights"] == ["default", "enhance", "faithful"]
