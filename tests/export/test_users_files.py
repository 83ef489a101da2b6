"""A build neither passes a user's frames on nor replaces a user's files."""

import numpy as np
import pytest

from irsr.export import build
from irsr.runtime import Bundle
from irsr.runtime.io.images import write_frames
from tests.frames import scene


@pytest.fixture
def folders(tmp_path):
    for seed, name in enumerate(("mine/a", "mine/b", "other/a", "other/b")):
        write_frames(tmp_path / f"{name}.png", [scene(seed=seed)])
    return tmp_path / "mine", tmp_path / "other"


def arrays(bundle):
    return {name: content for name, content in bundle.entries.items() if name.endswith(".npy")}


def test_the_simulator_asks_for_the_frames_that_an_int8_bundle_lacks(irsr, folders, small_bundle):
    mine, other = folders
    path = mine.with_name("a.irsr")
    options = "--size=80x60", "--precision=int8", "--calibration", mine
    assert irsr("build", "eirsr-t-opt", "-o", path, *options).status == 0
    assert arrays(Bundle.load(path)).keys() == arrays(small_bundle).keys()
    frames = (each.arrays("selftest/input") for each in (Bundle.load(path), small_bundle))
    assert np.array_equal(*frames)

    upscale = "upscale", mine / "a.png", "-o", path.with_name("b.png"), "--model", path
    assert irsr(*upscale).status == 0
    assert irsr(*upscale, "--backend=simulator").refused("--calibration")
    assert irsr("verify", path, "--calibration", other).refused("does not hold the frames")
    assert irsr("verify", path, "--calibration", mine).status == 0


def test_a_burst_bundles_self_test_owes_nothing_to_the_frames(folders, burst_bundles):
    own = build("piunet-opt", size="128x96", calibration=folders[0])
    assert arrays(own) == arrays(Bundle.load(burst_bundles["piunet-opt"]))


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("a.irsr", ["build", "eirsr-t-opt", "-o", "a.irsr"]),
        ("scene.tiff", ["demo", "-o", "."]),
        ("plot.png", ["eval", "mine", "--model=piunet-opt", "--plot=plot.png"]),
    ],
)
def test_other_commands_leave_a_users_file(irsr, folders, tmp_path, monkeypatch, name, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_text("mine")
    assert irsr(*command).refused(name, "--overwrite")
    assert (tmp_path / name).read_text() == "mine"
