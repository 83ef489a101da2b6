"""What earlier releases wrote still opens. The files in tests/stored come from those releases."""

import json
import shutil
from pathlib import Path
from unittest.mock import ANY

import numpy as np
import pytest
import safetensors.torch
import torch

from irsr.models.registry import MODELS
from irsr.models.weights import CHECKPOINT, WEIGHTS, Weights, load_network
from irsr.runtime.contract import StageSpec
from irsr.runtime.io.images import write_frames

STORED = Path(__file__).parents[1] / "stored"
FRAME = (np.arange(4096).reshape(64, 64) ** 2 % 251).astype("u1")


def test_a_version_1_checkpoint_resumes_with_its_own_command(irsr, tmp_path):
    """It was stopped after 2 of 4 steps. The other file is where that release then got to."""
    write_frames(tmp_path / "data/a.png", [FRAME])
    (tmp_path / "run").mkdir()
    shutil.copy(STORED / "checkpoint-v1.safetensors", tmp_path / "run" / CHECKPOINT)
    recipe = "--steps=4", "--batch=2", "--patch=8", "--generated=0"
    assert (
        irsr("train", "ecbsr-m4c16", tmp_path / "data", "-o", tmp_path / "run", *recipe).status == 0
    )
    ours, theirs = (
        Weights.load(path).tensors
        for path in (tmp_path / "run" / WEIGHTS, STORED / "weights-v1.safetensors")
    )
    assert all(torch.allclose(ours[name], theirs[name], atol=2e-5) for name in theirs)


@pytest.mark.parametrize(("version", "stages", "planes"), [(1, 1, 40), (2, 2, 41), (3, 2, 41)])
def test_earlier_weights_of_piunet_opt_keep_their_host_stages(tmp_path, version, stages, planes):
    header = {
        "format_version": version,
        "model": "piunet-opt",
        "scale": 2,
        "training": {},
        "settings": {},
    }
    tensors = MODELS["piunet-opt"].create(stages=stages).state_dict()
    assert tensors["trunk.0.0.dense"].shape == (32, planes, 3, 3)
    safetensors.torch.save_file(tensors, tmp_path / "old", {"irsr": json.dumps(header)})
    assert load_network("piunet-opt", weights=tmp_path / "old").contract.stages.version == stages


def test_version_2_weights_of_eirsr_t_opt_keep_their_own_network():
    network = load_network("eirsr-t-opt", weights=STORED / "weights-v2.safetensors")
    assert network.contract.stages == StageSpec("packed-detail", 3, ANY)
    expected = np.load(STORED / "eirsr-t-opt-v2.npz")["result"]
    assert np.abs(network.planes(FRAME[:40, :48].astype("f4"))[0] - expected).max() < 0.01


@pytest.mark.parametrize("start", [[], ["--weights", "default"]])
def test_a_version_2_fine_tune_resumes_with_its_own_network_and_pooling(irsr, tmp_path, start):
    """It began from what then shipped as `default`, and was stopped after 2 of 4 steps."""
    stored, run = np.load(STORED / "eirsr-t-opt-v2.npz"), tmp_path / "run"
    write_frames(tmp_path / "data/a.png", [FRAME])
    run.mkdir()
    before = safetensors.torch.load_file(STORED / "weights-v2.safetensors")
    safetensors.torch.save_file(
        before, run / CHECKPOINT, {"irsr": str(stored["checkpoint_header"])}
    )
    assert irsr("train", "eirsr-t-opt", tmp_path / "data", "-o", run, *start).status == 0
    after = Weights.load(run / WEIGHTS).tensors["head.0.dense"].numpy()
    moved = np.abs(stored["resumed"] - before["head.0.dense"].numpy()).mean()
    assert np.abs(after - stored["resumed"]).mean() < moved / 20
