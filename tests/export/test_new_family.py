"""The manual's toy family trains, builds and runs, with no change to irsr."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from irsr.models.registry import MODELS
from irsr.runtime import Upscaler
from irsr.runtime.io.images import write_frames
from irsr.runtime.stages.family import FAMILIES
from tests.frames import scene


@pytest.fixture
def toy():
    page = (Path(__file__).parents[2] / "docs/extending.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), {"__name__": __name__})
    yield
    del MODELS["toy"], FAMILIES["toy", 1]


def test_a_new_family_needs_only_its_stages_its_objective_and_a_model(irsr, toy, tmp_path):
    data, run, bundle = tmp_path / "data", tmp_path / "run", tmp_path / "toy.irsr"
    write_frames(data / "a.png", [frame := scene(200, 160)])
    recipe = "--steps=150", "--batch=4", "--patch=24", "--degradation=pool", "--learning-rate=0.01"
    assert irsr("train", "toy", data, "-o", run, *recipe).status == 0
    built = irsr("build", "toy", "--weights", run, "--size=96x64", "-o", bundle)
    assert "all on the NPU" in built.out
    report = json.loads(irsr("eval", data, "--model", bundle, "--degradation=pool", "--json").out)
    assert report["overall"]["gain_db"] > 0
    result = Upscaler(bundle)(frame)  # in several tiles
    assert (result.shape, result.dtype) == ((320, 400), np.uint16)
