import importlib.util

import pytest
import torch

from irsr.export import build


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def yardstick(shared):
    spec = importlib.util.spec_from_file_location("yardstick", shared / "tools/yardstick.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.measure


@pytest.fixture(scope="session")
def small_bundle():
    return build("eirsr-t-opt", size="80x60")
