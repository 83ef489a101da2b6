import subprocess
import sys

import pytest

SIZES = ["160x120", "640x512", "1280x1024"]


@pytest.mark.parametrize("precision", ["fp16", "int8"])
@pytest.mark.parametrize("size", SIZES)
def test_the_build_command(benchmark, tmp_path, size, precision):
    command = [sys.executable, "-m", "irsr.cli", "build", "eirsr-t-opt"]
    command += ["--size", size, "--precision", precision]
    benchmark.pedantic(subprocess.check_call, [command], {"cwd": tmp_path})
    assert benchmark.stats["max"] < 60
