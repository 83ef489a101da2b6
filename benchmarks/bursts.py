"""The burst models' figures."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

from irsr.evaluation.scoring import Evaluation, Score, evaluate, score_frame
from irsr.evaluation.sources import read_measurements
from irsr.export import build, simulate
from irsr.models.weights import Weights
from irsr.runtime import Bundle, Upscaler
from irsr.runtime.images import find_images
from irsr.training.loop import train
from irsr.training.recipe import Recipe

VARIANTS = ("piunet-residual", "piunet-residual-v2", "piunet-fusion", "piunet-fusion-v2")


def piunet_opt(frames: Path, precision: str) -> tuple[float, Evaluation]:
    """Estimated milliseconds at 640x512, and the score in the simulator."""
    with Upscaler(build("piunet-opt", size="320x256", precision=precision), simulate) as upscaler:
        result = evaluate(upscaler.planes, upscaler.contract, frames)
    return build("piunet-opt", precision=precision).manifest.estimate["npu_ms"], result


def piunet(bundle_path: Path, scenes: Path) -> Iterator[tuple[str, str]]:
    bundle = Bundle.load(bundle_path)
    yield (
        f"NPU time at {bundle.manifest.size}, estimated",
        f"{bundle.manifest.estimate['npu_ms']:.0f} ms",
    )
    yield "Compiled model", f"{len(bundle.entries['model.rknn']) / 1e6:.0f} MB"
    with Upscaler(bundle, "onnx") as upscaler:
        score = evaluate(upscaler.planes, upscaler.contract, scenes).overall
    yield "cPSNR on onnxruntime, measured", f"{score.psnr_db:.3f} dB"
    yield "cPSNR of bicubic of the frames' mean", f"{score.bicubic_psnr_db:.3f} dB"


def small_variants(training: Path, frames: Path) -> Iterator[tuple[str, float, float]]:
    """Each variant's mean and worst gain, 12 wide with one block, after 300 steps."""
    truths = [next(read_measurements(path)) for path in find_images(frames, recursive=True)]
    for name in VARIANTS:
        recipe = Recipe(steps=300, batch=4, patch=24, learning_rate=3e-3, generated=0.3)
        with tempfile.TemporaryDirectory() as run:
            path = train(name, training, Path(run), recipe, settings={"width": 12, "blocks": 1})
            network = Weights.load(path).network()
        half = 48 * network.contract.scale  # whole frames would take ten minutes a model
        middles = [
            f[len(f) // 2 - half :, f.shape[1] // 2 - half :][: 2 * half, : 2 * half]
            for f in truths
        ]
        scores = (score_frame(network.planes, network.contract, each) for each in middles)
        score = Score.combine(list(filter(None, scores)))
        yield name, score.gain_db, score.worst_gain_db
