import importlib.util
import sys
from types import SimpleNamespace

import pytest
import torch

from irsr.export import build
from irsr.export.toolkit_python import toolkit_python


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def yardstick(shared):
    spec = importlib.util.spec_from_file_location("yardstick", shared / "tools/yardstick.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.sys = SimpleNamespace(executable=toolkit_python(), exit=sys.exit)
    return module.measure


@pytest.fixture(scope="session")
def small_bundle():
    return build("eirsr-t-opt", size="80x60")
