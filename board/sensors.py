"""A board's sensors, behind one interface. Only the standard library is used.

A sensor that is absent raises `UnavailableError` with the reason, and so never reads as zero.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from irsr.runtime.backends import system

NPU_DEVFREQ, DDR_DEVFREQ = "sys/class/devfreq/fdab0000.npu", "sys/class/devfreq/dmc"
CPU_POLICIES = "sys/devices/system/cpu/cpufreq/policy*"
_DDR_BYTES_A_CYCLE = 16


class UnavailableError(Exception):
    """A sensor cannot be read. The message says what is missing."""


class Sensor:
    """One way of measuring one kind of quantity on a board."""

    #: How its figures come about.
    method = ""
    source = "measured"

    def read(self) -> dict[str, float]:
        """Read each quantity, now or as a mean over half a second. Names end in their units."""
        raise NotImplementedError


def _search(pattern: str, text: str | None, missing: str) -> list[float]:
    match = re.search(pattern, text or "")
    if not match:
        raise UnavailableError(missing)
    return [float(group) for group in match.groups()]


def _number(path: Path) -> float:
    return _search(r"^(-?[\d.e+-]+)$", system.read(path), f"cannot read {path}")[0]


def _monitors(chips: str) -> list[Path]:
    """Chosen by chip, which leaves out tcpm: that is the USB-PD contract, not what is drawn."""
    folders = sorted(system.root().glob("sys/class/hwmon/hwmon*"))
    return [each for each in folders if re.fullmatch(chips, system.read(each / "name") or "")]


def _output(command: list[str]) -> str:
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=10, env={**os.environ, "LC_ALL": "C"}
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnavailableError(f"cannot run {command[0]}") from error
    return done.stdout + done.stderr


class Ina2xx(Sensor):
    """Power, from an INA2xx monitor in hwmon."""

    def __init__(self) -> None:
        files = [folder / "power1_input" for folder in _monitors(r"ina2\d\d")]
        if not files:
            raise UnavailableError("no INA2xx")
        self._file = max(files, key=_number)  # of several rails, the supply carries the most
        self.method = f"INA2xx, {self._file.parent.name}"

    def read(self) -> dict[str, float]:
        return {"power_w": _number(self._file) / 1e6}


class Ina3221(Sensor):
    """Power, from the rails of an INA3221 monitor in hwmon."""

    def __init__(self) -> None:
        rails = [
            (folder, number)
            for folder in _monitors("ina3221")
            for number in (1, 2, 3)
            if system.read(folder / f"curr{number}_input")  # a disabled channel gives an error
        ]
        if not rails:
            raise UnavailableError("no INA3221")
        self._rail = max(rails, key=self._watts)
        self.method = f"INA3221, {self._rail[0].name} channel {self._rail[1]}"

    def read(self) -> dict[str, float]:
        return {"power_w": self._watts(self._rail)}

    @staticmethod
    def _watts(rail: tuple[Path, int]) -> float:
        folder, number = rail
        return _number(folder / f"in{number}_input") * _number(folder / f"curr{number}_input") / 1e6


class DdrCounters(Sensor):
    """Memory traffic, from the DDR controller's counters through `perf`."""

    method = "perf, rockchip_ddr"

    def __init__(self) -> None:
        self._events = system.root() / "sys/bus/event_source/devices/rockchip_ddr/events"
        if not self._events.exists():
            raise UnavailableError("no rockchip_ddr perf counters")

    def read(self) -> dict[str, float]:
        events = "rockchip_ddr/read-bytes/,rockchip_ddr/write-bytes/"
        text = _output(["perf", "stat", "-a", "-e", events, "sleep", "0.5"])
        refused = "perf cannot read rockchip_ddr (it needs root)"
        (seconds,) = _search(r"([\d.]+) seconds time elapsed", text, refused)
        rates = {}
        for way in ("read", "write"):
            (count,) = _search(rf"([\d.]+) +\w+ +rockchip_ddr/{way}-bytes/", text, refused)
            units_a_byte = _number(self._events / f"{way}-bytes.scale")
            rates[f"{way}_mb_s"] = count / units_a_byte / 1e6 / seconds
        return {**rates, "traffic_mb_s": sum(rates.values())}


class DdrProbe(Sensor):
    """Memory traffic, from Rockchip's own probe program."""

    method = "rk-msch-probe"
    _PROGRAM = "rk-msch-probe-for-user-64bit"

    def __init__(self) -> None:
        if not shutil.which(self._PROGRAM):
            raise UnavailableError(f"no {self._PROGRAM} on the PATH")
        governor = system.read(system.root() / DDR_DEVFREQ / "governor")
        if governor not in (None, "userspace", "performance"):
            raise UnavailableError("rk-msch-probe needs --pin-clocks")

    def read(self) -> dict[str, float]:
        text = _output([self._PROGRAM, "-c", "rk3588", "-d", "500", "-t", "1"])
        refused = "rk-msch-probe gave no figures (it needs root)"
        read, write = (_search(rf"{way}: +([\d.]+)MB/s", text, refused)[0] for way in ("RD", "WR"))
        return {"read_mb_s": read, "write_mb_s": write, "traffic_mb_s": read + write}


