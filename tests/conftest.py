from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import NamedTuple

import pytest

from irsr.cli.main import main
from irsr.runtime import Bundle, Upscaler
from tests.standin.server import StandIn
from tests.standin.sysfs import BARE, write_tree

SHARED = Path(__file__).resolve().parents[2] / "shared"

# On a base install, such as a board's, only the runtime's tests apply.
collect_ignore = [] if find_spec("torch") else ["export", "training"]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def refused(self, *words):
        """Failed with one line that holds each of `words`."""
        messages = [line for line in self.err.splitlines() if line.startswith("irsr: ")]
        assert self.status != 0
        assert len(messages) == 1, self.err
        assert "Traceback" not in self.err
        assert all(word in self.err for word in words), self.err
        return True


@pytest.fixture
def irsr(capfd):
    def run(*arguments):
        capfd.readouterr()
        return Outcome(main([str(argument) for argument in arguments]), *capfd.readouterr())

    return run


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real thermal frames and rulers in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def upscaler():
    with Upscaler() as default:
        yield default


@pytest.fixture(scope="session")
def faithful():
    with Upscaler("faithful") as keeps_means:
        yield keeps_means


@pytest.fixture(scope="session")
def shipped():
    return Bundle.load()


def needs(*programs):
    if absent := [name for name in programs if not which(name)]:
        pytest.skip(f"needs {' and '.join(absent)}")


@pytest.fixture
def sysroot(tmp_path):
    return write_tree(tmp_path / "sysroot", BARE)


@pytest.fixture
def npu(monkeypatch, sysroot):
    """This process now runs on an RK3588 with the stand-in library."""
    needs("gcc")
    standin = StandIn()
    monkeypatch.setenv("IRSR_SYSROOT", str(sysroot))
    monkeypatch.setenv("IRSR_RKNN_LIBRARY", str(standin.library))
    yield standin
    standin.close()


def random_weights(name, path, **settings):
    """Some layers start at zero, and would hide all those before them."""
    import torch

    from irsr.models.registry import MODELS
    from irsr.models.weights import Weights

    torch.manual_seed(0)
    network = MODELS[name].create(**settings)
    spread = 0.1 if network.contract.is_burst else 0.01
    for parameter in network.parameters():
        parameter.data += spread * torch.randn_like(parameter)
        if name == "eirsr-t" and parameter.ndim == 4:  # or the signal fades within its blocks
            parameter.data *= 2.6
    for key, parameter in network.named_parameters():
        if network.contract.is_burst and key.endswith("in_proj_weight"):
            parameter.data[: 2 * parameter.shape[1]] *= 5  # or any query attends evenly
    Weights(name, network.contract.scale, network.state_dict(), {}, settings).save(path)
    return path


@pytest.fixture(scope="session")
def burst_bundles(tmp_path_factory):
    build = pytest.importorskip("irsr.export").build
    folder = tmp_path_factory.mktemp("bursts")
    weights = random_weights("piunet", folder / "a.safetensors", width=6, blocks=1)
    build("piunet", folder / "piunet.irsr", size="64x64", weights=weights, frames=3)
    build("piunet-opt", folder / "piunet-opt.irsr", size="128x96")
    return {path.stem: path for path in folder.glob("*.irsr")}
