"""The training loop: a warm-up, cosine decay, and a checkpoint to resume from."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.optim.adam import Adam
from torch.optim.optimizer import Optimizer

from irsr.evaluation.degradation import chosen_degradation
from irsr.models.network import Network
from irsr.models.registry import SHIPPED_NAMES, find_model
from irsr.models.weights import CHECKPOINT, WEIGHTS, Weights, find_weights
from irsr.runtime.errors import IrsrError
from irsr.runtime.io.ownership import check_outputs
from irsr.runtime.progress import Bar
from irsr.training.checkpoint import resume, run_in, save_checkpoint, snapshot
from irsr.training.feeding import feed
from irsr.training.objectives.objective import Batch, Objective
from irsr.training.patches import Patches
from irsr.training.processes import ProcessGroup, join_processes
from irsr.training.recipe import Recipe
from irsr.training.soap import Soap

_OPTIMISERS: dict[str, Callable[..., Optimizer]] = {
    "adam": partial(Adam, betas=(0.9, 0.99), foreach=True),
    "soap": Soap,
}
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
    start: Path | str | None = None,
    device: str = "auto",
    checkpoint_seconds: float = 30,
) -> Path:
    """Train `model`, or go on with the run in `folder`. Returns the weights file.

    `start` names weights to fine-tune. They, or the run in `folder`, give what is left out.
    """
    checkpoint, weights = folder / CHECKPOINT, folder / WEIGHTS
    with join_processes(device) as group:
        stopped = run_in(folder, model) if group.leads else None
        recipe, scale, settings, stopped = group.from_leader((recipe, scale, settings, stopped))
        torch.manual_seed(recipe.seed)
        network, run = _beginning(model, scale, settings or {}, start, stopped, folder)
        degradation = chosen_degradation(network.contract, recipe.degradation)
        recipe = replace(recipe, degradation=degradation)
        network.to(group.device).train()
        optimiser = _OPTIMISERS[recipe.optimiser](network.parameters())
        patches = Patches(data, network.contract, recipe, group.rank, group.size)
        run.training.update(recipe=asdict(recipe), data=patches.summary())

        done = group.from_leader(
            _open_folder(folder, run, network, optimiser) if group.leads else 0
        )
        saved_at = time.monotonic()
        steps = range(done, recipe.steps)
        shown = {"mininterval": 1, "leave": True, "disable": not group.leads}  # in a log too
        with Bar(steps, "training", recipe.steps, initial=done, **shown) as progress:
            for step, batch in zip(progress, feed(patches, steps, recipe.workers, group.device)):
                loss = _step(network, optimiser, patches.objective, batch, recipe, group, step)
                progress.set_postfix(loss=f"{loss:.3f}", refresh=False)
                due = time.monotonic() - saved_at >= checkpoint_seconds or step + 1 == recipe.steps
                if due and group.leads:
                    state = snapshot(run, network, step + 1)
                    save_checkpoint(checkpoint, state, network, optimiser)
                    saved_at = time.monotonic()
        if group.leads:
            snapshot(run, network, recipe.steps).save(weights)
    return weights


def _beginning(
    model: str,
    scale: int | None,
    settings: dict[str, Any],
    start: Path | str | None,
    stopped: Weights | None,
    folder: Path,
) -> tuple[Network, Weights]:
    """The network before its first step, and a description of the run so far."""
    origin = {}
    if stopped:
        scale, settings = scale or stopped.scale, {**stopped.settings, **settings}
        # The weights that ship under a name change between releases, and the run stays the same.
        if "start" in stopped.training and (start is None or str(start) in SHIPPED_NAMES):
            origin, start = {"start": stopped.training["start"]}, None
    if start is None:
        network = find_model(model).create(scale, **settings)
        return network, Weights(model, network.contract.scale, {}, origin, settings)
    path = find_weights(model, scale, start, any_scale=True)
    check_outputs([path], [folder / CHECKPOINT, folder / WEIGHTS], overwrite=True)
    earlier = Weights.load(path, expected=model)
    run = replace(
        earlier,
        scale=scale or earlier.scale,
        tensors={},
        training={"start": earlier.training},
        settings={**earlier.settings, **settings},
    )
    network = find_model(model).create(run.scale, **run.settings)
    state, wanted = earlier.network(**settings).state_dict(), network.state_dict()
    # At another scale the last layer has another shape, and starts afresh.
    fitting = {name: value for name, value in state.items() if value.shape == wanted[name].shape}
    network.load_state_dict(fitting, strict=False)
    return network, run


def _open_folder(folder: Path, run: Weights, network: Network, optimiser: Optimizer) -> int:
    """Returns the steps that are already done."""
    if (folder / CHECKPOINT).exists():
        if (folder / WEIGHTS).exists():
            Weights.load(folder / WEIGHTS)  # which refuses a file that is not ours to replace
        return resume(folder / CHECKPOINT, run, network, optimiser)
    if (folder / WEIGHTS).exists():
        raise IrsrError(f"{folder / WEIGHTS} would be overwritten: choose another folder")
    folder.mkdir(parents=True, exist_ok=True)
    return 0


def _step(
    network: Network,
    optimiser: Optimizer,
    objective: Objective,
    batch: Batch,
    recipe: Recipe,
    group: ProcessGroup,
    step: int,
) -> float:
    group.follow_leader(network)
    with torch.autocast(group.device.type, torch.bfloat16, enabled=recipe.bfloat16):
        outputs = network.outputs(batch["input"])
    loss = objective.total([each.float() for each in outputs], batch, step / recipe.steps)
    optimiser.zero_grad()
    loss.backward()
    group.average_gradients(network)
    if not torch.nn.utils.clip_grad_norm_(network.parameters(), _LARGEST_GRADIENT).isfinite():
        raise IrsrError(f"training diverged at step {step}: try a lower --learning-rate")
    if group.leads:
        rate = recipe.learning_rate * schedule(step, recipe.steps)
        optimiser.param_groups[0]["lr"] = rate
        for parameter in network.parameters():
            parameter.data *= 1 - rate * recipe.weight_decay
        optimiser.step()
    return float(loss.item())


def schedule(step: int, steps: int) -> float:
    """Return the learning rate as a fraction of its peak."""
    warm_up = min(1.0, (step + 1) / min(_WARM_UP_STEPS, steps / 10))
    return warm_up * (1 + math.cos(math.pi * step / steps)) / 2
