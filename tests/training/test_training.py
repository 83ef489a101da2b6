import json
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

from irsr.evaluation.degradation import degrade
from irsr.models.registry import MODELS
from irsr.models.weights import Weights, load_network
from irsr.runtime import IrsrError
from irsr.runtime.images import write_frames
from irsr.runtime.stages import host_stages
from irsr.training.loop import CHECKPOINT, WEIGHTS, schedule, train
from irsr.training.patches import Patches
from irsr.training.recipe import Recipe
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
    run = irsr("train", "eirsr-t-opt", data, "-o", tmp_path, "--steps", 250, *SMALL)
    assert run.out.strip() == str(tmp_path / WEIGHTS)
    assert "250/250" in run.err
    report = json.loads(irsr("eval", data, "--model", tmp_path / WEIGHTS, "--json").out)
    assert report["overall"]["worst_gain_db"] > 0.3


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


def test_fine_tuning_starts_from_the_weights_given(irsr, data, tmp_path):
    shipped = MODELS["eirsr-t-opt"].shipped_weights(2)
    command = (
        "train",
        "eirsr-t-opt",
        data,
        "-o",
        tmp_path,
        *SMALL,
        "--steps=2",
        "--learning-rate=1e-5",
    )
    assert irsr(*command, "--weights", shipped).status == 0
    before, after = Weights.load(shipped), Weights.load(tmp_path / WEIGHTS)
    assert 0 < max((after.tensors[k] - v).abs().max() for k, v in before.tensors.items()) < 1e-4
    assert after.training["start"] == before.training
    assert irsr(*command, "--weights", tmp_path / WEIGHTS).refused("overwrite")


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
    stages = host_stages(MODELS["eirsr-t-opt"].create(2).contract)
    low, truth = degrade(scene(128, 96), 2)
    example = stages.example(low, truth, np.random.default_rng(0))
    assert np.allclose(
        stages.finish([example.target], stages.prepare(low))[0], truth, rtol=0, atol=0.01
    )
    assert np.sqrt(np.mean((example.weight * example.target) ** 2)) == pytest.approx(1, rel=1e-3)


def test_the_rate_warms_up_then_follows_a_cosine():
    assert [round(schedule(step, 10_000), 2) for step in (0, 200, 5000, 9999)] == [0.01, 1, 0.5, 0]


def test_wrong_weights_are_refused(tmp_path):
    shipped = MODELS["eirsr-t-opt"].shipped_weights(2)
    with pytest.raises(IrsrError, match="holds eirsr-t-opt x2"):
        load_network("abpn", weights=shipped)
    (tmp_path / "cut").write_bytes(shipped.read_bytes()[:9000])
    torch.save({}, tmp_path / "pickle")
    for name in ("cut", "pickle"):
        with pytest.raises(IrsrError, match="not a whole weights file"):
            load_network("eirsr-t-opt", weights=tmp_path / name)


def test_models_lists_the_registry(irsr):
    rows = json.loads(irsr("models", "--json").out)["models"]
    sizes = {row["model"]: round(row["parameters"], -2) for row in rows if row["scale"] == 2}
    assert {row["model"] for row in rows} == set(MODELS)
    assert (sizes["abpn"], sizes["ecbsr-m4c16"], sizes["quicksrnet-s"]) == (29_800, 10_100, 20_000)
