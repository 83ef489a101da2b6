"""Weights and checkpoints as safetensors files, which cannot run code when they are opened."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from irsr.models.network import Network
from irsr.models.registry import find_model
from irsr.runtime.errors import IrsrError
from irsr.runtime.files import write_atomically

FORMAT_VERSION = 1
DEFAULT_SCALE = 2
#: A checkpoint is a weights file that also holds tensors under this prefix.
TRAINING_PREFIX = "training/"


@dataclass(frozen=True)
class Weights:
    model: str
    scale: int
    tensors: dict[str, Tensor]
    #: How they were made: the recipe, the data and the steps taken.
    training: dict[str, Any]

    @classmethod
    def load(cls, path: Path) -> Weights:
        try:
            with safetensors.safe_open(path, "pt") as file:
                header = json.loads(file.metadata()["irsr"])
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if (version := header.pop("format_version")) > FORMAT_VERSION:
                raise IrsrError(f"{path} has format version {version}: upgrade irsr to use it")
            return cls(tensors=tensors, **header)
        except FileNotFoundError:
            raise IrsrError(f"{path} is missing") from None
        except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            raise IrsrError(f"{path} is not a whole weights file from `irsr train`") from error

    def save(self, path: Path) -> None:
        header = {
            "format_version": FORMAT_VERSION,
            "model": self.model,
            "scale": self.scale,
            "training": self.training,
        }
        tensors = {name: value.detach().cpu().contiguous() for name, value in self.tensors.items()}
        write_atomically(path, safetensors.torch.save(tensors, {"irsr": json.dumps(header)}))

    def network(self) -> Network:
        network = find_model(self.model).create(self.scale)
        own = {k: v for k, v in self.tensors.items() if not k.startswith(TRAINING_PREFIX)}
        try:
            network.load_state_dict(own)
        except RuntimeError as error:
            raise IrsrError(f"the weights do not fit {self.model}: {error}") from error
        return network.eval()


def load_network(name: str, scale: int | None = None, weights: Path | None = None) -> Network:
    """A trained model: from `weights`, which then also give the scale, or else as shipped."""
    model = find_model(name)
    if weights is None:
        scale = scale or DEFAULT_SCALE
        model.create(scale)  # a scale that does not exist is the more basic mistake
        weights = model.shipped_weights(scale)
        if weights is None:
            raise IrsrError(
                f"no x{scale} weights ship for {name}: make some with `irsr train`, "
                "and give them as --weights"
            )
    loaded = Weights.load(weights)
    if loaded.model != name or scale not in (None, loaded.scale):
        wanted = f"{name} x{scale}" if scale else name
        raise IrsrError(f"{weights} holds {loaded.model} x{loaded.scale}, not {wanted}")
    return loaded.network()
