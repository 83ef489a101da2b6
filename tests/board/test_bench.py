import csv
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from irsr.benchmarks.rows import LABELS
from irsr.board import sensors
from irsr.board.sampling import Histogram
from irsr.runtime import DEFAULT_BUNDLE, Bundle
from irsr.runtime.contract import Size
from tests.board.conftest import script
from tests.standin.sysfs import CPU, DDR, LOADED, NPU, SENSORS, write_tree

BRIEFLY = DEFAULT_BUNDLE, "--size=640x512", "--duration", "1s", "--json"


def with_known_load(npu, sysroot):
    write_tree(sysroot, SENSORS)
    npu.set(replay=1, delay=50)
    npu.on_load(
        lambda busy: write_tree(sysroot, LOADED if busy else {k: SENSORS[k] for k in LOADED})
    )


def only_row(outcome):
    assert outcome.status == 0, outcome.err
    (row,) = json.loads(outcome.out)["rows"]
    return row


def check_known_load(row):
    seconds_a_frame = row["seconds"] / row["frames"]
    assert (row["size"], row["precision"], row["npu_ms_source"]) == ("640x512", "fp16", "measured")
    # The stand-in never returns early, and a busy machine can only make it later.
    assert 50 <= row["npu_ms"] < 75
    assert row["npu_ms"] <= row["npu_p95_ms"] <= row["npu_p99_ms"] < row["latency_p99_ms"]
    assert row["npu_estimate_ms_source"] == "estimated"
    assert row["fps_1_core"] < row["fps_2_cores"]
    assert (row["power_w"], row["idle_power_w"]) == (3.5, 2)
    assert row["energy_j"] == pytest.approx(3.5 * seconds_a_frame, rel=1e-3)
    assert (row["traffic_mb_s"], row["traffic_mb_source"]) == (6505, "estimated")
    assert row["traffic_mb"] == pytest.approx(6505 * seconds_a_frame, rel=1e-3)
    assert row["read_mb"] is None
    assert row["memory_mb"] == pytest.approx(21 + 256 * 320 * (8 + 16) * 2 / 1e6, abs=1e-3)
    assert row["available_drop_mb"] == 51.2
    conditions = row["conditions"]
    assert (conditions["npu_c"]["highest"], conditions["npu_load_percent"]["mean"]) == (63.8, 67)
    assert (conditions["npu_mhz"]["lowest"], conditions["throttled"]) == (1000, False)


def governors(sysroot):
    files = f"{NPU}/governor", f"{DDR}/governor", f"{CPU}/scaling_governor"
    return [(sysroot / name).read_text().strip() for name in files]


def test_a_known_load_on_the_board(irsr, npu, sysroot, shipped):
    npu.register(shipped)
    with_known_load(npu, sysroot)
    check_known_load(only_row(irsr("bench", *BRIEFLY)))


def test_a_known_load_through_ssh_with_pinned_clocks(irsr, board, sysroot):
    with_known_load(board.npu, sysroot)
    row = only_row(irsr("bench", *BRIEFLY, "--target", "rock", "--pin-clocks", "--layers"))
    check_known_load(row)
    assert "Total Operator" in row["layers"]
    assert (sysroot / DDR / "userspace/set_freq").read_text() == "2112000000"
    assert governors(sysroot) == ["rknpu_ondemand", "dmc_ondemand", "schedutil"]
    assert [path.name for path in board.home.iterdir()] == ["irsr-bench"]


