"""A row of Table 5: flat fields, where each figure has a `_source` and may have a `_note`."""

from __future__ import annotations

import platform
import re
from pathlib import Path
from typing import Any

from irsr.board.profiler import Profile, Timings
from irsr.runtime import system
from irsr.runtime.bundle import Manifest

Row = dict[str, Any]

#: Every figure, in the order shown.
LABELS = {
    "npu_ms": "NPU time, ms",
    "npu_p95_ms": "  95th percentile",
    "npu_p99_ms": "  99th percentile",
    "npu_estimate_ms": "  estimate",
    "npu_low_ms": "  estimate, low",
    "npu_high_ms": "  estimate, high",
    "prepare_ms": "prepare, ms",
    "copies_ms": "copies, ms",
    "finish_ms": "finish, ms",
    "onnxruntime_ms": "onnxruntime on the CPU, ms",
    "latency_ms": "whole frame, ms",
    "latency_p95_ms": "  95th percentile",
    "latency_p99_ms": "  99th percentile",
    "fps_1_core": "frames a second, 1 core",
    "fps_2_cores": "  2 cores",
    "fps_3_cores": "  3 cores",
    "memory_mb": "NPU memory, MB",
    "memory_estimate_mb": "  estimate",
    "rss_mb": "process RSS, MB",
    "available_drop_mb": "fall in MemAvailable, MB",
    "traffic_mb": "memory traffic, MB a frame",
    "read_mb": "  read",
    "write_mb": "  written",
    "traffic_estimate_mb": "  estimate, NPU alone",
    "traffic_mb_s": "memory traffic, MB/s",
    "power_w": "power above idle, W",
    "idle_power_w": "  idle",
    "energy_j": "energy, J a frame",
}
_RATES = {1: "fps_1_core", 2: "fps_2_cores", 3: "fps_3_cores"}
#: What others measured with one context a core, on other networks.
CORE_SCALING = {1: 1.0, 2: 1.83, 3: 2.51}


def put(row: Row, name: str, value: float | None, source: str | None, note: str = "") -> None:
    """With no value, `note` says why."""
    row[name] = None if value is None else float(f"{value:.5g}")
    row[f"{name}_source"] = None if value is None else source
    row.pop(f"{name}_note", None)
    if note:
        row[f"{name}_note"] = note


def estimated_row(manifest: Manifest, timings: Timings) -> Row:
    """With no board: the compiler's table for the NPU, and a stopwatch for this machine."""
    row, estimate = _heading(manifest, timings), manifest.estimate
    put(row, "npu_ms", estimate["npu_ms"], "estimated")
    put(row, "onnxruntime_ms", timings.milliseconds["graph"].percentile(50), "measured")
    host_rate = 1000 / (row["prepare_ms"] + row["finish_ms"])
    assumption = (
        f"assumes that 2 and 3 cores give {CORE_SCALING[2]} and {CORE_SCALING[3]} times one, up to "
        "the rate at which this machine prepares and finishes one frame after another"
    )
    for cores, name in _RATES.items():
        npu_rate = 1000 / estimate["npu_ms"] * CORE_SCALING[cores]
        put(row, name, min(npu_rate, host_rate), "estimated", assumption)
    for name in ("memory_mb", "traffic_mb", "read_mb"):
        put(row, name, estimate[name], "estimated")
    put(row, "write_mb", estimate["written_mb"], "estimated")
    put(row, "power_w", None, None, "needs a board with a sensor or a meter")
    return row


