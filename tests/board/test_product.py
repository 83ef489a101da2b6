"""A deployed irsr beside its owner's own programs, services and other deploys."""

import grp
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from irsr.board import releases
from irsr.runtime import Upscaler
from irsr.runtime.bundle import Bundle
from irsr.runtime.bundle.archive import SHIPPED_FOLDER
from irsr.runtime.io.images import read_frames, write_frames
from tests.board.conftest import deployed, live_model, script
from tests.conftest import needs
from tests.frames import scene

MANUAL = (Path(__file__).parents[2] / "docs/board.md").read_text()


def example(language):
    (text,) = re.findall(rf"```{language}\n(.*?)```", MANUAL, re.S)
    return text


def test_a_stock_image_needs_only_the_video_group(irsr, board, sysroot, second):
    needs("setpriv")
    # Root, but with no right to pass over a file's mode.
    limited = "setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"
    if subprocess.run([*limited, "--clear-groups", "true"], capture_output=True).returncode:
        pytest.skip("needs the right to change its groups")
    groups = {"video": grp.getgrnam("video").gr_gid, "render": 60_001}
    for node, group in (("card1", "video"), ("renderD129", "render")):
        os.chown(sysroot / "dev/dri" / node, 60_000, groups[group])
        (sysroot / "dev/dri" / node).chmod(0o660)
    library = board.npu.library
    library.write_bytes(library.read_bytes().replace(b"2.5.0 (stand-in)", b"2.3.0 (stand-in)"))

    def log_in_as_member_of(group):
        (board.programs / "python3").unlink()
        words = [*limited, f"--groups={groups[group]}", str(Path(sys.executable).resolve())]
        script(board.programs / "python3", f'exec {shlex.join(words)} "$@"')

    log_in_as_member_of("render")
    assert irsr("deploy", second, "rock").refused("card1 is denied", "usermod -aG video $USER")
    outcome = irsr("doctor", "rock", "--json")
    assert (outcome.status, "usermod -aG video" in outcome.out) == (1, True)

    log_in_as_member_of("video")
    outcome = irsr("deploy", second, "rock")
    assert outcome.status == 0, outcome.err
    assert "librknnrt 2.3.0 is older" in outcome.out
    outcome = irsr("doctor", "rock", "--json")
    statuses = {each["check"]: each["status"] for each in json.loads(outcome.out)["checks"]}
    assert (outcome.status, statuses["librknnrt"], statuses["device"]) == (0, "note", "ok")


def test_the_choice_of_model_is_named_and_kept(irsr, board, second):
    for name in ("eirsr-t-opt-x2-faithful", "eirsr-t-opt-x3-faithful", "eirsr-t-opt-x3"):
        board.npu.register(Bundle.load(SHIPPED_FOLDER / f"{name}.irsr"))
    board.npu.set(replay=1)
    home = board.home / "irsr-runtime"
    faithful = deployed(irsr, "rock", "--model=faithful")
    assert faithful["model"]["file"] == "eirsr-t-opt-x2-faithful.irsr"
    again = deployed(irsr, "rock")
    assert (again["release"], again["sent_bytes"]) == (faithful["release"], 0)

    def stages_and_scale(arguments=""):
        code = f"from irsr.runtime import Upscaler; c = Upscaler({arguments}).contract"
        done = board.run(home / "python", "-c", f"{code}; print(c.stages.name, c.scale)")
        return done.stdout.strip() or done.stderr

    assert stages_and_scale() == "faithful 2"
    assert stages_and_scale("scale=3") == "faithful 3"

    outcome = irsr("deploy", second, "rock")
    named = "second x2, FP16 at 160x120 (your second's bundle.irsr)"
    assert named in outcome.out
    assert named in irsr("doctor", "rock").out
    assert deployed(irsr, "rock")["model"]["name"] == live_model(board, home / "irsr") == "second"
    assert stages_and_scale() == "enhance 2"
    write_frames(board.home / "a.png", [scene(40, 30)])
    done = board.run(home / "irsr", "upscale", "a.png", "-ob.png", "--model=enhance", "--scale=3")
    assert done.returncode == 0, done.stderr
    assert read_frames(board.home / "b.png")[0].shape == (90, 120)

    deployed(irsr, "--rollback", "rock")
    assert stages_and_scale() == "faithful 2"


@pytest.mark.parametrize(
    ("checksum", "is_kept"),
    [("a0b33796e3ef0249665daabdab023a7bbc6be44a26210d187b6c7729be09f515", False), ("0" * 64, True)],
)
def test_the_default_that_0_3_0_deployed_is_not_taken_for_the_users_own(
    tmp_path, checksum, is_kept
):
    part = {"name": "eirsr-t-opt-x2.irsr", "sha256": checksum, "bytes": 1, "variable": "IRSR_MODEL"}
    (tmp_path / "parts.json").write_text(json.dumps([part]))
    assert releases.own_bundle(tmp_path) == [part] * is_kept


