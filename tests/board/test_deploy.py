import os
import shlex
import shutil
import subprocess
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from irsr.board.service import unit_text
from irsr.board.wheels import fetch_wheels
from irsr.runtime import DEFAULT_BUNDLE
from irsr.runtime.io.images import read_frames, write_frames
from irsr.runtime.streaming.urls import read_url
from tests.board.conftest import deployed, live_model, script
from tests.conftest import needs
from tests.frames import scene
from tests.terminal import Terminal

AWKWARD = 'it\'s a "folder"; $(touch oops) `touch oops` 100%:x'


def test_deploy_run_update_and_roll_back(irsr, board, second, upscaler):
    where = "rock", "--dir", AWKWARD
    assert irsr("deploy", "--rollback", *where).refused("no previous version")
    first = deployed(irsr, *where)
    launcher = first["launcher"]
    assert launcher == str(board.home / AWKWARD / "irsr")
    assert first["self_test"].endswith("ok")

    assert board.run(launcher, "--version").stdout == f"irsr {version('irsr')}\n"
    found = board.run(
        Path(launcher).with_name("python"), "-c", "import irsr.runtime; print(irsr.runtime)"
    )
    assert "100%:x/parts/" in found.stdout, found.stderr
    assert "run it on your computer" in board.run(launcher, "build", "abpn").stderr
    write_frames(board.home / "a.png", [scene()])
    assert board.run(launcher, "upscale", "a.png", "-o", "b.png").stderr == ""
    (result,) = read_frames(board.home / "b.png")
    assert np.abs(result.astype(int) - upscaler(scene())).max() <= 1

    assert deployed(irsr, second, *where)["sent_bytes"] == second.stat().st_size
    assert deployed(irsr, second, *where)["sent_bytes"] == 0
    assert live_model(board, launcher) == "second"
    assert deployed(irsr, "--rollback", *where)["release"] == first["release"]
    assert live_model(board, launcher) == "eirsr-t-opt"

    next(board.home.glob("*/parts/*/irsr/runtime/tiling.py")).write_text("rotten")
    assert 0 < deployed(irsr, DEFAULT_BUNDLE, *where)["sent_bytes"] < 500_000
    assert not list(board.home.parent.rglob("oops"))


def test_a_failed_deploy_leaves_the_previous_version_working(irsr, board, second):
    launcher = deployed(irsr, DEFAULT_BUNDLE, "rock")["launcher"]
    home = board.home / "irsr-runtime"
    before = sorted(home.glob("*/*"))

    def fails(*words):
        assert irsr("deploy", second, "rock").refused(*words)
        assert sorted(home.glob("*/*")) == before
        assert live_model(board, launcher) == "eirsr-t-opt"

    # Uploads go through the board's `cat`.
    script(board.programs / "cat", "head -c 100000; kill -9 $PPID")
    fails("ssh failed")
    script(board.programs / "cat", "head -c 100000; exec /bin/cat > /dev/full")
    fails("No space left")
    script(board.programs / "cat", "tr a b")
    fails("arrived damaged")
    (board.programs / "cat").unlink()
    board.npu.set(garble=0b010)
    fails("self-test failed", "FAILED")
    board.npu.set(garble=0, fail="rknn_run -2 0")
    fails("self-test failed", "timed out")


def test_a_slow_deploy_shows_progress_and_stops_at_ctrl_c(irsr, board, second):
    launcher = deployed(irsr, DEFAULT_BUNDLE, "rock")["launcher"]
    script(board.programs / "cat", "sleep 5")
    with closing(Terminal("deploy", second, "rock")) as terminal:
        assert terminal.shows("sending"), terminal.shown
        assert terminal.stops_cleanly(), terminal.shown
    assert live_model(board, launcher) == "eirsr-t-opt"
    (board.programs / "cat").unlink()

    with closing(Terminal("bench", DEFAULT_BUNDLE, "--target=rock", "--duration=1h")) as terminal:
        assert terminal.shows("measuring 160x120 on the board 00:0"), terminal.shown
        assert terminal.stops_cleanly(), terminal.shown


def test_a_disk_that_is_too_small_is_refused_before_sending(irsr, board):
    small = board.home / "small"
    small.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "none", small]).returncode:
        pytest.skip("needs the right to mount a small tmpfs")
    try:
        assert irsr("deploy", DEFAULT_BUNDLE, "rock", "--dir", small).refused("MiB needed")
    finally:
        subprocess.run(["umount", small], check=True)


def test_what_is_refused_before_anything_is_sent(irsr, board):
    (board.home / "photo.png").touch()
    assert irsr("deploy", DEFAULT_BUNDLE, "rock", "--dir", ".").refused("holds other files")
    assert irsr("deploy", DEFAULT_BUNDLE).refused("at least one target")
    assert irsr("deploy", "abpn", "rock").refused("cannot read the bundle")
    assert irsr("deploy", "--", DEFAULT_BUNDLE, "-oProxyCommand=x").refused("user@host")
    script(
        board.programs.parent / "programs/python3.new", "echo 'sh: python3: not found'; exit 127"
    )
    (board.programs / "python3.new").replace(board.programs / "python3")
    assert irsr("deploy", DEFAULT_BUNDLE, "rock").refused("no python3")
    board.known_hosts.write_text("")
    assert irsr("deploy", DEFAULT_BUNDLE, "rock").refused("Host key verification failed")
    assert [path.name for path in board.home.iterdir()] == ["photo.png"]


