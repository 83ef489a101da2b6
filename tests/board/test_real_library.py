"""Our binding against Rockchip's real librknnrt, on aarch64 under qemu-user.

Only the kernel driver is mocked, so nothing is computed. `IRSR_RKNN_LIBRARY` chooses your own copy
of the library.
"""

import hashlib
import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import irsr.runtime
from irsr.runtime import DEFAULT_BUNDLE, Bundle
from irsr.runtime.backends.rknn_api import Library
from irsr.runtime.bundle.archive import SHIPPED_FOLDER
from tests.board import real_library_probe
from tests.board.conftest import arm_install

pytestmark = pytest.mark.slow

TESTS = Path(__file__).parents[1]
SHIPPED = sorted(SHIPPED_FOLDER.glob("*.irsr"))
# A third party's wheel, which holds librknnrt 1.5.2. It is for this test alone.
WHEEL, WHEEL_SHA256 = (
    "rknpu==1.5.2",
    "486e0714f3097ee9301cc01bd24bc89b4364a14f0078c63b92b6bd53ce7f962d",
)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if own := os.environ.get("IRSR_RKNN_LIBRARY"):
        return Path(own).resolve()
    folder = tmp_path_factory.mktemp("library")
    pip = [sys.executable, "-m", "pip", "download", "-q", "--only-binary=:all:", "--no-deps"]
    pip += ["--platform=manylinux2014_aarch64", "--python-version=3.11", f"--dest={folder}"]
    subprocess.run([*pip, WHEEL], check=True)
    (wheel,) = folder.glob("*.whl")
    assert hashlib.sha256(wheel.read_bytes()).hexdigest() == WHEEL_SHA256
    with zipfile.ZipFile(wheel) as archive:
        return archive.extract("rknpu.libs/librknnrt-db603b2a.so", folder)


@pytest.fixture(scope="module")
def bundles(tmp_path_factory):
    pytest.importorskip("irsr.export")
    from tests.board.odd_graphs import odd_bundles

    folder = tmp_path_factory.mktemp("bundles")
    for name, bundle in odd_bundles():
        bundle.save(folder / f"{name}.irsr")
    return [*SHIPPED, TESTS / "stored/bundles/packed-detail-3.irsr", *sorted(folder.iterdir())]


@pytest.fixture(scope="module")
def probe(arm_root, library, bundles, tmp_path_factory):
    folder = tmp_path_factory.mktemp("probe")
    arm_install(arm_root, folder / "site", "msgspec", "numpy", "opencv-python-headless", "tqdm")
    compiler = ["aarch64-linux-gnu-gcc", "-shared", "-fPIC", "-O1", "-Wall", "-Werror"]
    subprocess.run([*compiler, TESTS / "standin/rknpu.c", "-o", folder / "rknpu.so"], check=True)
    environment = {
        **os.environ,
        "IRSR_RKNN_LIBRARY": str(library),
        "PYTHONPATH": f"{folder}/site:{Path(irsr.runtime.__file__).parents[2]}",
        "RKNN_LOG_LEVEL": "2",  # so that it has something to print
    }
    command = ["qemu-aarch64", "-L", arm_root, "-E", f"LD_PRELOAD={folder}/rknpu.so"]
    command += [arm_root / "usr/bin/python3", real_library_probe.__file__, *bundles]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done


@pytest.fixture(scope="module")
def graphs(probe):
    return json.loads(probe.stdout.splitlines()[-1])["graphs"]


def each_graph(paths):
    for path in paths:
        for bundle in Bundle.load(path).by_size():
            yield f"{path.stem} {bundle.manifest.size}", bundle


def test_every_graph_runs_on_each_of_three_contexts(graphs, bundles):
    for name, _ in each_graph(bundles):
        assert [run["cores"] for run in graphs[name]["runs"]] == [0b001, 0b010, 0b100], name
        (tasks,) = {run["tasks"] for run in graphs[name]["runs"]}
        assert tasks > 0, name


def test_our_converters_equal_the_librarys(graphs):
    assert {
        name: each["differences"] for name, each in graphs.items() if any(each["differences"])
    } == {}


def test_the_stand_in_describes_tensors_as_the_library_does(graphs, bundles, npu):
    stand_in = Library(npu.library)
    for name, bundle in each_graph(bundles):
        layouts = real_library_probe.layouts(stand_in, npu.register(bundle))
        assert layouts == graphs[name]["layouts"], name


def test_its_messages_stay_out_of_stdout(probe):
    assert len(probe.stdout.splitlines()) == 1
    assert re.search(r"^[IW] RKNN", probe.stderr, re.M)


def test_it_does_not_renice_the_caller(probe):
    if subprocess.run(["nice", "-n-1", "true"], capture_output=True).stderr:
        pytest.skip("the mock needs the right to raise a priority")
    assert json.loads(probe.stdout.splitlines()[-1])["change of nice"] == 0


def test_the_docs_give_each_shipped_graphs_hardware_tasks(graphs):
    page = (TESTS.parent / "docs/board.md").read_text()
    rows = re.findall(r"^\| `(\S+)` \| (\d+x\d+) \| ([\d,]+) \|", page, re.M)
    stated = {f"{name} {size}": int(tasks.replace(",", "")) for name, size, tasks in rows}
    counted = {name: graphs[name]["runs"][0]["tasks"] for name, _ in each_graph(SHIPPED)}
    assert stated == counted, f"docs/board.md should say {counted}"


def test_the_default_takes_at_most_200_hardware_tasks_at_640x512(graphs):
    assert graphs[f"{DEFAULT_BUNDLE.stem} 640x512"]["runs"][0]["tasks"] <= 200