def test_the_manuals_programs_run(irsr, board, second):
    needs("g++")
    graphs = pytest.importorskip("tests.export.graphs")
    deployed(irsr, second, "rock")
    frame = scene(160, 120)
    (board.home / "camera").write_bytes(frame.tobytes() * 3)
    expected = Upscaler(second, "onnx")(frame)

    def with_a_file_for_the_camera(language):
        return example(language).replace("/dev/video0 --preset lepton", "camera --size 160x120")

    brightest = graphs.Net(lambda x: x.amax())
    graphs.export(brightest, (1, 1, 240, 320), board.home / "detector.onnx")
    np.save(board.home / "frames.npy", np.stack([frame] * 3))
    (board.home / "detect.py").write_text(example("py"))
    done = board.run(board.home / "irsr-runtime/python", "detect.py")
    assert done.returncode == 0, done.stderr
    assert list(map(float, done.stdout.split())) == pytest.approx([expected.max()] * 3, abs=1)

    (board.home / "reader.cpp").write_text(with_a_file_for_the_camera("cpp"))
    assert board.run("g++", "-Wall", "-Werror", "reader.cpp", "-o", "reader").stderr == ""
    done = board.run("./reader")
    assert done.returncode == 0, done.stderr
    assert list(map(float, done.stdout.split())) == pytest.approx([expected.max()] * 3, abs=1)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("irsr stream /dev/video0 --serve", "invalid choice"),
        ("stream /dev/video0 --serve --pallete ironbow", "--pallete"),
        ("stream /dev/video0", "where the frames should go"),
        ("stream /dev/video0 --serve --preset bosun", "no preset"),
        ("stream /dev/video0 --serve --history 99", "from 1 (off) to 32"),
        ("stream /dev/video0 --serve --sharpen 3", "from 0 to 2"),
        ("stream /dev/video0 -o -", "no pipe"),
        ("build abpn", "your computer"),
        ("stream --help", "only prints"),
        ("", "required"),
    ],
)
def test_a_services_command_is_checked_before_any_board_is_reached(irsr, command, words):
    outcome = irsr("deploy", "adb:none", "--service", command)
    assert outcome.refused("--service cannot run", words)
    assert outcome.out == ""


def test_a_service_must_stay_up_and_rolls_back_with_its_version(
    irsr, board, sysroot, second, systemd
):
    base = (
        sysroot / "etc/systemd/system" if os.geteuid() == 0 else board.home / ".config/systemd/user"
    )
    unit, current = base / "irsr.service", board.home / "irsr-runtime/current"
    serve = second, "rock", "--service", "stream /dev/video0 --serve"
    base.mkdir(parents=True)
    unit.write_text("[Service]\nExecStart=/opt/mine\n")
    assert irsr("deploy", *serve).refused("did not write")
    assert unit.read_text().endswith("/opt/mine\n")
    (systemd / "FragmentPath").write_text(str(unit.replace(systemd / "packaged.service")))
    assert irsr("deploy", *serve).refused("did not write", "packaged.service")
    (systemd / "FragmentPath").write_text("")
    assert not current.parent.exists()

    plain = deployed(irsr, second, "rock")
    (systemd / "fate").write_text("active success\n")
    serving, text = deployed(irsr, *serve), unit.read_text()

    (systemd / "fate").write_text("activating exit-code\n")
    assert irsr("deploy", "rock", "--model=enhance").refused("undone", "did not stay up")
    assert irsr("deploy", *serve[:3], "stream /dev/video9 --serve").refused("did not stay up")
    assert (unit.read_text(), current.resolve().name) == (text, serving["release"])
    assert (systemd / "log").read_text().endswith("\nrestart irsr.service\n")

    (systemd / "fate").write_text("active success\n")
    assert deployed(irsr, "--rollback", "rock")["release"] == plain["release"]
    assert (unit.exists(), (systemd / "ActiveState").read_text()) == (False, "inactive\n")
    deployed(irsr, "--rollback", "rock")
    assert (unit.read_text(), (systemd / "ActiveState").read_text()) == (text, "active\n")


def test_a_deploy_that_starts_and_ends_during_anothers_upload(irsr, board, second):
    # The first upload of all waits, halfway, for the file `go`.
    script(
        board.programs / "cat",
        """dd bs=1 count=1000 2> /dev/null
        if mkdir ~/waiting 2> /dev/null; then until [ -e ~/go ]; do sleep 0.1; done; fi
        exec /bin/cat""",
    )
    other = shutil.copy(second, board.home / "other.irsr")
    command = [sys.executable, "-m", "irsr.cli", "deploy", other, "rock"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as slow:
        try:
            while not (board.home / "waiting").exists():
                assert slow.poll() is None
                time.sleep(0.05)
            quick = deployed(irsr, second, "rock")
        finally:
            (board.home / "go").touch()
    assert slow.returncode == 0
    assert "your other.irsr" in irsr("doctor", "rock").out
    assert (board.home / "irsr-runtime/previous").resolve().name == quick["release"]
    assert not list(board.home.glob("irsr-runtime/incoming/*"))