def test_no_sensors_then_a_meters_log(irsr, npu, shipped, tmp_path):
    npu.register(shipped)
    npu.set(replay=1, delay=10)
    row = only_row(irsr("bench", *BRIEFLY, "-o", tmp_path / "run"))
    assert row["npu_ms"] >= 10
    assert (row["power_w"], row["traffic_mb"]) == (None, None)
    assert "no INA2xx" in row["power_w_note"]
    assert "memory traffic is empty: no rockchip" in irsr("bench", tmp_path / "run/table5.json").out

    start, (begin, end) = row["windows"]["idle"][0], row["windows"]["loaded"]
    readings = [f"{t:.2f},{6 if begin < t < end else 2}" for t in np.arange(start, end + 1, 0.05)]
    (tmp_path / "log.csv").write_text("\n".join(["time,power (W)", *readings]))
    again = "bench", tmp_path / "run/table5.json", "--meter", tmp_path / "log.csv"
    assert only_row(irsr(*again, "--json"))["power_w"] == 4
    assert irsr(*again, "-o", tmp_path / "run").refused("overwrite")
    assert irsr("bench", *BRIEFLY, "-o", tmp_path / "run").refused("already holds results")


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("blow", [signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_keeps_its_rows_and_restores_the_governors(
    npu, sysroot, shipped, tmp_path, blow
):
    npu.register(shipped)
    with_known_load(npu, sysroot)
    before = governors(sysroot)
    command = [sys.executable, "-m", "irsr.cli", "bench", DEFAULT_BUNDLE, *BRIEFLY, "--pin-clocks"]
    with subprocess.Popen([*command, "-o", tmp_path / "run"], stdout=subprocess.PIPE) as bench:
        wait_for(
            lambda: (
                (tmp_path / "run/table5.json").exists() and governors(sysroot) == ["userspace"] * 3
            )
        )
        bench.send_signal(blow)
        printed = bench.stdout.read()
    wait_for(lambda: governors(sysroot) == before)
    assert len(json.loads((tmp_path / "run/table5.json").read_text())["rows"]) == 1
    assert blow == signal.SIGKILL or len(json.loads(printed)["rows"]) == 1


def test_stopping_the_host_stops_the_board(board, sysroot):
    with_known_load(board.npu, sysroot)
    before = governors(sysroot)
    command = [sys.executable, "-m", "irsr.cli", "bench", DEFAULT_BUNDLE, "--target", "rock"]
    with subprocess.Popen([*command, "--duration", "10m", "--pin-clocks"]) as bench:
        wait_for(lambda: governors(sysroot) == ["userspace"] * 3)
        bench.terminate()
    wait_for(lambda: governors(sysroot) == before)


def test_with_no_board_the_npu_is_estimated_in_every_format(irsr, shipped, tmp_path):
    named = structs.replace(shipped.manifest, model="=cmd|<b>$x^$")
    replace(shipped, manifest=named).save(tmp_path / "a.irsr")
    briefly = "--size=640x512", "--duration=0.1"
    outcome = irsr("bench", tmp_path / "a.irsr", *briefly, "-o", tmp_path / "run")
    assert f"{shipped.manifest.estimate.npu_ms:.1f} (e)" in outcome.out
    (row,) = json.loads((tmp_path / "run/table5.json").read_text())["rows"]
    assert row["npu_low_ms"] < row["npu_ms"] < row["npu_high_ms"]
    assert row["power_w"] is None
    measured = {name for name in LABELS if row.get(f"{name}_source") == "measured"}
    assert measured == {"prepare_ms", "finish_ms", "clean_up_ms", "onnxruntime_ms"}
    (line,) = csv.DictReader((tmp_path / "run/table5.csv").read_text().splitlines())
    assert (line["model"], line["power_w"], line["npu_ms_source"]) == (
        "'=cmd|<b>$x^$",
        "",
        "estimated",
    )
    assert r"=cmd\|\<b\>" in (tmp_path / "run/table5.md").read_text()
    assert irsr("bench", DEFAULT_BUNDLE, "--pin-clocks").refused("need a board")


@pytest.mark.parametrize(("npu_ms", "limit"), [(0.001, "host"), (1e5, "npu")])
def test_estimated_frame_rates_are_held_to_the_slower_side(irsr, shipped, tmp_path, npu_ms, limit):
    (small,) = shipped.by_size([Size(160, 120)])
    estimate = structs.replace(small.manifest.estimate, npu_ms=npu_ms)
    replace(small, manifest=structs.replace(small.manifest, estimate=estimate)).save(
        tmp_path / "a.irsr"
    )
    row = only_row(irsr("bench", tmp_path / "a.irsr", "--duration=0.05", "--json"))
    rates = {"host": 1000 / (row["prepare_ms"] + row["finish_ms"]), "npu": 2.51 * 1000 / npu_ms}
    assert row["fps_1_core"] <= row["fps_3_cores"] == pytest.approx(rates[limit], rel=1e-3)


def test_better_sensors_are_preferred(npu, sysroot, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    rails = {
        "name": "ina3221",
        "in1_input": "3300",
        "curr1_input": "100",
        "in2_input": "5000",
        "curr2_input": "900",
    }
    write_tree(sysroot, {f"sys/class/hwmon/hwmon1/{name}": text for name, text in rails.items()})
    write_tree(sysroot, {f"{DDR}/governor": "userspace", f"{DDR}/load": "11@396000000Hz"})
    write_tree(
        sysroot,
        {
            f"sys/class/thermal/cooling_device1/{k}": v
            for k, v in [("type", "cpufreq-cpu4"), ("cur_state", "2")]
        },
    )
    found, _ = sensors.discover()
    assert found["power"].read() == {"power_w": 4.5}
    assert found["throttling"].read() == {"throttled": 1}

    script(
        tmp_path / "bin/rk-msch-probe-for-user-64bit",
        "echo 'recorded LOAD: max 900.00MB/s(2.66%), min 900.00MB/s(2.66%), avg 900.00MB/s(2.66%)'\n"
        "echo '    RD:    700.00MB/s(2.07%),   175.00MB/s(2.07%)'\n"
        "echo '    WR:    200.00MB/s(0.59%),    50.00MB/s(0.59%)'",
    )
    expected = {"read_mb_s": 700, "write_mb_s": 200, "traffic_mb_s": 900}
    assert sensors.discover()[0]["DDR traffic"].read() == expected

    events = "sys/bus/event_source/devices/rockchip_ddr/events"
    write_tree(
        sysroot, {f"{events}/{way}-bytes.scale": "9.536743164e-07" for way in ("read", "write")}
    )
    script(
        tmp_path / "bin/perf",
        "echo '     1000.00 MB   rockchip_ddr/read-bytes/\n  500.00 MB   rockchip_ddr/write-bytes/\n"
        "   0.500000000 seconds time elapsed' >&2",
    )
    assert sensors.discover()[0]["DDR traffic"].read()["traffic_mb_s"] == pytest.approx(
        3000 * 1.048576
    )


@pytest.mark.parametrize("percent", [50, 95, 99])
def test_the_histograms_percentiles(percent):
    values, histogram = np.random.default_rng(0).lognormal(3, 0.5, 20_000), Histogram()
    for value in values:
        histogram.add(value)
    assert histogram.percentile(percent) == pytest.approx(np.percentile(values, percent), rel=2e-3)


def test_burst_bundles_deploy_self_test_and_are_profiled(irsr, board, burst_bundles):
    """`piunet` has two outputs, frames on the batch axis, and runs longer than the duration."""
    board.npu.set(replay=1)
    for name, delay in (("piunet-opt", 20), ("piunet", 1100)):
        board.npu.register(Bundle.load(burst_bundles[name]))
        board.npu.set(delay=delay)
        row = only_row(
            irsr("bench", burst_bundles[name], "--target=rock", "--duration=0.5", "--json")
        )
        assert row["npu_ms"] >= delay
        assert row["fps_3_cores"] > 0
