"""Is this board ready? Each thing that could stop the NPU, with its remedy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal

from irsr.board import facts, installer, releases
from irsr.board.deploy import DEFAULT_FOLDER
from irsr.board.remote import Board
from irsr.board.wheels import platform_problem
from irsr.runtime.backends.system import library_note, version_numbers
from irsr.runtime.records import Record

_ADVISED_DRIVER, _ONE_CORE_DRIVER = (0, 8, 8), (0, 9, 3)


class Diagnosis(Record):
    """The result of one of `irsr doctor`'s checks."""

    check: str
    #: A failure stops the NPU. A note does not, though it may cost speed or a column of `bench`.
    status: Literal["ok", "note", "failed"]
    detail: str


def diagnose(board: Board, toolkit: str, folder: str = DEFAULT_FOLDER) -> list[Diagnosis]:
    """Check a board. `toolkit` is the version of the compiler of the bundle in question."""
    platform = board.call(facts.platform_facts)
    live = board.call(installer.live_release, folder)
    npu = board.call(facts.npu_facts, live["library"])
    python = "{}.{} on {}".format(*platform["python"], platform["machine"])
    elsewhere = "this is no RK3588: name a board, as in `irsr doctor user@host`"
    return [
        _verdict("SoC", ", ".join(npu["compatible"]), None if npu["is_rk3588"] else elsewhere),
        _driver(npu),
        *([_verdict("device", npu["device"], npu["device_problem"])] if npu["device"] else []),
        _library(npu, toolkit),
        _verdict("Python", python, platform_problem(platform)),
        _model(live, folder),
        _governors(npu["governors"]),
        *_sensors(npu),
    ]


def _verdict(check: str, found: str, problem: str | None) -> Diagnosis:
    return Diagnosis(check, "failed", problem) if problem else Diagnosis(check, "ok", found)


def _driver(npu: dict[str, Any]) -> Diagnosis:
    version, problem = version_numbers(npu["driver_version"] or ""), npu["driver_problem"]
    number = ".".join(map(str, version)) or "(only root can read its version)"
    found = f"vendor driver {number}, kernel {npu['kernel']}"
    if not problem and version and version < _ADVISED_DRIVER:
        advice = "Rockchip advises 0.8.8 or later: update the vendor kernel if the self-test fails"
        return Diagnosis("driver", "note", f"{found}: {advice}")
    if not problem and version == _ONE_CORE_DRIVER:
        advice = "it has failed on cores 1 and 2, so update the kernel if the self-test fails"
        return Diagnosis("driver", "note", f"{found}: {advice}")
    return _verdict("driver", found, problem)


def _library(npu: dict[str, Any], toolkit: str) -> Diagnosis:
    path, version = npu["library"], npu["library_version"]
    problem, note = npu["library_problem"], library_note(version, toolkit)
    if note and not problem:
        return Diagnosis("librknnrt", "note", f"{path}: {note}")
    return _verdict("librknnrt", f"{version} at {path}", problem)


def _model(live: dict[str, Any], folder: str) -> Diagnosis:
    if live["problem"] or live["model"]:
        return _verdict(
            "model", live["model"] and releases.model_text(live["model"]), live["problem"]
        )
    return Diagnosis("model", "note", f"nothing has been deployed to {folder}")


def _governors(governors: dict[str, str]) -> Diagnosis:
    listing = ", ".join(f"{name} {governor}" for name, governor in governors.items())
    if set(governors.values()) <= {"performance", "userspace"}:
        return Diagnosis("governors", "ok", listing or "none: the clocks are fixed")
    advice = "clocks that follow the load add jitter; `irsr bench --pin-clocks` holds them up"
    return Diagnosis("governors", "note", f"{listing}: {advice}")


def _sensors(npu: dict[str, Any]) -> Iterator[Diagnosis]:
    for kind, method in npu["sensors"].items():
        yield Diagnosis(kind, "ok", method)
    for kind, reason in npu["missing_sensors"].items():
        advice = "; fit one, or give `irsr bench --meter` a meter's log" if kind == "power" else ""
        yield Diagnosis(kind, "note", reason + advice)
