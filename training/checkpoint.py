"""A run's state on disk: a weights file that also holds the optimiser's moments."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from torch.optim.optimizer import Optimizer

from irsr.models.network import Network
from irsr.models.weights import CHECKPOINT, TRAINING_PREFIX, Weights
from irsr.runtime.errors import IrsrError
from irsr.training.recipe import Recipe


def snapshot(run: Weights, network: Network, steps_done: int) -> Weights:
    """Add the network's tensors and the steps done to `run`, which only describes the run."""
    return replace(
        run, tensors=network.state_dict(), training={**run.training, "steps_done": steps_done}
    )


def save_checkpoint(path: Path, weights: Weights, network: Network, optimiser: Optimizer) -> None:
    """Save the weights together with the optimiser's state."""
    moments = {
        f"{TRAINING_PREFIX}{name}/{key}": value
        for name, parameter in network.named_parameters()
        for key, value in optimiser.state.get(parameter, {}).items()
    }
    replace(weights, tensors={**weights.tensors, **moments}).save(path)


def run_in(folder: Path, model: str) -> Weights | None:
    """Read the run of `model` that `folder` holds, if it holds one."""
    path = folder / CHECKPOINT
    if not path.exists() or (saved := Weights.load(path)).model != model:
        return None
    try:
        Recipe(**saved.training["recipe"])
    except (KeyError, TypeError) as error:
        raise IrsrError(f"{path} holds no recipe that this release knows ({error})") from None
    return saved


def resume(path: Path, run: Weights, network: Network, optimiser: Optimizer) -> int:
    """Restore the state at `path`, if it is from the same run. Returns the steps done."""
    saved = Weights.load(path)
    then, now = _identity(saved), _identity(run)
    if changed := [f"{key} was {then[key]}" for key in then if then[key] != now.get(key)]:
        raise IrsrError(
            f"{path.parent} holds a different run ({'; '.join(changed)}): "
            "repeat its settings to resume it, or choose another folder"
        )
    network.load_state_dict(saved.network().state_dict())
    state = optimiser.state_dict()
    for index, (name, _) in enumerate(network.named_parameters()):
        prefix = f"{TRAINING_PREFIX}{name}/"
        moments = {key: value for key, value in saved.tensors.items() if key.startswith(prefix)}
        if moments:  # a head that no loss has reached yet has none
            # Copied, because a matrix product's rounding depends on how its memory is aligned.
            state["state"][index] = {
                key[len(prefix) :]: value.clone() for key, value in moments.items()
            }
    optimiser.load_state_dict(state)
    return int(saved.training["steps_done"])


def _identity(run: Weights) -> dict[str, Any]:
    model = {"model": run.model, "scale": run.scale, "settings": run.settings}
    origin = {"data": run.training["data"], "start": run.training.get("start")}
    return {**model, **asdict(Recipe(**run.training["recipe"])), **origin}
