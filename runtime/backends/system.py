"""What this machine is, and whether its NPU can be reached.

Only the standard library is used: `irsr doctor` sends this file to boards that have nothing else.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

_LIBRARY_FOLDERS = ("usr/lib", "usr/lib/aarch64-linux-gnu", "usr/lib64", "usr/local/lib", "lib")
_OLDEST_LIBRARY = (1, 5, 2)  # earlier ones refuse the compiler's file format
_DOWNLOAD = (
    "download https://github.com/airockchip/rknn-toolkit2/raw/v2.5.0/rknpu2/runtime/Linux/"
    "librknn_api/aarch64/librknnrt.so, then copy it to /usr/lib or give it to "
    "`irsr deploy --library`"
)


def root() -> Path:
    """Return where /proc, /sys and /dev are. A container may have the host's mounted elsewhere."""
    return Path(os.environ.get("IRSR_SYSROOT", "/"))


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "irsr"


def read(path: Path) -> str | None:
    """Return a kernel file's text, or None if it is absent or closed to us."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return None


def compatible() -> list[str]:
    """Return the device tree's names for this board, most specific first."""
    text = read(root() / "proc/device-tree/compatible") or ""
    return [name for name in text.split("\0") if name]


def is_rk3588() -> bool:
    return any(name.startswith("rockchip,rk3588") for name in compatible())


def npu_device() -> Path | None:
    """Return the device that librknnrt opens: /dev/rknpu, or else the NPU's DRM card node.

    The NPU has a render node too, which the library does not use.
    """
    own = root() / "dev/rknpu"
    if own.exists():
        return own
    for node in sorted(root().glob("sys/class/drm/card*")):
        if "DRIVER=RKNPU" in (read(node / "device/uevent") or ""):
            return root() / "dev/dri" / node.name
    return None


def npu_file(name: str) -> str | None:
    """Read one of the driver's status files, from debugfs (for root) or else from /proc."""
    return read(root() / "sys/kernel/debug/rknpu" / name) or read(root() / "proc/rknpu" / name)


def driver_problem() -> str | None:
    """Say why the NPU's driver cannot be used, if it cannot."""
    if npu_device():
        return None
    if (root() / "sys/bus/platform/drivers/rocket").exists():
        return (
            "the NPU has the mainline driver (rocket), which librknnrt cannot use: "
            "boot Rockchip's vendor kernel, 5.10 or 6.1"
        )
    return (
        "the rknpu driver is not loaded: boot Rockchip's vendor kernel, 5.10 or 6.1, "
        "with the NPU enabled in its device tree"
    )


def device_problem() -> str | None:
    """Say why this user cannot open the NPU's device, if they cannot."""
    device = npu_device()
    if device and not device.exists():
        return f"the driver is loaded but {device} is missing: in a container, pass that device in"
    if device and not os.access(device, os.R_OK | os.W_OK):
        return (
            f"permission to use {device} is denied: "
            "run `sudo usermod -aG video $USER`, then log in again"
        )
    return None


def find_library() -> Path | None:
    """Find librknnrt.so: where `IRSR_RKNN_LIBRARY` says, or else in the usual folders."""
    chosen = os.environ.get("IRSR_RKNN_LIBRARY")
    if chosen:
        return Path(chosen)
    folders = [Path(each) for each in os.environ.get("LD_LIBRARY_PATH", "").split(":") if each]
    folders += [root() / each for each in _LIBRARY_FOLDERS]
    return next((path for path in (f / "librknnrt.so" for f in folders) if path.exists()), None)


def library_version(library: Path) -> str | None:
    """Read the version from the file. An old library refuses a model before it can be asked."""
    match = re.search(rb"librknnrt version: (\d[\w.]*)", library.read_bytes())
    return match[1].decode() if match else None


def library_problem(library: Path | None) -> str | None:
    """Say why this file cannot load a bundle, if it cannot."""
    if library is None or not library.is_file():
        return f"librknnrt.so is missing: {_DOWNLOAD}"
    content = library.read_bytes()
    if b"librknnmrt version" in content:
        kind = "librknnmrt.so, which is for other chips"
    elif not content.startswith(b"\x7fELF"):
        kind = "no library, and may be GitHub's page about one"
    elif content[4:5] != b"\x02":
        kind = "a 32-bit library, from the armhf folder"
    else:
        return library_version_problem(library_version(library))
    return f"{library} is {kind}: {_DOWNLOAD}"


def library_version_problem(version: str | None) -> str | None:
    """Say so if this version of the library is too old to read any bundle."""
    if () < version_numbers(version or "") < _OLDEST_LIBRARY:
        return f"librknnrt.so is version {version}, which cannot read any bundle: {_DOWNLOAD}"
    return None


def library_note(version: str | None, toolkit: str) -> str | None:
    """Say so if the library may be older than `toolkit`, the version of a bundle's compiler."""
    if version and version_numbers(version) >= version_numbers(toolkit):
        return None
    state = f"{version.split()[0]} is older than" if version else "may be older than"
    return (
        f"librknnrt {state} the bundle's compiler, {toolkit}, so the self-test decides whether it "
        f"is used. To update it, {_DOWNLOAD}"
    )


def version_numbers(text: str) -> tuple[int, ...]:
    """Parse a version from text such as '2.0.0b0 (35a6907d79)' or 'RKNPU driver: v0.9.8'."""
    match = re.search(r"(\d+)\.(\d+)\.(\d+)", text)
    return tuple(map(int, match.groups())) if match else ()