def measured_row(manifest: Manifest, profile: Profile) -> Row:
    row, estimate, timings = _heading(manifest, profile.timings), manifest.estimate, profile.timings
    for stage, name in (("npu", "npu"), ("total", "latency")):
        for percent, suffix in ((50, ""), (95, "_p95"), (99, "_p99")):
            value = timings.milliseconds[stage].percentile(percent)
            put(row, f"{name}{suffix}_ms", value, "measured")
    put(row, "copies_ms", timings.milliseconds["copies"].percentile(50), "measured")
    for cores, name in _RATES.items():
        put(row, name, profile.frames_a_second[cores], "measured")
    put(row, "memory_mb", profile.allocated_bytes / 1e6, "measured")
    put(row, "npu_estimate_ms", estimate["npu_ms"], "estimated")
    put(row, "memory_estimate_mb", estimate["memory_mb"], "estimated")
    put(row, "traffic_estimate_mb", estimate["traffic_mb"], "estimated")
    row["windows"] = {"idle": profile.idle.window, "loaded": profile.loaded.window}
    _add_sensors(row, profile)
    _add_conditions(row["conditions"], profile)
    return row


def put_power(row: Row, idle: float | None, loaded: float | None, note: str) -> None:
    watts = None if idle is None or loaded is None else loaded - idle
    joules = None if watts is None else watts * row["seconds"] / row["frames"]
    for name, value in (("power_w", watts), ("idle_power_w", idle), ("energy_j", joules)):
        put(row, name, value, "measured", note)


def _heading(manifest: Manifest, timings: Timings) -> Row:
    row: Row = {
        "model": manifest.model,
        "scale": manifest.contract.scale,
        "size": str(manifest.size),
        "precision": manifest.precision,
        "frames": timings.frames,
        "seconds": timings.seconds,
        "conditions": {"machine": machine(), "rknn-toolkit2": manifest.tools["rknn-toolkit2"]},
    }
    put(row, "npu_low_ms", manifest.estimate["npu_ms_low"], "estimated")
    put(row, "npu_high_ms", manifest.estimate["npu_ms_high"], "estimated")
    for stage in ("prepare", "finish"):
        put(row, f"{stage}_ms", timings.milliseconds[stage].percentile(50), "measured")
    return row


def _add_sensors(row: Row, profile: Profile) -> None:
    def means(kind: str, name: str) -> tuple[float | None, float | None, str]:
        """Idle and loaded, with the method or else the reason."""
        idle, loaded = (s.readings.get(kind, {}).get(name) for s in (profile.idle, profile.loaded))
        if idle and loaded:
            return idle.mean, loaded.mean, profile.sensors[kind].method
        reasons = {**profile.missing_sensors, **profile.idle.failures, **profile.loaded.failures}
        return None, None, reasons.get(kind) or profile.sensors[kind].method

    def put_rise(cell: str, kind: str, name: str, factor: float) -> None:
        idle, loaded, note = means(kind, name)
        if idle is None or loaded is None:
            put(row, cell, None, None, note)
        else:
            put(row, cell, (loaded - idle) * factor, profile.sensors[kind].source, note)

    put_power(row, *means("power", "power_w"))
    for way in ("traffic", "read", "write"):
        put_rise(f"{way}_mb", "DDR traffic", f"{way}_mb_s", row["seconds"] / row["frames"])
    put_rise("traffic_mb_s", "DDR traffic", "traffic_mb_s", 1)
    put_rise("available_drop_mb", "memory", "available_mb", -1)
    _, rss, note = means("memory", "rss_mb")
    put(row, "rss_mb", rss, "measured", note)


def _add_conditions(conditions: dict[str, Any], profile: Profile) -> None:
    conditions.update(profile.versions, kernel=platform.release())
    for kind in ("clocks", "NPU load", "temperatures", "throttling"):
        readings = profile.loaded.readings.get(kind)
        if not readings:
            reason = profile.missing_sensors.get(kind) or profile.loaded.failures[kind]
            conditions[kind] = f"unknown: {reason}"
        elif kind == "throttling":
            conditions["throttled"] = bool(readings["throttled"].highest)
        else:
            for name, summary in readings.items():
                figures = summary.lowest, summary.mean, summary.highest
                conditions[name] = dict(
                    zip(("lowest", "mean", "highest"), (round(x, 1) for x in figures))
                )


def machine() -> str:
    processor = re.search(r"model name\s*: (.*)", system.read(Path("/proc/cpuinfo")) or "")
    return next(iter(system.compatible()), processor[1] if processor else platform.machine())
