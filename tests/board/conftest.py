"""A board on loopback: a real OpenSSH server whose logins see the stand-in and a generated sysfs."""

import getpass
import os
import shlex
import socket
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from shutil import which

import pytest

from tests.conftest import needs
from tests.standin.server import StandIn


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
