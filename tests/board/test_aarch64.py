"""Two slow tests on Debian's arm64 Python under qemu-user. Run them with `pytest -m slow`."""

import os
import shutil
import subprocess
from contextlib import closing

import numpy as np
import pytest

from irsr.runtime.bundle import RKNN_ENTRY
from irsr.runtime.bundle.selftest import self_test_inputs
from irsr.runtime.io.images import read_frames, write_frames
from tests.board.conftest import arm_install, arm_python
from tests.frames import scene
from tests.standin.server import StandIn
from tests.standin.sysfs import BARE, write_tree

pytestmark = pytest.mark.slow


@pytest.fixture
def arm_npu(arm_root, shipped):
    with closing(StandIn("aarch64-linux-gnu-gcc")) as standin:
        standin.register(shipped)
        yield standin


def test_the_deployed_folder_runs_on_aarch64(irsr, board, arm_root, arm_npu, second, upscaler):
    arm_python(board.programs / "python3", arm_root)
    outcome = irsr("deploy", second, "rock", "--library", arm_npu.library)
    assert outcome.status == 0, outcome.err
    assert list(board.home.glob("irsr-runtime/parts/*/numpy/**/*aarch64-linux-gnu.so"))

    frame = scene(160, 120)
    write_frames(board.home / "a.png", [frame])
    done = board.run(board.home / "irsr-runtime/irsr", "upscale", "a.png", "-o", "b.png")
    assert done.returncode == 0, done.stderr
    assert np.abs(read_frames(board.home / "b.png")[0].astype(int) - upscaler(frame)).max() <= 1
    done = board.run(board.home / "irsr-runtime/python", "-c", "import irsr.runtime")
    assert done.returncode == 0, done.stderr


WITH_ROCKCHIPS_PACKAGE = """
import numpy
from rknnlite.api import RKNNLite

npu = RKNNLite()
assert npu.load_rknn("model.rknn") == 0 and npu.init_runtime(core_mask=RKNNLite.NPU_CORE_1) == 0
print(npu.get_sdk_version())
numpy.save("output.npy", npu.inference([numpy.load("input.npy")])[0])
npu.release()
"""


def test_rockchips_own_package_understands_the_stand_in(
    arm_root, arm_npu, shipped, upscaler, tmp_path
):
    """So the stand-in's structs are right by a witness other than our own binding."""
    arm_install(arm_root, tmp_path / "site", "rknn-toolkit-lite2==2.5.0")
    shutil.copy(arm_npu.library, arm_root / "usr/lib")
    write_tree(arm_root, BARE)

    (tensor,) = self_test_inputs(shipped)
    np.save(tmp_path / "input.npy", np.ascontiguousarray(tensor.transpose(0, 2, 3, 1)))
    (tmp_path / "model.rknn").write_bytes(shipped.entries[RKNN_ENTRY])
    command = [arm_python(tmp_path / "python3", arm_root), "-c", WITH_ROCKCHIPS_PACKAGE]
    environment = {**os.environ, "PYTHONPATH": f"{tmp_path}/site"}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "DRV: 0.9.8" in done.stdout
    assert np.allclose(
        np.load(tmp_path / "output.npy"), upscaler.backend.run([tensor])[0], atol=1e-6
    )
