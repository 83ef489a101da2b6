"""Each long job shows progress on a terminal, and Ctrl-C leaves nothing behind."""

import os
from contextlib import closing

import numpy as np
import pytest

from irsr.runtime.io.images import write_frames
from tests.frames import scene
from tests.terminal import Terminal

JOBS = {
    "upscale many -o out": r"\d/2000",
    "upscale many -o out --backend simulator": r"[1-9]/2000",
    "upscale pages/a.npy -o out/a.tiff": r"\dpage",
    "upscale mosaic.npy -o out/a.tiff": r"\d/\d+ .*tile",
    "stream many -o a.mkv": r"[1-9]frame",
    "eval many": r"scoring.*[1-9]/2000",
    "eval pages": r"\dframe",
    "train eirsr-t-opt one -o run": r"training.*[1-9]/20000",
    "build quicksrnet-s --size 1280x1024 -o out/a.irsr": "rknn-toolkit2: compile 00:0",
    "verify": "rknn-toolkit2: compile 00:0",
    "bench --size 160x120 --duration 1m": "timing 160x120",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, frame = (
        tmp_path_factory.mktemp("jobs"),
        scene(640, 512, level=0, span=255, dtype=np.uint8),
    )
    write_frames(folder / "one/a.tiff", [frame])
    for name in ("many", "pages"):
        (folder / name).mkdir()
    for number in range(2000):
        os.link(folder / "one/a.tiff", folder / f"many/{number}.tiff")
    np.save(folder / "pages/a.npy", np.stack([frame] * 500))
    np.save(folder / "mosaic.npy", np.tile(frame, (16, 12)))
    return folder


@pytest.mark.parametrize("command", JOBS)
def test_progress_and_ctrl_c(folder, tmp_path, command):
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with closing(Terminal(*command.split(), cwd=folder, env=environment)) as terminal:
        assert terminal.shows(JOBS[command]), terminal.shown
        assert terminal.stops_cleanly(), terminal.shown
    left = [*tmp_path.glob("irsr*"), *folder.rglob("*.partial"), *folder.glob("out/a.*")]
    assert not left
