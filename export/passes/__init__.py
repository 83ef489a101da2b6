"""Rewrites of an ONNX graph that leave its result as it was, and suit it to the NPU."""

from __future__ import annotations

from msgspec.structs import asdict, replace

from irsr.export.graph import Graph
from irsr.export.passes.alignment import align_channels
from irsr.export.passes.branches import merge_branches
from irsr.export.passes.chains import fuse_chains
from irsr.export.passes.commuting import commute
from irsr.export.passes.host_head import move_head_to_host
from irsr.export.passes.host_tail import move_tail_to_host
from irsr.export.passes.means import pool_means
from irsr.export.passes.resizes import rewrite_resizes
from irsr.export.passes.scales import fuse_scales
from irsr.export.passes.simplify import simplify
from irsr.export.passes.transposed import rewrite_transposed
from irsr.runtime.bundle.manifest import Outcome
from irsr.runtime.contract import Contract
from irsr.runtime.stages import host_stages
from irsr.runtime.stages.unit_range import UnitRange, UnitRangeV2


def optimise(graph: Graph, contract: Contract) -> tuple[list[Outcome], Contract]:
    """Run every pass. Returns what each did, and the contract that the new graph needs."""
    outcomes = [simplify(graph), rewrite_transposed(graph), commute(graph)]
    stages = host_stages(contract)
    if isinstance(stages, UnitRange):  # before fusion, which could absorb the skip
        tail, stages = move_tail_to_host(graph, UnitRangeV2(**asdict(stages)))
        head, stages = move_head_to_host(graph, stages)
        outcomes += tail, head
        contract = replace(contract, stages=stages.oldest_spec())
    outcomes += rewrite_resizes(graph), pool_means(graph)
    return [*outcomes, *fuse(graph), align_channels(graph)], contract


def fuse(graph: Graph) -> list[Outcome]:
    """One fusion can open the way for another, so they take turns until none applies."""
    totals: dict[str, Outcome] = {}
    while True:
        outcomes = [each(graph) for each in (fuse_scales, fuse_chains, merge_branches)]
        for outcome in outcomes:
            total = totals.setdefault(outcome.name, Outcome(outcome.name))
            total.applied += outcome.applied
            total.declined = outcome.declined
        if not any(outcome.applied for outcome in outcomes):
            return list(totals.values())
