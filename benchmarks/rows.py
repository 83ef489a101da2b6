"""A row of Table 5: one model at one size, with each figure and where it came from."""

from __future__ import annotations

import platform
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Optional, Union

import msgspec

from irsr.board.profiler import Profile, Timings
from irsr.runtime.backends import system
from irsr.runtime.bundle import Manifest
from irsr.runtime.records import Record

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
    "clean_up_ms": "clean-up over time, ms",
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
_HOST_STAGES = "prepare", "finish"
_RATES = {1: "fps_1_core", 2: "fps_2_cores", 3: "fps_3_cores"}
#: What others measured with one context a core, on other networks.
CORE_SCALING = {1: 1.0, 2: 1.83, 3: 2.51}


class Figure(Record):
    """One cell of the table. With no value, `note` says why."""

    value: Optional[float]
    source: Optional[Literal["measured", "estimated"]]
    note: str = ""


class Spread(Record):
    """What a sensor read during a run."""

    lowest: float
    mean: float
    highest: float


class Row(Record, omit_defaults=True):
    """The results for one model at one size."""

    model: str
    scale: int
    size: str
    precision: str
    frames: int
    seconds: float
    conditions: dict[str, Union[str, bool, Spread]]
    #: By their names in `LABELS`.
    figures: dict[str, Figure] = {}
    #: When the board was "idle" and "loaded", in seconds since 1970.
    windows: dict[str, Annotated[list[float], msgspec.Meta(min_length=2, max_length=2)]] = {}
    #: librknnrt's own table of the layers' times.
    layers: str = ""

    def put(self, name: str, value: float | None, source: Any, note: str = "") -> None:
        """Set a figure, to five digits."""
        digits = None if value is None else float(f"{value:.5g}")
        self.figures[name] = Figure(digits, None if value is None else source, note)

    def flat(self) -> dict[str, Any]:
        """Return it as it is stored, with the fields NAME, NAME_source and NAME_note."""
        fields = msgspec.to_builtins(self)
        for name, figure in fields.pop("figures", {}).items():
            fields |= {name: figure["value"], f"{name}_source": figure["source"]}
            fields |= {f"{name}_note": figure["note"]} if figure["note"] else {}
        return fields

    @classmethod
    def from_flat(cls, fields: dict[str, Any]) -> Row:
        """Check and read what `flat` returned, using its fields up."""
        figures = {
            name: {
                "value": fields.pop(name),
                "source": fields.pop(f"{name}_source"),
                "note": fields.pop(f"{name}_note", ""),
            }
            for name in LABELS.keys() & fields
        }
        return msgspec.convert({**fields, "figures": figures}, cls)


def estimated_row(manifest: Manifest, timings: Timings) -> Row:
    """Make a row with no board, from the compiler's table and this machine's host times."""
    row, estimate = _heading(manifest, timings), manifest.estimate
    row.put("npu_ms", estimate.npu_ms, "estimated")
    row.put("onnxruntime_ms", timings.milliseconds["graph"].percentile(50), "measured")
    host_rate = 1000 / sum(timings.milliseconds[stage].percentile(50) for stage in _HOST_STAGES)
    assumption = (
        f"assumes that 2 and 3 cores give {CORE_SCALING[2]} and {CORE_SCALING[3]} times one, up to "
        "the rate at which this machine prepares and finishes one frame after another"
    )
    for cores, name in _RATES.items():
        npu_rate = 1000 / estimate.npu_ms * CORE_SCALING[cores]
        row.put(name, min(npu_rate, host_rate), "estimated", assumption)
    for name in ("memory_mb", "traffic_mb", "read_mb"):
        row.put(name, getattr(estimate, name), "estimated")
    row.put("write_mb", estimate.written_mb, "estimated")
    row.put("power_w", None, None, "needs a board with a sensor or a meter")
    return row


def measured_row(manifest: Manifest, profile: Profile) -> Row:
    """Make a row from what was measured on a board."""
    row, estimate, timings = _heading(manifest, profile.timings), manifest.estimate, profile.timings
    for stage, name in (("npu", "npu"), ("total", "latency")):
        for percent, suffix in ((50, ""), (95, "_p95"), (99, "_p99")):
            value = timings.milliseconds[stage].percentile(percent)
            row.put(f"{name}{suffix}_ms", value, "measured")
    row.put("copies_ms", timings.milliseconds["copies"].percentile(50), "measured")
    for cores, name in _RATES.items():
        row.put(name, profile.frames_a_second[cores], "measured")
    row.put("memory_mb", profile.allocated_bytes / 1e6, "measured")
    row.put("npu_estimate_ms", estimate.npu_ms, "estimated")
    row.put("memory_estimate_mb", estimate.memory_mb, "estimated")
    row.put("traffic_estimate_mb", estimate.traffic_mb, "estimated")
    row.windows = {"idle": profile.idle.window, "loaded": profile.loaded.window}
    _add_sensors(row, profile)
    _add_conditions(row.conditions, profile)
    return row


def put_power(row: Row, idle: float | None, loaded: float | None, note: str) -> None:
    """Set a row's power and energy, from the watts that were drawn idle and loaded."""
    watts = None if idle is None or loaded is None else loaded - idle
    joules = None if watts is None else watts * row.seconds / row.frames
    for name, value in (("power_w", watts), ("idle_power_w", idle), ("energy_j", joules)):
        row.put(name, value, "measured", note)


def _heading(manifest: Manifest, timings: Timings) -> Row:
    model = manifest.model, manifest.contract.scale, str(manifest.size), manifest.precision
    row = Row(*model, timings.frames, timings.seconds, {"machine": machine()})
    row.conditions["rknn-toolkit2"] = manifest.tools["rknn-toolkit2"]
    row.put("npu_low_ms", manifest.estimate.npu_ms_low, "estimated")
    row.put("npu_high_ms", manifest.estimate.npu_ms_high, "estimated")
    for stage in _HOST_STAGES:
        row.put(f"{stage}_ms", timings.milliseconds[stage].percentile(50), "measured")
    if clean_up := timings.milliseconds.get("clean_up"):
        note = "a video's frames take this too, one after another, and the rates leave it out"
        row.put("clean_up_ms", clean_up.percentile(50), "measured", note)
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
            row.put(cell, None, None, note)
        else:
            row.put(cell, (loaded - idle) * factor, profile.sensors[kind].source, note)

    put_power(row, *means("power", "power_w"))
    for way in ("traffic", "read", "write"):
        put_rise(f"{way}_mb", "DDR traffic", f"{way}_mb_s", row.seconds / row.frames)
    put_rise("traffic_mb_s", "DDR traffic", "traffic_mb_s", 1)
    put_rise("available_drop_mb", "memory", "available_mb", -1)
    _, rss, note = means("memory", "rss_mb")
    row.put("rss_mb", rss, "measured", note)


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
                conditions[name] = Spread(*(round(each, 1) for each in figures))


def machine() -> str:
    """Name this board, or else this machine's processor."""
    processor = re.search(r"model name\s*: (.*)", system.read(Path("/proc/cpuinfo")) or "")
    return next(iter(system.compatible()), processor[1] if processor else platform.machine())
