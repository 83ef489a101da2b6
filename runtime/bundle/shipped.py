"""The bundles that come with irsr, by name and scale."""

from __future__ import annotations

import os
from pathlib import Path

from irsr.runtime.bundle import DEFAULT_BUNDLE, Bundle
from irsr.runtime.errors import BundleError

DEFAULT_NAME = "enhance"
_FILES = {
    DEFAULT_NAME: "eirsr-t-opt-x{}.irsr",
    "eirsr-t-opt": "eirsr-t-opt-x{}.irsr",
    "faithful": "eirsr-t-opt-x{}-faithful.irsr",
    "piunet-opt": "piunet-opt-x{}.irsr",
}
_SCALES = (2, 3, 4)


def _default_model(scale: int | None = None) -> str:
    """Return what `IRSR_MODEL` names, or else the default's name.

    A deploy sets that variable to a shipped file, and `scale` then chooses among its model's files.
    """
    model = os.environ.get("IRSR_MODEL") or DEFAULT_NAME
    for name, file in _FILES.items():
        if scale and Path(model) in [DEFAULT_BUNDLE.with_name(file.format(x)) for x in _SCALES]:
            return name
    return model


def bundle_path(model: str | Path | None, scale: int | None = None) -> Path:
    """Return the path of a shipped bundle, of the default for None, or `model` itself.

    Only text names a shipped one. Write ./NAME for a file of the same name.
    """
    model = model or _default_model(scale)
    if model not in _FILES:
        return Path(model)
    paths = {each: DEFAULT_BUNDLE.with_name(_FILES[str(model)].format(each)) for each in _SCALES}
    offered = {each: path for each, path in paths.items() if path.exists()}
    if (wanted := _SCALES[0] if scale is None else scale) not in offered:
        listed = ", ".join(f"x{each}" for each in offered)
        raise BundleError(f"{model} ships at {listed}, not x{wanted}")
    return offered[wanted]


def choose_bundle(model: Bundle | str | Path | None, scale: int | None = None) -> Bundle:
    """Load a shipped bundle or a file. A file must have the `scale` that is asked for."""
    bundle = model if isinstance(model, Bundle) else Bundle.load(path := bundle_path(model, scale))
    if scale not in (None, own := bundle.manifest.contract.scale):
        name = "the bundle" if isinstance(model, Bundle) else path
        raise BundleError(
            f"{name} is x{own}, not x{scale}: leave out the scale, or choose a shipped model "
            f"by name, such as {DEFAULT_NAME}"
        )
    return bundle
