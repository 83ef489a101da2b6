"""The shipped weights and bundles: where they came from, and what they cost."""

import json
import os
import subprocess
from dataclasses import asdict, fields
from pathlib import Path

import numpy as np
import pytest

from irsr.cli import options
from irsr.cli.main import parser
from irsr.evaluation.scoring import evaluate
from irsr.export import build, simulate
from irsr.models.weights import Weights
from irsr.runtime import DEFAULT_BUNDLE, Bundle, Upscaler
from irsr.runtime.bundle import ONNX_ENTRY
from irsr.runtime.contract import Size
from irsr.runtime.io.images import find_images
from irsr.training.recipe import Recipe
from tests.frames import burst, scene
from tests.runtime.test_enhance import assert_within_range

SHIPPED = Path(__file__).parents[2] / "models/shipped"
LOGGER = '#!/bin/sh\n[ "$1" = train ] && echo "$@" >> calls; true\n'


def test_each_weights_file_records_the_run_that_the_recipe_asks_for(tmp_path):
    for name, script in (("irsr", LOGGER), ("cp", "#!/bin/sh\n")):
        (tmp_path / name).write_text(script)
        (tmp_path / name).chmod(0o755)
    path = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    subprocess.run(["sh", SHIPPED / "recipe.sh", "data"], cwd=tmp_path, env=path, check=True)
    calls = map(parser().parse_args, map(str.split, (tmp_path / "calls").read_text().splitlines()))
    runs = {call.output.name: call for call in calls}

    for file in SHIPPED.glob("*.safetensors"):
        training, call = Weights.load(file).training, runs[file.stem]
        while call:
            call.shares = dict(call.share)
            asked = options.given(call, *(field.name for field in fields(Recipe)))
            recorded = json.loads(json.dumps(asdict(Recipe(**training["recipe"]))))
            assert asked == {name: recorded[name] for name in asked}, file.name
            assert training["steps_done"] == recorded["steps"]
            training, call = (
                training.get("start"),
                call.weights and runs[Path(call.weights).parent.name],
            )
        assert not training


@pytest.mark.parametrize("path", sorted(DEFAULT_BUNDLE.parent.glob("*.irsr")), ids=lambda p: p.stem)
def test_each_bundle_holds_todays_weights(path):
    network = Weights.load(SHIPPED / f"{path.stem}.safetensors").network()
    given = (
        burst(640, 512, count=2)[0]
        if network.contract.is_burst
        else scene(640, 512, dtype=np.float32)
    )
    upscaler = Upscaler(path)
    assert upscaler.contract == network.contract
    assert np.abs(upscaler(given) - network.planes(given)[0]).mean() < 0.003


def test_the_default_takes_a_quarter_of_abpns_time(yardstick, tmp_path):
    assert Bundle.load().manifest.size == Size(640, 512)
    (tmp_path / "a.onnx").write_bytes(Bundle.load().entries[ONNX_ENTRY])
    for int8, most in ((False, 14.4), (True, 8.4)):
        priced = yardstick(tmp_path / "a.onnx", int8)
        assert priced["estimated_ms"] <= most
        assert not priced["cpu_ops"]


def test_int8_loses_next_to_nothing_and_keeps_the_range(shared, tmp_path):
    for path in find_images(shared / "data/val", recursive=True)[::4]:
        (tmp_path / path.name).symlink_to(path)
    bundle = build("eirsr-t-opt", size="320x256", precision="int8")
    with Upscaler(bundle, simulate) as int8, Upscaler(bundle) as exact:
        assert_within_range(int8(scene()), scene())
        before, after = (evaluate(u.planes, u.contract, tmp_path).overall for u in (exact, int8))
    assert before.gain_db - after.gain_db <= 0.05


def test_a_graph_whose_attention_would_outgrow_a_bundle_is_refused(irsr, tmp_path):
    command = "build", "eirsr-t-opt", "--size=2048x2048", "-o", tmp_path / "a.irsr"
    assert irsr(*command).refused("2.1 megapixels", "tiled")
