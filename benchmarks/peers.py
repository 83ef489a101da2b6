"""Quality against estimated NPU time: our model beside the peers, by either route."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

from irsr.evaluation.degradation import CAMERA, POOL
from irsr.evaluation.scoring import Run, Score, evaluate
from irsr.export import build, simulate
from irsr.export.estimate import estimate
from irsr.export.from_torch import registered_source
from irsr.export.passes.simplify import simplify
from irsr.export.samples import Samples
from irsr.export.toolkit import Toolkit
from irsr.runtime import Upscaler
from irsr.runtime.contract import Contract, Size
from irsr.runtime.upscaler import upscale_planes

OURS, PEERS = "eirsr-t-opt", ("abpn", "ecbsr-m4c16", "quicksrnet-s")
# Scoring pools a 640x512 frame to 320x256, so a graph of that size is enough to score it.
_TIMED, _SCORED = Size(640, 512), Size(320, 256)
_Scorer = Callable[[Run, Contract], Score]


class Result(NamedTuple):
    """One model's speed and quality, by one route and in one precision."""

    model: str
    route: str
    precision: str
    estimated_ms: float
    gain_db: float
    worst_gain_db: float


def on_camera_frames(frames: Path) -> Iterator[Result]:
    """Compare the default weights, and ABPN trained on the same camera model."""
    return _compare({OURS: "enhance", "abpn": "enhance"}, frames, CAMERA)


def on_pooled_frames(frames: Path) -> Iterator[Result]:
    """Compare the `faithful` weights, and the peers trained on pooled frames."""
    return _compare({OURS: "faithful", **dict.fromkeys(PEERS, "default")}, frames, POOL)


def _compare(weights: dict[str, str], frames: Path, degradation: str) -> Iterator[Result]:
    def score(run: Run, contract: Contract) -> Score:
        return evaluate(run, contract, frames, degradation).overall

    for model, precision in product(weights, ("fp16", "int8")):
        yield _our_route(model, weights[model], precision, score)
        if model != OURS:
            yield _stock_route(model, weights[model], precision, score)


def _our_route(model: str, weights: str, precision: str, scorer: _Scorer) -> Result:
    bundle = partial(build, model, weights=weights, precision=precision, max_loss_db=float("inf"))
    with Upscaler(bundle(size=_SCORED), simulate) as upscaler:
        score = scorer(upscaler.planes, upscaler.contract)
    milliseconds = bundle(size=_TIMED).manifest.estimate.npu_ms
    return Result(model, "irsr", precision, milliseconds, score.gain_db, score.worst_gain_db)


def _stock_route(model: str, weights: str, precision: str, scorer: _Scorer) -> Result:
    """torch's export, onnxsim and the toolkit's defaults, calibrated on the same scenes as ours."""
    for size in (_TIMED, _SCORED):
        source = registered_source(model, size, scale=2, weights=weights)
        simplify(source.graph)
        inputs = Samples.load(None, source.contract).graph_inputs(source.contract, size)
        with Toolkit() as toolkit:
            compiled = toolkit.compile(source.graph.serialised(), inputs * (precision == "int8"))
            if size == _TIMED:
                milliseconds = estimate(compiled.report).npu_ms
            else:
                run = partial(upscale_planes, contract=source.contract, tile=size, backend=toolkit)
                score = scorer(run, source.contract)
    return Result(model, "stock", precision, milliseconds, score.gain_db, score.worst_gain_db)