class DdrLoad(Sensor):
    """Memory traffic, estimated from the memory controller's load."""

    method = "the memory controller's load times its peak; reads and writes together"
    source = "estimated"

    def read(self) -> dict[str, float]:
        text = system.read(system.root() / DDR_DEVFREQ / "load")
        percent, hertz = _search(r"(\d+)@(\d+)Hz", text, "no dmc/load in sysfs")
        return {"traffic_mb_s": percent / 100 * hertz * _DDR_BYTES_A_CYCLE / 1e6}


class NpuLoad(Sensor):
    """The driver's figure for the NPU's load. That of devfreq reads 100% when idle."""

    method = "rknpu/load"

    def read(self) -> dict[str, float]:
        missing = "cannot read rknpu/load in debugfs (it needs root)"
        return {"npu_load_percent": _search(r"Core0: *(\d+)%", system.npu_file("load"), missing)[0]}


class Clocks(Sensor):
    method = "devfreq and cpufreq"

    def read(self) -> dict[str, float]:
        root = system.root()
        files = {
            "npu": (root / NPU_DEVFREQ / "cur_freq", 1e6),
            "ddr": (root / DDR_DEVFREQ / "cur_freq", 1e6),
        }
        files.update({p.name: (p / "scaling_cur_freq", 1e3) for p in root.glob(CPU_POLICIES)})
        present = {name: entry for name, entry in files.items() if entry[0].exists()}
        if not present:
            raise UnavailableError("no devfreq or cpufreq in sysfs")
        return {f"{name}_mhz": _number(path) / unit for name, (path, unit) in present.items()}


class Temperatures(Sensor):
    method = "thermal zones"

    def read(self) -> dict[str, float]:
        zones = sorted(system.root().glob("sys/class/thermal/thermal_zone*"))
        if not zones:
            raise UnavailableError("no thermal zones")
        names = [
            re.sub("[-_]thermal", "", system.read(zone / "type") or zone.name) for zone in zones
        ]
        return {f"{name}_c": _number(zone / "temp") / 1000 for name, zone in zip(names, zones)}


class Throttling(Sensor):
    method = "the cooling devices that lower a clock"

    def read(self) -> dict[str, float]:
        devices = system.root().glob("sys/class/thermal/cooling_device*")
        brakes = [each for each in devices if "freq" in (system.read(each / "type") or "")]
        if not brakes:
            raise UnavailableError("no cooling devices")
        return {"throttled": float(any(_number(each / "cur_state") for each in brakes))}


class Memory(Sensor):
    method = "/proc"

    def read(self) -> dict[str, float]:
        places = {
            "available_mb": ("MemAvailable", system.root() / "proc/meminfo"),
            "rss_mb": ("VmRSS", Path("/proc/self/status")),
        }
        return {
            name: _search(rf"{key}:\s+(\d+) kB", system.read(path), f"no {path}")[0] * 1024 / 1e6
            for name, (key, path) in places.items()
        }


#: For each kind of reading, the sensors that can give it, best first.
KINDS: dict[str, list[type[Sensor]]] = {
    "power": [Ina2xx, Ina3221],
    "DDR traffic": [DdrCounters, DdrProbe, DdrLoad],
    "NPU load": [NpuLoad],
    "clocks": [Clocks],
    "temperatures": [Temperatures],
    "throttling": [Throttling],
    "memory": [Memory],
}


def npu_readings() -> dict[str, object]:
    """Read each NPU core's load and the NPU's temperature. One that cannot be read is None."""
    loads = [int(each) for each in re.findall(r"Core\d: *(\d+)%", system.npu_file("load") or "")]
    celsius = None
    with suppress(UnavailableError):
        celsius = Temperatures().read().get("npu_c")
    return {"load_percent": loads or None, "celsius": celsius}


def discover() -> tuple[dict[str, Sensor], dict[str, str]]:
    """Find the best working sensor of each kind, and for the other kinds why there is none."""
    found, missing = {}, {}
    for kind, candidates in KINDS.items():
        reasons = []
        for candidate in candidates:
            try:
                sensor = candidate()
                sensor.read()
            except UnavailableError as reason:
                reasons.append(str(reason))
            else:
                found[kind] = sensor
                break
        else:
            missing[kind] = "; ".join(reasons)
    return found, missing
