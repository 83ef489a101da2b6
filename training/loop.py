"""The training loop: Adam with cosine decay, and a checkpoint to resume from."""

from __future__ import annotations

import math
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch.optim.adam import Adam
from tqdm import tqdm

from irsr.models.registry import find_model
from irsr.models.weights import Weights, load_network
from irsr.runtime.errors import IrsrError
from irsr.runtime.files import refuse_to_overwrite
from irsr.training.checkpoint import resume, save_checkpoint, snapshot
from irsr.training.loss import LOSSES
from irsr.training.patches import Patches
from irsr.training.recipe import Recipe

CHECKPOINT, WEIGHTS = "checkpoint.safetensors", "weights.safetensors"
_WARM_UP_STEPS = 200
_LARGEST_GRADIENT = 1.0


def train(
    model: str,
    data: Path,
    folder: Path,
    recipe: Recipe,
    *,
    scale: int | None = None,
    settings: dict[str, Any] | None = None,
    start: Path | None = None,
    device: str = "auto",
    checkpoint_seconds: float = 30,
) -> Path:
    """Train `model`, or go on with the run in `folder`. Returns the weights file.

    `start` names weights to fine-tune, which also give the scale and settings that are left out.
    """
    target = _device(device)
    torch.manual_seed(recipe.seed)
    settings, origin = settings or {}, {}
    if start is None:
        network = find_model(model).create(scale, **settings)
    else:
        refuse_to_overwrite([start], [folder / CHECKPOINT, folder / WEIGHTS])
        network, earlier = load_network(model, scale, start, **settings), Weights.load(start)
        settings, origin = {**earlier.settings, **settings}, {"start": earlier.training}
    network.to(target).train()
    optimiser = Adam(network.parameters(), betas=(0.9, 0.99), foreach=True)
    patches = Patches(data, network.contract, recipe)
    provenance = {"recipe": asdict(recipe), "data": patches.summary(), **origin}
    run = Weights(model, network.contract.scale, {}, provenance, settings)
    loss_of = LOSSES[network.contract.stages.name]

    checkpoint, weights = folder / CHECKPOINT, folder / WEIGHTS
    if weights.exists() and not checkpoint.exists():
        raise IrsrError(f"{weights} would be overwritten: choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    done = resume(checkpoint, run, network, optimiser) if checkpoint.exists() else 0

    saved_at = time.monotonic()
    with tqdm(desc="training", initial=done, total=recipe.steps, mininterval=1) as progress:
        for step in range(done, recipe.steps):
            inputs, *wanted = (
                torch.from_numpy(array).to(target, memory_format=torch.channels_last)
                for array in patches.batch(step)
            )
            loss = loss_of(network.outputs(inputs), wanted, step / recipe.steps)
            optimiser.zero_grad()
            loss.backward()
            if not torch.nn.utils.clip_grad_norm_(
                network.parameters(), _LARGEST_GRADIENT
            ).isfinite():
                raise IrsrError(f"training diverged at step {step}: try a lower --learning-rate")
            optimiser.param_groups[0]["lr"] = recipe.learning_rate * schedule(step, recipe.steps)
            optimiser.step()

            progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
            progress.update()
            if time.monotonic() - saved_at >= checkpoint_seconds or step + 1 == recipe.steps:
                save_checkpoint(checkpoint, snapshot(run, network, step + 1), network, optimiser)
                saved_at = time.monotonic()

    snapshot(run, network, recipe.steps).save(weights)
    return weights


def schedule(step: int, steps: int) -> float:
    """The learning rate as a fraction of its peak."""
    warm_up = min(1.0, (step + 1) / min(_WARM_UP_STEPS, steps / 10))
    return warm_up * (1 + math.cos(math.pi * step / steps)) / 2


def _device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise IrsrError("torch finds no CUDA device")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
