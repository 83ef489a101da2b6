"""The burst models' figures."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from irsr.benchmarks.rows import Row
from irsr.benchmarks.table5 import Protocol, estimate
from irsr.benchmarks.trials import score_middles, trained
from irsr.evaluation.degradation import degrade
from irsr.evaluation.metrics import psnr
from irsr.evaluation.scoring import Evaluation, bicubic, evaluate
from irsr.export import build, simulate
from irsr.models.weights import load_network
from irsr.runtime import Bundle, Upscaler
from irsr.runtime.streaming.sources import open_source
from irsr.training.objectives.fused_samples import INTERVAL_DEVIATIONS
from irsr.training.recipe import Recipe

VARIANTS = ("piunet-residual", "piunet-residual-v2", "piunet-fusion", "piunet-fusion-v2")


def piunet_opt(frames: Path, precision: str) -> tuple[Row, Evaluation]:
    """Return Table 5's row for 640x512, and the score in the simulator."""
    with Upscaler(build("piunet-opt", size="320x256", precision=precision), simulate) as upscaler:
        result = evaluate(upscaler.planes, upscaler.contract, frames)
    return estimate(build("piunet-opt", precision=precision), Protocol(seconds=10)), result


def sequences(folder: Path) -> Iterator[tuple[str, float, float, float]]:
    """Score pooled real video against its original frames, with one burst in 60 frames."""
    network = load_network("piunet-opt")
    count, scale, inner = network.contract.frames, network.contract.scale, np.s_[16:-16, 16:-16]
    for path in sorted(folder.iterdir()):
        video, rows = list(open_source(str(path)).frames), []
        for start in range(0, len(video) - count + 1, 60):
            burst, truths = zip(*(degrade(frame, scale) for frame in video[start : start + count]))
            (fused, spread), (alone, _) = network.planes(np.stack(burst)), network.planes(burst[0])
            ours, single, plain = (
                psnr(each[inner], truths[0][inner])
                for each in (fused, alone, bicubic(burst[0], scale))
            )
            within = np.abs(fused - truths[0]) <= INTERVAL_DEVIATIONS * spread
            rows.append((ours - plain, single - plain, within[inner].mean()))
        gain, gain_alone, coverage = np.mean(rows, axis=0)
        yield path.stem, gain, gain_alone, coverage


def piunet(bundle_path: Path, scenes: Path) -> Iterator[tuple[str, str]]:
    """Yield the size, estimated time and cPSNR of a built PIUnet."""
    bundle = Bundle.load(bundle_path)
    size, estimate = bundle.manifest.size, bundle.manifest.estimate
    yield f"NPU time at {size}, estimated", f"{estimate.npu_ms:.0f} ms"
    yield "Compiled model", f"{len(bundle.entries['model.rknn']) / 1e6:.0f} MB"
    with Upscaler(bundle, "onnx") as upscaler:
        score = evaluate(upscaler.planes, upscaler.contract, scenes).overall
    yield "cPSNR on onnxruntime, measured", f"{score.psnr_db:.3f} dB"
    yield "cPSNR of bicubic of the frames' mean", f"{score.bicubic_psnr_db:.3f} dB"


def small_variants(training: Path, frames: Path) -> Iterator[tuple[str, float, float]]:
    """Yield each variant's mean and worst gain, 12 wide with one block, after 300 steps."""
    for name in VARIANTS:
        recipe = Recipe.for_model(
            name, steps=300, batch=4, patch=24, learning_rate=3e-3, generated=0.3
        )
        network = trained(name, training, recipe, settings={"width": 12, "blocks": 1})
        score = score_middles(network, frames, 96)
        yield name, score.gain_db, score.worst_gain_db
