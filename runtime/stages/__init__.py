"""The host's work on either side of the graph, with one module or folder for each family."""

from __future__ import annotations

import importlib
import pkgutil

import msgspec

from irsr.runtime.contract import Contract
from irsr.runtime.errors import BundleError, IrsrError
from irsr.runtime.stages.family import FAMILIES, Dials, HostStages

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)


def host_stages(contract: Contract, dials: Dials | None = None) -> HostStages:
    """Create the stages that a contract names, and check their settings."""
    spec = contract.stages
    if (family := FAMILIES.get((spec.name, spec.version))) is None:
        raise BundleError(
            f"the bundle needs version {spec.version} of the host stages {spec.name!r}: "
            "upgrade irsr to use it"
        )
    try:
        stages = msgspec.convert({**spec.settings, "scale": contract.scale}, family)
    except msgspec.ValidationError as error:
        raise BundleError(
            f"the settings of the host stages {spec.name!r} are wrong ({error}): "
            "upgrade irsr, or build the bundle again"
        ) from None
    if dials in (None, Dials()):
        return stages
    if not stages.restores:
        raise IrsrError(
            "sharpen and denoise are for the `enhance` weights of this release: "
            "leave them out, or choose that model"
        )
    return msgspec.structs.replace(stages, dials=dials)
