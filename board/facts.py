"""What `doctor` and `deploy` need to know of a machine. Only the standard library is used."""

from __future__ import annotations

import os
import platform
import sys
import time
from pathlib import Path
from typing import Any

from irsr.board import sensors
from irsr.runtime.backends import system


def platform_facts() -> dict[str, Any]:
    """Describe this machine's Python and C library, which decide the wheels that it needs."""
    try:
        libc = os.confstr("CS_GNU_LIBC_VERSION") or ""
    except (ValueError, OSError):  # musl
        libc = ""
    return {
        "machine": platform.machine() if sys.maxsize > 2**32 else f"32-bit {platform.machine()}",
        "python": list(sys.version_info[:2]),
        "glibc": [int(number) for number in libc.split()[-1].split(".")[:2]] if libc else None,
    }


def npu_facts(deployed_library: str | None) -> dict[str, Any]:
    """Describe this machine's NPU, driver, library and sensors, and any problem with them."""
    library = Path(deployed_library) if deployed_library else system.find_library()
    library = library if library and library.is_file() else None
    found, missing = sensors.discover()
    return {
        "compatible": system.compatible(),
        "is_rk3588": system.is_rk3588(),
        "kernel": platform.release(),
        "driver_version": system.npu_file("version"),
        "driver_problem": system.driver_problem(),
        "device": str(system.npu_device() or ""),
        "device_problem": system.device_problem(),
        "library": str(library or ""),
        "library_problem": system.library_problem(library),
        "library_version": library and system.library_version(library),
        "governors": {name: system.read(path) for name, path in governor_files().items()},
        "sensors": {kind: sensor.method for kind, sensor in found.items()},
        "missing_sensors": missing,
    }


def governor_files() -> dict[str, Path]:
    """Return the file that sets each clock's governor."""
    root = system.root()
    files = {
        "npu": root / sensors.NPU_DEVFREQ / "governor",
        "ddr": root / sensors.DDR_DEVFREQ / "governor",
        **{p.name: p / "scaling_governor" for p in sorted(root.glob(sensors.CPU_POLICIES))},
    }
    return {name: path for name, path in files.items() if path.exists()}


def clock() -> float:
    """Return this machine's time, in seconds since 1970."""
    return time.time()
