"""The NPU back end against the stand-in library."""

import ctypes
import json
import os
import shutil
import signal
import threading
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from irsr.runtime import IrsrError, Upscaler
from irsr.runtime.arrays import unpack, unpacked_lines
from irsr.runtime.backends.native_tensor import NativeTensor
from irsr.runtime.backends.npu import NpuBackend
from irsr.runtime.backends.rknn_api import Layout, TensorAttributes
from irsr.runtime.bundle.archive import ANY_SIZE_ENTRY
from irsr.runtime.io.images import write_frames
from tests.frames import scene
from tests.standin.server import StandIn
from tests.standin.sysfs import write_tree


def released(npu):
    return npu.counter("contexts") == npu.counter("buffers") == 0


def test_auto_is_the_npu_and_matches_onnxruntime(npu, shipped):
    # With no graph for any size, the CPU cuts the frame into the same tiles.
    entries = {name: data for name, data in shipped.entries.items() if name != ANY_SIZE_ENTRY}
    upscaler = Upscaler(replace(shipped, entries=entries), "onnx")
    frame = scene(700, 400, dtype=np.float32)
    with Upscaler(npu.register(shipped)) as on_npu:
        assert 0 < np.abs(on_npu(frame) - upscaler(frame)).max() < 0.05
    assert released(npu)


def test_frames_spread_over_the_cores_and_come_back_in_order(npu, shipped):
    npu.set(replay=1, delay=30)
    taken = []
    frames = (taken.append(level) or np.full((64, 64), level, np.uint16) for level in range(30))
    with Upscaler(npu.register(shipped), "npu") as on_npu:
        for level, result in enumerate(on_npu.map(frames)):
            assert (result == level).all()
            assert len(taken) <= level + 6
    assert npu.counter("most_running") == 3
    # One model is loaded to ask for the versions, and one more serves all three cores.
    assert (npu.counter("models"), npu.counter("allocations")) == (2, 6)
    assert released(npu)


@pytest.mark.parametrize("cores", [1, 2, 3])
def test_the_tiles_of_one_frame_use_the_cores_asked_for(irsr, npu, shipped, tmp_path, cores):
    npu.register(shipped)
    npu.set(replay=1)
    write_frames(tmp_path / "a.png", [scene(700, 520)])
    assert (
        irsr("upscale", tmp_path / "a.png", "-o", tmp_path / "b.png", "--cores", cores).status == 0
    )
    assert np.count_nonzero(npu.counter("runs", 3)) == cores


def test_core_ids_leave_the_other_cores_free(irsr, npu, shipped, tmp_path):
    npu.register(shipped)
    npu.set(replay=1)
    write_frames(tmp_path / "a.png", [scene(700, 100)])
    command = "upscale", tmp_path / "a.png", "-o", tmp_path / "b.png", "--core-ids"
    assert irsr(*command, "1,2").status == 0
    assert [bool(runs) for runs in npu.counter("runs", 3)] == [False, True, True]
    for wrong in (["3"], ["1,1"], [""], ["1", "--cores=2"]):
        with pytest.raises(SystemExit):
            irsr(*command, *wrong)
    with pytest.raises(IrsrError, match="each once"):
        Upscaler(shipped, "npu", [])


def test_the_librarys_warnings_stay_out_of_stdout(irsr, npu, shipped, monkeypatch):
    npu.register(shipped)
    monkeypatch.setenv("RKNN_LOG_LEVEL", "1")
    outcome = irsr("verify", "--backend=npu", "--size=160x120", "--json")
    assert json.loads(outcome.out)["passed"]
    assert "W RKNN" in outcome.err


def test_the_caller_keeps_its_priority_and_its_own_stdout(npu, shipped, capfd):
    libc, before = ctypes.CDLL(None), os.nice(0)
    with Upscaler(npu.register(shipped)) as on_npu:
        on_npu(scene(64, 48))
    libc.puts(b"mine")
    libc.fflush(None)
    assert capfd.readouterr().out == "mine\n"
    if not npu.counter("renicings"):
        pytest.skip("the stand-in needs the right to raise a priority")
    assert os.nice(0) == before


