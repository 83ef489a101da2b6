"""A bundle's `manifest.json`: what the model is, and what its build found."""

from __future__ import annotations

from typing import Any, Literal, Optional

from irsr.runtime.contract import Contract, ParityLimits, Size
from irsr.runtime.records import Positive, Record

#: An error stops a build: the graph would be wrong, or off the NPU. A note needs no action.
Level = Literal["error", "warning", "note"]


class TensorSpec(Record):
    name: str
    shape: list[Positive]


class Outcome(Record):
    """The layers that one pass rewrote."""

    name: str
    applied: list[str] = []
    #: Each layer that was left as it is, and why.
    declined: dict[str, str] = {}


class LayerCost(Record):
    """One row of the audit's table: where a compiled layer runs, and what it costs."""

    layer: str
    op: str
    precision: str
    placement: str
    output: str
    cycles: int
    traffic_mb: float
    estimated_ms: float


class Finding(Record):
    """Something that the audit found in a layer, with its cost and its remedy."""

    level: Level
    rule: str
    layer: str
    problem: str
    cost: str
    remedy: str

    def __str__(self) -> str:
        return (
            f"{self.level} [{self.rule}] {self.layer}: {self.problem}\n"
            f"  cost: {self.cost}\n  remedy: {self.remedy}"
        )


class AuditSummary(Record):
    """What the build's audit reported."""

    layers: list[LayerCost]
    findings: list[Finding]

    @property
    def cpu_layers(self) -> list[LayerCost]:
        """The layers off the NPU. Only a build with `--allow-cpu-layers` leaves any."""
        return [layer for layer in self.layers if layer.placement != "NPU"]


class Estimate(Record):
    """The estimated cost of one run on one NPU core. Nothing here was measured."""

    npu_ms: float
    npu_ms_low: float
    npu_ms_high: float
    read_mb: float
    written_mb: float
    traffic_mb: float
    memory_mb: float

    def __str__(self) -> str:
        return (
            f"{self.npu_ms:.1f} ms on one NPU core "
            f"({self.npu_ms_low:.1f} to {self.npu_ms_high:.1f}), "
            f"{self.traffic_mb:.0f} MB of traffic, {self.memory_mb:.0f} MB of memory"
        )


class Check(Record):
    """The result of the self-test on one back end."""

    backend: str
    error: float
    limit: float
    #: Which graph was checked, if the bundle has several.
    size: Optional[str] = None

    @property
    def passed(self) -> bool:
        return self.error <= self.limit  # false for NaN

    def __str__(self) -> str:
        verdict = "ok" if self.passed else "FAILED"
        name = f"{self.backend} at {self.size}" if self.size else self.backend
        return f"{name}: error {self.error:.1e} (limit {self.limit:.1e}), {verdict}"


class Quality(Record):
    """Mean dB of PSNR gained over bicubic, in float32 and in the NPU's arithmetic."""

    scored_on: str
    float_gain_db: float
    simulator_gain_db: float
    loss_db: float


class Parity(Record):
    """How closely the graph matched `reference`, the model that it was built from."""

    reference: str
    limits: ParityLimits
    checks: list[Check]
    quality: Optional[Quality]


class Manifest(Record):
    """Everything about a bundle but its graphs and its self-test."""

    model: str
    contract: Contract
    precision: Literal["fp16", "int8"]
    #: The frame size that was asked for, and the size that the graph covers.
    size: Size
    padded_size: Size
    inputs: list[TensorSpec]
    outputs: list[TensorSpec]
    tools: dict[str, str]
    compiler_options: dict[str, Any]
    passes: list[Outcome]
    audit: AuditSummary
    estimate: Estimate
    parity: Parity
    #: The same model compiled for other frame sizes. The fields above are for the main size.
    other_sizes: list[Manifest] = []

    def __post_init__(self) -> None:
        if "rknn-toolkit2" not in self.tools:
            raise ValueError("`tools` does not give the version of rknn-toolkit2")
