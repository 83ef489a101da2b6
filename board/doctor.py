"""Is this board ready? Each thing that could stop the NPU, with its remedy."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from irsr.board import facts, installer
from irsr.board.deploy import DEFAULT_FOLDER
from irsr.board.remote import Board
from irsr.board.wheels import platform_problem
from irsr.runtime.system import library_problem, version_numbers

_OLDEST_DRIVER, _ONE_CORE_DRIVER = (0, 8, 8), (0, 9, 3)


@dataclass(frozen=True)
class Diagnosis:
    check: str
    #: A note costs speed or a column of `irsr bench`. A failure stops the NPU.
    status: Literal["ok", "note", "failed"]
    detail: str


def diagnose(board: Board, toolkit: str, folder: str = DEFAULT_FOLDER) -> list[Diagnosis]:
    """`toolkit` is the version of rknn-toolkit2 that built the bundle in question."""
    platform = board.call(facts.platform_facts)
    npu = board.call(facts.npu_facts, board.call(installer.deployed_library, folder))
    python = "{}.{} on {}".format(*platform["python"], platform["machine"])
    elsewhere = "this is no RK3588: name a board, as in `irsr doctor user@host`"
    return [
        _verdict("SoC", ", ".join(npu["compatible"]), None if npu["is_rk3588"] else elsewhere),
        _driver(npu),
        *([_verdict("device", npu["device"], npu["device_problem"])] if npu["device"] else []),
        _library(npu, toolkit),
        _verdict("Python", python, platform_problem(platform)),
        _governors(npu["governors"]),
        *_sensors(npu),
    ]


def _verdict(check: str, found: str, problem: str | None) -> Diagnosis:
    return Diagnosis(check, "failed", problem) if problem else Diagnosis(check, "ok", found)


def _driver(npu: dict[str, Any]) -> Diagnosis:
    version, problem = version_numbers(npu["driver_version"] or ""), npu["driver_problem"]
    number = ".".join(map(str, version)) or "(only root can read its version)"
    found = f"vendor driver {number}, kernel {npu['kernel']}"
    if not problem and version and version < _OLDEST_DRIVER:
        problem = f"{found} is older than librknnrt supports: update the vendor kernel"
    if not problem and version == _ONE_CORE_DRIVER:
        advice = "it has failed on cores 1 and 2, so update the kernel if the self-test fails"
        return Diagnosis("driver", "note", f"{found}: {advice}")
    return _verdict("driver", found, problem)


def _library(npu: dict[str, Any], toolkit: str) -> Diagnosis:
    path, version = npu["library"], npu["library_version"]
    if path and not version:
        return Diagnosis("librknnrt", "note", f"{path} states no version: the self-test will tell")
    return _verdict("librknnrt", f"{version} at {path}", library_problem(version, toolkit))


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