def upscale_fails(irsr, tmp_path, *words):
    write_frames(tmp_path / "a.png", [scene()])
    assert irsr("upscale", tmp_path / "a.png", "-o", tmp_path / "b.png").refused(*words)
    return not (tmp_path / "b.png").exists()


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("rknn_run -1 0", "rknn_run returned -1: the NPU reported a failure"),
        ("rknn_run -2 0", "timed out"),
        ("rknn_init -13 0", "another chip"),
        ("rknn_dup_context -4 1", "out of memory"),
        ("rknn_create_mem 1 3", "out of memory"),
        ("rknn_set_core_mask -1 2", "rknn_set_core_mask"),
        ("rknn_set_io_mem -5 1", "rejected a parameter"),
        ("rknn_query -7 4", "rknn_query"),
    ],
)
def test_each_failed_call_is_named_and_frees_everything(irsr, npu, shipped, tmp_path, fault, words):
    npu.register(shipped)
    npu.set(fail=fault)
    assert upscale_fails(irsr, tmp_path, words)
    assert released(npu)


def test_an_older_library_is_trusted_once_it_has_passed_the_self_test(
    irsr, npu, shipped, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    npu.register(shipped)
    npu.set(version="2.0.0b0 (35a6907d79@2024-03-24T10:31:14)", garble=0b010)
    for _ in range(2):  # a failure is not remembered as a pass
        assert upscale_fails(irsr, tmp_path, "self-test failed", "2.0.0b0 is older", "https://")
    assert released(npu)

    def runs_and_notes():
        before = sum(npu.counter("runs", 3))
        outcome = irsr("upscale", tmp_path / "a.png", "-o", tmp_path / "b.png")
        assert (outcome.status, outcome.out) == (0, "")
        return sum(npu.counter("runs", 3)) - before, outcome.err.count("is older")

    npu.set(garble=0)
    assert [runs_and_notes(), runs_and_notes()] == [(4, 1), (1, 0)]
    npu.set(version="2.3.0")
    assert runs_and_notes() == (4, 1)
    write_frames(tmp_path / "a.png", [scene(384, 288)])  # another graph
    assert runs_and_notes() == (4, 1)
    npu.set(version="2.5.0")
    assert runs_and_notes() == (1, 0)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"<!DOCTYPE html>", "GitHub's page"),
        (b"\x7fELF\x01 librknnmrt version: 2.3.2", "librknnmrt.so"),
        (b"\x7fELF\x01 librknnrt version: 2.5.0", "32-bit"),
    ],
)
def test_the_usual_wrong_downloads_are_named(irsr, npu, tmp_path, content, words):
    npu.library.write_bytes(content)
    assert upscale_fails(irsr, tmp_path, words, "/aarch64/librknnrt.so")
    assert irsr("deploy", "adb:none", "--library", npu.library).refused(words)


def test_a_library_that_is_too_old_or_missing(irsr, npu, shipped, tmp_path, monkeypatch):
    npu.register(shipped)
    npu.set(version="1.5.0")
    assert upscale_fails(irsr, tmp_path, "is version 1.5.0")
    assert released(npu)
    with closing(StandIn(version="1.4.0")) as ancient:  # which cannot even open the model
        monkeypatch.setenv("IRSR_RKNN_LIBRARY", str(ancient.library))
        assert upscale_fails(irsr, tmp_path, "is version 1.4.0")
    monkeypatch.delenv("IRSR_RKNN_LIBRARY")
    assert upscale_fails(irsr, tmp_path, "librknnrt.so is missing")


def test_why_the_device_will_not_open(irsr, npu, sysroot, tmp_path, monkeypatch):
    npu.set(fail="rknn_init -1 0")
    device = sysroot / "dev/dri/card1"
    # Tests may run as root, whom no file mode stops.
    monkeypatch.setattr(os, "access", lambda path, mode: path != device)
    assert upscale_fails(irsr, tmp_path, "card1 is denied", "usermod -aG video")
    device.unlink()
    assert upscale_fails(irsr, tmp_path, "container")
    shutil.rmtree(sysroot / "sys/class/drm")
    assert upscale_fails(irsr, tmp_path, "driver is not loaded")
    write_tree(sysroot, {"sys/bus/platform/drivers/rocket/bind": ""})
    assert upscale_fails(irsr, tmp_path, "mainline driver")


