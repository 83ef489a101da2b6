"""A board on loopback: a real OpenSSH server whose logins see the stand-in and a generated sysfs."""

import getpass
import json
import os
import shlex
import socket
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from shutil import which

import pytest
from msgspec import structs

from irsr.runtime.contract import Size
from tests.conftest import needs
from tests.standin.server import StandIn
from tests.standin.sysfs import write_tree


@dataclass
class LoopbackBoard:
    npu: StandIn
    home: Path
    #: Programs here come first on the board's PATH.
    programs: Path
    known_hosts: Path
    environment: dict

    def run(self, *command):
        environment = {**os.environ, **self.environment}
        return subprocess.run(
            command, capture_output=True, text=True, env=environment, cwd=self.home
        )


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


@pytest.fixture(scope="session")
def wheel_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture
def board(tmp_path, sysroot, monkeypatch, shipped, wheel_cache):
    """Reached as the ssh alias `rock`."""
    needs("gcc", "ssh", "ssh-keygen", "/usr/sbin/sshd")
    keys, home, programs = tmp_path / "keys", tmp_path / "home", tmp_path / "programs"
    for folder in (keys, home, programs):
        folder.mkdir()
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", keys / name], check=True)
    (programs / "python3").symlink_to(Path(sys.executable).resolve())
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]

    npu = StandIn()
    npu.register(shipped)
    environment = {
        "HOME": str(home),
        "PATH": f"{programs}:/usr/bin:/bin",
        "IRSR_SYSROOT": str(sysroot),
        "LD_LIBRARY_PATH": str(npu.folder),
    }
    (keys / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {keys}/host\nAuthorizedKeysFile {keys}/user.pub\n"
        "StrictModes no\nUsePAM no\nPidFile none\nPasswordAuthentication no\n"
        f"SetEnv {' '.join(f'{name}={value}' for name, value in environment.items())}\n"
    )
    (keys / "known_hosts").write_text(f"[127.0.0.1]:{port} {(keys / 'host.pub').read_text()}")
    (keys / "config").write_text(
        f"HostName 127.0.0.1\nPort {port}\nIdentityFile {keys}/user\nIdentitiesOnly yes\n"
        f"BatchMode yes\nUserKnownHostsFile {keys}/known_hosts\nUser {getpass.getuser()}\n"
    )
    # ssh finds its configuration through the password file, so only a wrapper can give it another.
    script(
        tmp_path / "host-programs/ssh",
        f'exec {which("ssh")} -F {shlex.quote(str(keys))}/config "$@"',
    )
    monkeypatch.setenv("PATH", f"{tmp_path}/host-programs:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(wheel_cache))

    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    command = ["/usr/sbin/sshd", "-D", "-f", keys / "sshd_config", "-E", keys / "log"]
    with closing(npu), subprocess.Popen(command) as server:
        while "listening" not in ((keys / "log").read_text() if (keys / "log").exists() else ""):
            assert server.poll() is None
            time.sleep(0.01)
        yield LoopbackBoard(npu, home, programs, keys / "known_hosts", environment)
        server.terminate()


@pytest.fixture(scope="session")
def arm_root(tmp_path_factory):
    """Debian's arm64 packages, fetched with an apt state of their own and only unpacked."""
    needs("qemu-aarch64", "aarch64-linux-gnu-gcc", "apt-get", "dpkg-deb")
    state, root = tmp_path_factory.mktemp("apt"), tmp_path_factory.mktemp("arm64")
    for folder in ("lists/partial", "archives/partial"):
        (state / folder).mkdir(parents=True)
    (state / "status").touch()
    settings = [f"Dir::State={state}", f"Dir::State::status={state}/status", f"Dir::Cache={state}"]
    settings += ["APT::Architecture=arm64", "APT::Architectures=arm64", "Debug::NoLocking=1"]
    apt = ["apt-get", "-qq", *(f"-o{setting}" for setting in settings)]
    subprocess.run([*apt, "update"], check=True)
    wanted = ["--download-only", "--no-install-recommends", "python3", "libstdc++6"]
    subprocess.run([*apt, "install", *wanted], check=True)
    for package in state.glob("archives/*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, root], check=True)
    return root


def arm_python(path, root):
    path.unlink(missing_ok=True)
    script(path, f'exec qemu-aarch64 -L {root} -0 "$0" {root}/usr/bin/python3 "$@"')
    return path


def arm_install(root, folder, *requirements):
    version = (root / "usr/bin/python3").resolve().name.removeprefix("python")
    platforms = [f"--platform=manylinux{tag}_aarch64" for tag in ("2014", "_2_28")]
    pip = [sys.executable, "-m", "pip", "install", "-q", "--only-binary=:all:", "--no-compile"]
    pip += [*platforms, f"--python-version={version}", f"--target={folder}"]
    subprocess.run([*pip, *requirements], check=True)


@pytest.fixture
def second(shipped, tmp_path):
    """A bundle of the user's own."""
    path, (small,) = tmp_path / "second's bundle.irsr", shipped.by_size([Size(160, 120)])
    replace(small, manifest=structs.replace(small.manifest, model="second")).save(path)
    return path


def deployed(irsr, *arguments):
    outcome = irsr("deploy", *arguments, "--json")
    assert outcome.status == 0, outcome.err
    return json.loads(outcome.out)["targets"][0]


def live_model(board, launcher):
    done = board.run(
        launcher, "bench", "--backend=onnx", "--size=160x120", "--duration=.01", "--json"
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["rows"][0]["model"]


@pytest.fixture
def systemd(board):
    """A scripted systemctl. Returns its folder, with its `log` and a file for each property.

    A service that is started takes the ActiveState and Result in the file `fate`.
    """
    folder = board.programs.parent / "systemd"
    first = {"ActiveState": "inactive", "Result": "success", "FragmentPath": "", "log": ""}
    write_tree(folder, {**first, "fate": "inactive success\n"})
    script(board.programs / "loginctl", "")
    script(
        board.programs / "systemctl",
        f"""cd {folder}; [ "$1" = --user ] && shift
        [ "$1" = show ] && exec cat "${{3#--property=}}"
        echo "$@" >> log
        case "$1 $(cat ActiveState)" in
            restart* | "try-restart active") read state result < fate;;
            stop* | disable*) state=inactive result=success;;
            *) exit;;
        esac
        echo $state > ActiveState; echo $result > Result""",
    )
    return folder
