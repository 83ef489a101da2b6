"""The shipped models on real frames, by a ruler that is not ours."""

import json
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("model", "scale", "degradation", "least_gain"),
    [
        ("enhance", 2, "camera", 2.25),
        ("enhance", 3, "camera", 1.7),
        ("enhance", 4, "camera", 1.7),
        ("enhance", 2, "pool", 0.7),
        ("faithful", 2, "pool", 1.35),
        ("faithful", 3, "pool", 1),
        ("faithful", 4, "pool", 1),
    ],
)
def test_the_shipped_models_on_real_frames(
    irsr, shared, tmp_path, model, scale, degradation, least_gain
):
    frames, options = shared / "data/val", [f"--model={model}", f"--scale={scale}"]

    def ruler(step):
        command = [sys.executable, shared / "tools/score.py", step, frames, tmp_path, options[1]]
        command += ["--camera"] * (degradation == "camera")
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    ruler("make")
    assert irsr("upscale", tmp_path / "input", "-o", tmp_path / "output", *options).status == 0
    scored = {key: float(value) for key, value in (w.split("=") for w in ruler("check").split())}
    assert scored["gain_db"] >= least_gain
    assert scored["worst_db"] > 0 or (model, degradation) == ("enhance", "pool")
    if scale == 2:
        own = irsr("eval", frames, *options, f"--degradation={degradation}", "--json").out
        assert json.loads(own)["overall"]["gain_db"] == pytest.approx(scored["gain_db"], abs=0.002)
