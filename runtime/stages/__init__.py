"""The host's work on either side of the graph. Bundles name a pair of stages and its version."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from irsr.runtime.contract import Contract
from irsr.runtime.errors import BundleError, IrsrError
from irsr.runtime.stages.frame_stack import FrameStack
from irsr.runtime.stages.fused_samples import FusedSamples
from irsr.runtime.stages.packed_detail import PackedCorrection, PackedDetail
from irsr.runtime.stages.protocol import HostStages
from irsr.runtime.stages.restoration import Dials, Enhance, Faithful
from irsr.runtime.stages.unit_range import UnitRange

_STAGES: dict[tuple[str, int], Callable[..., HostStages]] = {
    ("enhance", 1): Enhance,
    ("faithful", 1): Faithful,
    ("packed-detail", 1): PackedDetail,
    ("packed-detail", 2): partial(PackedDetail, version=2),
    ("packed-detail", 3): partial(PackedDetail, version=3),
    ("packed-correction", 1): PackedCorrection,
    ("unit-range", 1): UnitRange,
    ("frame-stack", 1): FrameStack,
    ("fused-samples", 1): partial(FusedSamples, version=1),
    ("fused-samples", 2): partial(FusedSamples, version=2),
}


def host_stages(contract: Contract, dials: Dials | None = None) -> HostStages:
    """The stages that a contract names. Only those of `enhance` take `dials`."""
    spec = contract.stages
    if (spec.name, spec.version) not in _STAGES:
        raise BundleError(
            f"the bundle needs version {spec.version} of the host stages {spec.name!r}: "
            "upgrade irsr to use it"
        )
    create = partial(_STAGES[spec.name, spec.version], contract.scale, **spec.settings)
    if dials in (None, Dials()):
        return create()
    if not is_enhance(contract):
        raise IrsrError(
            "sharpen and denoise are for the `enhance` weights of this release: "
            "leave them out, or choose that model"
        )
    return create(dials=dials)


def is_enhance(contract: Contract) -> bool:
    """Whether it undoes blur, noise and stripes within the range guarantee, and so has dials."""
    return contract.stages.name == "enhance"


def keeps_block_means(contract: Contract) -> bool:
    """Whether each output block averages to its source pixel, so that no blur can be undone."""
    return contract.stages.name in ("faithful", "packed-detail")
