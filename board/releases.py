"""One deployed version: a folder of launchers that name its parts.

Only the standard library is used.

irsr, python     the launchers
main.py          puts the parts on Python's path, and names the others in the environment
parts.json       those parts
settings.json    the shipped bundle that is the default, if one is, and the service's command
pyvenv.cfg, ...  makes the folder a virtual environment that runs main.py as it starts
service.json     private: the service as it was when this version was last replaced
"""

from __future__ import annotations

import hashlib
import json
import shlex
import sys
import zipfile
from pathlib import Path
from typing import Any

from irsr.runtime.backends import system

#: name, sha256, bytes once unpacked, whether it is a zip to `unpack`, and the environment
#: `variable` that will point to it. A part with no variable holds Python packages.
Part = Any
MODEL, LIBRARY, SHIPPED = "IRSR_MODEL", "IRSR_RKNN_LIBRARY", "IRSR_SHIPPED_BUNDLES"
LAUNCHERS = ("irsr", "python")
PARTS_LIST, _SETTINGS = "parts.json", "settings.json"
# Releases up to 0.3.0 held their default bundle as if the user had chosen it.
_EARLIER_DEFAULTS = (
    "fbc28a3506924d4b514193f2b90a7e660151c496c4e9c57cd21c2ff5cc9bda35",
    "a0b33796e3ef0249665daabdab023a7bbc6be44a26210d187b6c7729be09f515",
)

_HERE = '"$(dirname "$(readlink -f "$0")")"'
_MAIN = """import json, os, sys
from pathlib import Path

release = Path(__file__).resolve().parent
for part in json.loads((release / "parts.json").read_text()):
    folder = release.parents[1] / "parts" / part["sha256"]
    if part["variable"] == "IRSR_SHIPPED_BUNDLES":
        os.environ[part["variable"]] = str(folder)
    elif part["variable"]:
        os.environ.setdefault(part["variable"], str(folder / "file"))
    elif str(folder) not in sys.path:
        sys.path.append(str(folder))
shipped = json.loads((release / "settings.json").read_text())["shipped"]
if shipped:
    os.environ.setdefault("IRSR_MODEL", os.path.join(os.environ["IRSR_SHIPPED_BUNDLES"], shipped))

if __name__ == "__main__":
    from irsr.cli.main import console

    console()
"""


def write(home: Path, parts: list[Part], settings: dict[str, Any], scratch: Path) -> Path:
    """Write a release, named after its content. `scratch` is a folder on the same disk."""
    python = Path(sys.executable)
    site = "lib/python{}.{}/site-packages".format(*sys.version_info)
    files = {
        "irsr": f'#!/bin/sh\nexec {shlex.quote(str(python))} -IS {_HERE}/main.py "$@"\n',
        "python": f'#!/bin/sh\nexec {_HERE}/bin/python "$@"\n',
        "main.py": _MAIN,
        PARTS_LIST: json.dumps(parts),
        _SETTINGS: json.dumps(settings),
        # Not PYTHONPATH, and not the venv module: neither takes a folder with a colon in its name.
        "pyvenv.cfg": f"home = {python.resolve().parent}\ninclude-system-site-packages = true\n",
        f"{site}/irsr.pth": 'import runpy, sys; runpy.run_path(sys.prefix + "/main.py")\n',
    }
    release = home / "releases" / hashlib.sha256(json.dumps(files).encode()).hexdigest()[:12]
    for folder in ("bin", site):
        (release / folder).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():  # each replaced whole, since this may be the current release
        staging = scratch / "staging"
        staging.write_text(text, encoding="utf-8")
        staging.chmod(0o755 if name in LAUNCHERS else 0o644)
        staging.replace(release / name)
    link(release / "bin/python", python)
    return release


def link(path: Path, target: Path) -> None:
    """Make a symbolic link, or change one, in a single step."""
    staging = path.with_name(f".{path.name}.new")
    if staging.is_symlink():
        staging.unlink()
    staging.symlink_to(target)
    staging.replace(path)


def parts_of(release: Path) -> list[Part]:
    """List the uploaded parts that a release is made of."""
    return json.loads(system.read(release / PARTS_LIST) or "[]")


def settings_of(release: Path) -> dict[str, Any]:
    """Read a release's choice of shipped bundle and of service."""
    return json.loads(system.read(release / _SETTINGS) or '{"shipped": null, "service": null}')


def own_bundle(release: Path) -> list[Part]:
    """Return the part that holds the user's own bundle, as a list that may be empty."""
    parts = [part for part in parts_of(release) if part["variable"] == MODEL]
    return [part for part in parts if part["sha256"] not in _EARLIER_DEFAULTS]


def path_of(release: Path, variable: str, name: str = "file") -> Path | None:
    """Return a file in the part that `variable` points to, if the release has such a part."""
    for part in parts_of(release):
        if part["variable"] == variable:
            return release.resolve().parents[1] / "parts" / part["sha256"] / name
    return None


def describe_model(release: Path) -> dict[str, Any]:
    """Read the model, precision and sizes of the release's default bundle."""
    shipped = settings_of(release)["shipped"]
    bundle = path_of(release, SHIPPED, shipped) if shipped else path_of(release, MODEL)
    name = next((part["name"] for part in parts_of(release) if part["variable"] == MODEL), shipped)
    with zipfile.ZipFile(str(bundle)) as archive:
        manifest = json.loads(archive.read("manifest.json"))
    sizes = sorted(each["size"] for each in [manifest, *manifest.get("other_sizes", [])])
    return {
        "name": manifest["model"],
        "scale": manifest["contract"]["scale"],
        "precision": manifest["precision"],
        "sizes": ["{}x{}".format(*size) for size in sizes],
        "file": name,
        "shipped": not own_bundle(release),
        "toolkit": manifest["tools"]["rknn-toolkit2"],
    }


def model_text(model: dict[str, Any]) -> str:
    """Put what `describe_model` returned in one line."""
    origin = f"{'the shipped' if model['shipped'] else 'your'} {model['file']}"
    graphs = f"{model['precision'].upper()} at {', '.join(model['sizes'])}"
    return f"{model['name']} x{model['scale']}, {graphs} ({origin})"