def test_ctrl_c_frees_everything(irsr, npu, shipped, tmp_path):
    npu.register(shipped)
    npu.set(replay=1, delay=300)
    for index in range(40):
        write_frames(tmp_path / f"in/{index}.png", [scene(32, 32)])

    def interrupt_once_frames_flow(main_thread):
        while not list(tmp_path.glob("out/*.png")):
            time.sleep(0.01)
        signal.pthread_kill(main_thread, signal.SIGINT)

    # A shell starts background jobs with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(
        target=interrupt_once_frames_flow, args=[threading.get_ident()], daemon=True
    ).start()
    assert irsr("upscale", tmp_path / "in", "-o", tmp_path / "out").status == 130
    assert released(npu)
    assert sum(npu.counter("runs", 3)) < 40


def test_an_upscaler_that_is_dropped_frees_everything(npu, shipped):
    Upscaler(npu.register(shipped))(scene())
    assert released(npu)


def test_a_closed_back_end_refuses_to_run(npu, shipped):
    backend = NpuBackend(npu.register(shipped))
    backend.close()
    backend.close()
    with pytest.raises(IrsrError, match="closed"):
        backend.run([np.zeros(shipped.manifest.inputs[0].shape, np.float32)])


def test_the_self_test_catches_one_bad_core(irsr, npu, shipped):
    npu.register(shipped)
    command = "verify", "--backend", "npu", "--size", "160x120"
    assert irsr(*command).status == 0
    npu.set(garble=0b100)
    assert "FAILED" in irsr(*command).out
    assert irsr(*command, "--core-ids", "0,1").status == 0


@pytest.mark.parametrize("seed", range(60))
def test_an_output_unpacks_straight_from_its_native_layout(seed):
    rng = np.random.default_rng(seed)
    block, (rows, columns) = int(rng.choice([2, 3, 4, 6, 8])), rng.integers(2, 9, 2).tolist()
    code, group = [(1, 8), (2, 16)][seed % 2]
    dims = [1, -(-(block**2) // group), rows, columns, group]
    attributes = TensorAttributes(n_dims=5, fmt=Layout.NC1HWC2, type=code, zp=-7, scale=0.5)
    attributes.dims[:5], attributes.size_with_stride = dims, 16 * dims[1] * (rows * columns + 3)
    tensor = rng.integers(-100, 100, (1, block**2, rows, columns)).astype(np.float32) / 2
    form = NativeTensor(attributes, list(tensor.shape))
    window = form.decode(form.encode(tensor))[..., 1:, :-1]
    assert np.array_equal(window, tensor[..., 1:, :-1])
    lines = np.stack(list(unpacked_lines(window, block)), axis=1)
    assert np.array_equal(lines.reshape(-1, lines.shape[2]), unpack(np.asarray(window), block))


@pytest.mark.parametrize("seed", range(60))
def test_each_value_lies_where_the_layout_says(seed):
    rng = np.random.default_rng(seed)
    shape = batch, channels, rows, columns = rng.integers(1, [3, 20, 8, 8]).tolist()
    code, layout = int(rng.integers(4)), Layout(int(rng.integers(3)))
    dtype = np.dtype(["float32", "float16", "int8", "uint8"][code])
    group = {Layout.NCHW: 1, Layout.NHWC: channels, Layout.NC1HWC2: 16 // dtype.itemsize}[layout]
    padding = 0 if layout == Layout.NCHW else int(rng.integers(3))
    pitch, groups = columns + padding, -(-channels // group) + padding * (layout == Layout.NC1HWC2)
    plane = rows * pitch if layout == Layout.NCHW else -(-rows * pitch // 4) * 4
    dims = [shape, [batch, rows, columns, channels], [batch, groups, rows, columns, group]][layout]
    attributes = TensorAttributes(n_dims=len(dims), fmt=layout, type=code, zp=3, scale=0.5)
    attributes.dims[: len(dims)], attributes.w_stride = dims, pitch
    attributes.size_with_stride = batch * groups * plane * group * dtype.itemsize

    tensor = rng.integers(0, 100, shape).astype(np.float32) / 2
    expected = np.full((batch, groups, plane, group), 0 if dtype.kind == "f" else 3, dtype)
    for (n, c, y, x), value in np.ndenumerate(tensor):
        expected[n, c // group, y * pitch + x, c % group] += dtype.type(
            value if dtype.kind == "f" else 2 * value
        )
    form = NativeTensor(attributes, shape)
    native = form.encode(tensor)
    assert native.tobytes() == expected.tobytes()
    assert np.array_equal(form.decode(native), tensor)
    attributes.size_with_stride //= 5
    with pytest.raises(IrsrError, match="does not fit"):
        NativeTensor(attributes, shape)
