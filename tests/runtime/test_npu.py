"""The NPU back end against the stand-in library."""

import os
import shutil
import signal
import threading
import time
from contextlib import closing

import numpy as np
import pytest

from irsr.runtime import IrsrError, Upscaler
from irsr.runtime.backends.native_tensor import NativeTensor
from irsr.runtime.backends.npu import NpuBackend
from irsr.runtime.backends.rknn_api import Layout, TensorAttributes
from irsr.runtime.images import write_frames
from tests.frames import scene
from tests.standin.server import StandIn
from tests.standin.sysfs import write_tree


def released(npu):
    return npu.counter("contexts") == npu.counter("buffers") == 0


def test_auto_is_the_npu_and_matches_onnxruntime(npu, shipped, upscaler):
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
    assert (npu.counter("models"), npu.counter("allocations")) == (1, 6)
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


def test_an_old_or_missing_library(irsr, npu, shipped, tmp_path, monkeypatch):
    npu.register(shipped)
    npu.set(version="2.0.0b0 (35a6907d79@2024-03-24T10:31:14)")
    assert upscale_fails(irsr, tmp_path, "is version 2.0.0b0", "needs 2.5.0")
    assert released(npu)
    with closing(StandIn(version="1.4.0")) as ancient:  # which cannot even open the model
        monkeypatch.setenv("IRSR_RKNN_LIBRARY", str(ancient.library))
        assert upscale_fails(irsr, tmp_path, "is version 1.4.0")
    monkeypatch.delenv("IRSR_RKNN_LIBRARY")
    assert upscale_fails(irsr, tmp_path, "librknnrt.so is missing")


def test_why_the_device_will_not_open(irsr, npu, sysroot, tmp_path, monkeypatch):
    npu.set(fail="rknn_init -1 0")
    device = sysroot / "dev/dri/renderD129"
    # Tests may run as root, whom no file mode stops.
    monkeypatch.setattr(os, "access", lambda path, mode: path != device)
    assert upscale_fails(irsr, tmp_path, "renderD129 is denied", "usermod")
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
        backend.run([np.zeros((1, 4, 256, 320), np.float32)])


def test_the_self_test_catches_one_bad_core(irsr, npu, shipped):
    npu.register(shipped)
    assert irsr("verify", "--backend", "npu").status == 0
    npu.set(garble=0b100)
    assert "FAILED" in irsr("verify", "--backend", "npu").out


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
