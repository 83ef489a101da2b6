"""The host's work on either side of the graph. Bundles name a pair of stages and its version."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from irsr.runtime.contract import Contract
from irsr.runtime.errors import BundleError
from irsr.runtime.stages.frame_stack import FrameStack
from irsr.runtime.stages.fused_samples import FusedSamples
from irsr.runtime.stages.packed_detail import PackedCorrection, PackedDetail
from irsr.runtime.stages.protocol import HostStages
from irsr.runtime.stages.unit_range import UnitRange

_STAGES: dict[tuple[str, int], Callable[..., HostStages]] = {
    ("packed-detail", 1): PackedDetail,
    ("packed-detail", 2): partial(PackedDetail, version=2),
    ("packed-detail", 3): partial(PackedDetail, version=3),
    ("packed-correction", 1): PackedCorrection,
    ("unit-range", 1): UnitRange,
    ("frame-stack", 1): FrameStack,
    ("fused-samples", 1): partial(FusedSamples, version=1),
    ("fused-samples", 2): partial(FusedSamples, version=2),
}


def host_stages(contract: Contract) -> HostStages:
    spec = contract.stages
    if (spec.name, spec.version) not in _STAGES:
        raise BundleError(
            f"the bundle needs version {spec.version} of the host stages {spec.name!r}: "
            "upgrade irsr to use it"
        )
    return _STAGES[spec.name, spec.version](contract.scale, **spec.settings)