def test_adb_a_library_of_ones_own_and_a_service(irsr, board, sysroot, tmp_path, second, systemd):
    """The stand-in adb is as poor as an old adbd: no stdin, no exit status, CRLF line ends."""
    environment = {**board.environment, "LD_LIBRARY_PATH": ""}
    variables = shlex.join(f"{name}={value}" for name, value in environment.items())
    script(
        tmp_path / "host-programs/adb",
        f"""[ "$2" = abc123 ] || {{ echo "adb: device '$2' not found"; exit 1; }}
        [ "$3" = push ] && exec cp "$4" "$5"
        env {variables} sh -c "$4" < /dev/null 2>&1 | sed 's/$/\\r/'""",
    )
    assert irsr("deploy", DEFAULT_BUNDLE, "adb:abc123").refused("librknnrt.so is missing")

    library = "--library", board.npu.library
    outcome = irsr(
        "deploy",
        DEFAULT_BUNDLE,
        "adb:gone",
        "adb:abc123",
        *library,
        "--service",
        "upscale 'a b' -o c",
    )
    assert outcome.refused("adb:gone: adb failed")
    assert "adb:abc123: version" in outcome.out
    (unit,) = [*sysroot.rglob("irsr.service"), *board.home.glob(".config/**/irsr.service")]
    assert '/irsr" "upscale" "a b" "-o" "c"\n' in unit.read_text()
    assert irsr("doctor", "adb:abc123").status == 0

    deployed(irsr, second, "adb:abc123", *library)
    log = (systemd / "log").read_text()
    assert "enable irsr.service" in log
    assert log.endswith("try-restart irsr.service\n")


def test_a_services_url_is_kept_where_only_its_owner_can_read_it(irsr, board, sysroot, systemd):
    url = "rtsp://me:hunter2@127.0.0.1:9/a%20b?key=$x"
    for command in (f"stream {url.replace('//', '/')} -o-", f"stream {url} -o {url}"):
        outcome = irsr("deploy", "rock", "--service", command)
        assert outcome.refused("one URL")
        assert "hunter2" not in outcome.err
    assert not list(board.home.iterdir())

    outcome = irsr("deploy", "rock", "--service", f"stream --segment 1h '{url}' -o %H.mkv")
    assert outcome.status == 0, outcome.err
    assert "hunter2" not in outcome.out + outcome.err
    files = [*sysroot.glob("etc/**/*"), *board.home.glob(".config/**/*")]
    (private,) = [path for path in files if path.is_file() and b"hunter2" in path.read_bytes()]
    assert (private.stat().st_mode & 0o777, private.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert read_url(private) == url
    (unit,) = [path for path in files if path.name == "irsr.service"]
    assert f'"--segment" "1h" "--url-file={private}" "-o" "%%H.mkv"\n' in unit.read_text()

    # The deployed PyAV finds its libraries, though nothing has installed it.
    np.save(board.home / "a.npy", scene(64, 48))
    done = board.run(board.home / "irsr-runtime/irsr", "stream", "a.npy", "-o", "a.mp4")
    assert done.returncode == 0, done.stderr

    deployed(irsr, "rock", "--service")
    assert not private.exists()
    home = (board.home / "irsr-runtime").resolve()
    for path in [*home.glob("releases/*/*.*"), *home.glob("incoming/*/*")]:
        assert b"hunter2" not in path.read_bytes() or path.stat().st_mode & 0o777 == 0o600
    deployed(irsr, "--rollback", "rock")
    assert (read_url(private), private.stat().st_mode & 0o777) == (url, 0o600)
    assert "--url-file" in unit.read_text()


@pytest.mark.slow
@pytest.mark.parametrize("minor", range(9, 15))
def test_every_python_on_a_board_has_its_wheels(minor, monkeypatch, wheel_cache):
    monkeypatch.setenv("XDG_CACHE_HOME", str(wheel_cache))
    wheels = fetch_wheels({"python": [3, minor], "machine": "aarch64", "glibc": [2, 28]})
    assert [wheel for wheel in wheels if wheel.match("av-*aarch64.whl")]


def test_systemd_reads_awkward_words_back_unchanged(tmp_path):
    needs("systemd-analyze")
    (tmp_path / "irsr.service").write_text(
        unit_text(f"/{AWKWARD}/irsr", [";", "%h\\"], "default.target")
    )
    command = [shutil.which("systemd-analyze"), "verify", tmp_path / "irsr.service"]
    environment = {**os.environ, "SYSTEMD_LOG_LEVEL": "debug"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0
    (line,) = [each for each in done.stdout.splitlines() if "Command Line:" in each]
    words = [word.replace("\\$\\$", "$").replace("\\`", "`") for word in shlex.split(line)[2:]]
    assert words == ["/bin/sh", f"/{AWKWARD}/irsr", ";", "%h\\"]
