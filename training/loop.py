"""The training loop: Adam with cosine decay, and a checkpoint to resume from."""

from __future__ import annotations

import math
import time
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch.optim.adam import Adam
from tqdm import tqdm

from irsr.models.registry import find_model
from irsr.models.weights import DEFAULT_SCALE, Weights
from irsr.runtime.errors import IrsrError
from irsr.training.checkpoint import resume, save_checkpoint
from irsr.training.loss import relative_l1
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
    scale: int = DEFAULT_SCALE,
    device: str = "auto",
    checkpoint_seconds: float = 30,
) -> Path:
    """Train `model`, or go on with the run in `folder`. Returns the weights file."""
    target = _device(device)
    peak_rate = recipe.learning_rate or find_model(model).learning_rate
    recipe = replace(recipe, learning_rate=peak_rate)
    torch.manual_seed(recipe.seed)
    network = find_model(model).create(scale).to(target)
    optimiser = Adam(network.parameters(), betas=(0.9, 0.99), foreach=True)
    patches = Patches(data, network.contract, recipe)
    run = {"recipe": asdict(recipe), "data": patches.summary()}

    checkpoint, weights = folder / CHECKPOINT, folder / WEIGHTS
    if weights.exists() and not checkpoint.exists():
        raise IrsrError(f"{weights} would be overwritten: choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    done = resume(checkpoint, model, network, optimiser, run) if checkpoint.exists() else 0

    saved_at = time.monotonic()
    with tqdm(desc="training", initial=done, total=recipe.steps, mininterval=1) as progress:
        for step in range(done, recipe.steps):
            inputs, *wanted = (
                torch.from_numpy(array).to(target, memory_format=torch.channels_last)
                for array in patches.batch(step)
            )
            loss = relative_l1(network(inputs), *wanted)
            optimiser.zero_grad()
            loss.backward()  # type: ignore[no-untyped-call]
            if not torch.nn.utils.clip_grad_norm_(
                network.parameters(), _LARGEST_GRADIENT
            ).isfinite():
                raise IrsrError(f"training diverged at step {step}: try a lower --learning-rate")
            optimiser.param_groups[0]["lr"] = peak_rate * schedule(step, recipe.steps)
            optimiser.step()

            progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)
            progress.update()
            if time.monotonic() - saved_at >= checkpoint_seconds or step + 1 == recipe.steps:
                state = {**run, "steps_done": step + 1}
                save_checkpoint(checkpoint, model, network, optimiser, state)
                saved_at = time.monotonic()

    Weights(model, scale, network.state_dict(), {**run, "steps_done": recipe.steps}).save(weights)
    return weights


def schedule(step: int, steps: int) -> float:
    """The learning rate as a fraction of its peak."""
    warm_up = min(1.0, (step + 1) / min(_WARM_UP_STEPS, steps / 10))
    return warm_up * (1 + math.cos(math.pi * step / steps)) / 2


def _device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise IrsrError("torch finds no CUDA device")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
