"""A run's state on disk: a weights file that also holds Adam's moments."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from torch.optim.optimizer import Optimizer

from irsr.models.network import Network
from irsr.models.weights import TRAINING_PREFIX, Weights
from irsr.runtime.errors import IrsrError


def save_checkpoint(
    path: Path, model: str, network: Network, optimiser: Optimizer, run: dict[str, Any]
) -> None:
    moments = {
        f"{TRAINING_PREFIX}{name}/{key}": value
        for name, parameter in network.named_parameters()
        for key, value in optimiser.state[parameter].items()
    }
    Weights(model, network.contract.scale, {**network.state_dict(), **moments}, run).save(path)


def resume(
    path: Path, model: str, network: Network, optimiser: Optimizer, run: dict[str, Any]
) -> int:
    """Restore the state at `path`, if `run` describes the same run. Returns the steps done."""
    saved = Weights.load(path)
    then = {"model": saved.model, "scale": saved.scale, **_settings(saved.training)}
    now = {"model": model, "scale": network.contract.scale, **_settings(run)}
    # A setting that the checkpoint predates has its default, which keeps the older behaviour.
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
        state["state"][index] = {key[len(prefix) :]: value for key, value in moments.items()}
    optimiser.load_state_dict(state)
    return int(saved.training["steps_done"])


def _settings(run: dict[str, Any]) -> dict[str, Any]:
    return {**run["recipe"], "data": run["data"]}
