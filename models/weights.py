"""Weights and checkpoints as safetensors files, which cannot run code when they are opened."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from irsr.models.network import Network
from irsr.models.piunet.original import load_original
from irsr.models.registry import find_model
from irsr.runtime.errors import IrsrError
from irsr.runtime.files import write_atomically

FORMAT_VERSION = 1
FOREIGN_SUFFIXES = (".pt", ".pth")
#: A checkpoint is a weights file that also holds tensors under this prefix.
TRAINING_PREFIX = "training/"


@dataclass(frozen=True)
class Weights:
    model: str
    scale: int
    tensors: dict[str, Tensor]
    #: How they were made: the recipe, the data and the steps taken.
    training: dict[str, Any]
    #: What the model was created with, such as its width.
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path) -> Weights:
        if path.suffix in FOREIGN_SUFFIXES:
            tensors, scale, settings = load_original(path)
            return cls("piunet", scale, tensors, {}, settings)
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
            "settings": self.settings,
        }
        tensors = {name: value.detach().cpu().contiguous() for name, value in self.tensors.items()}
        write_atomically(path, safetensors.torch.save(tensors, {"irsr": json.dumps(header)}))

    def network(self, **changes: Any) -> Network:
        """`changes` are to settings that no tensor depends on, such as the number of frames."""
        network = find_model(self.model).create(self.scale, **{**self.settings, **changes})
        own = {k: v for k, v in self.tensors.items() if not k.startswith(TRAINING_PREFIX)}
        try:
            network.load_state_dict(own)
        except RuntimeError as error:
            raise IrsrError(f"the weights do not fit {self.model}: {error}") from error
        return network.eval()


def load_network(
    name: str, scale: int | None = None, weights: Path | None = None, **changes: Any
) -> Network:
    """A trained model: from `weights`, which then also give the scale, or else as shipped."""
    model = find_model(name)
    if weights is None:
        scale = model.create(scale, **changes).contract.scale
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
    return loaded.network(**changes)
