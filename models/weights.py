"""Weights and checkpoints as safetensors files, which cannot run code when they are opened."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from irsr.models.migrations import MIGRATIONS
from irsr.models.network import Network
from irsr.models.piunet.original import load_original
from irsr.models.registry import DEFAULT_WEIGHTS, MODELS, SHIPPED_NAMES, find_model
from irsr.runtime.errors import IrsrError
from irsr.runtime.io.files import write_atomically

FORMAT_VERSION = 4
#: A checkpoint is a weights file that also holds tensors under this prefix.
TRAINING_PREFIX = "training/"
#: In a run's folder.
CHECKPOINT, WEIGHTS = "checkpoint.safetensors", "weights.safetensors"


@dataclass(frozen=True)
class Weights:
    """A trained network's tensors, and what is needed to make that network again."""

    model: str
    scale: int
    tensors: dict[str, Tensor]
    #: How they were made: the recipe, the data and the steps taken.
    training: dict[str, Any]
    #: What the model was created with, such as its width.
    settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def load(cls, path: Path, expected: str | None = None) -> Weights:
        """Read a weights file or a checkpoint. `expected` is the model that it must be for."""
        loaded = cls._read(path)
        if expected not in (None, loaded.model):
            raise IrsrError(f"{path} holds {loaded.model} x{loaded.scale}, not {expected}")
        return loaded

    @classmethod
    def _read(cls, path: Path) -> Weights:
        if path.suffix in (".pt", ".pth"):
            tensors, scale, settings = load_original(path)
            return cls("piunet", scale, tensors, {}, settings)
        try:
            with safetensors.safe_open(path, "pt") as file:
                header = json.loads(file.metadata()["irsr"])
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            if (version := header.pop("format_version")) > FORMAT_VERSION:
                raise IrsrError(f"{path} has format version {version}: upgrade irsr to use it")
            for migrate in MIGRATIONS[version - 1 :]:
                migrate(header)
            return cls(tensors=tensors, **header)
        except FileNotFoundError:
            raise IrsrError(f"{path} is missing") from None
        except (safetensors.SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
            raise IrsrError(f"{path} is not a whole weights file from `irsr train`") from error

    def save(self, path: Path) -> None:
        header = {"format_version": FORMAT_VERSION, **vars(self)}
        del header["tensors"]
        tensors = {name: value.detach().cpu().contiguous() for name, value in self.tensors.items()}
        write_atomically(path, safetensors.torch.save(tensors, {"irsr": json.dumps(header)}))

    def network(self, **changes: Any) -> Network:
        """Make the trained network. `changes` are to settings that no tensor depends on."""
        network = find_model(self.model).create(self.scale, **{**self.settings, **changes})
        own = {k: v for k, v in self.tensors.items() if not k.startswith(TRAINING_PREFIX)}
        try:
            network.load_state_dict(own)
        except RuntimeError as error:
            raise IrsrError(f"the weights do not fit {self.model}: {error}") from error
        return network.eval()


def find_weights(
    name: str, scale: int | None, weights: Path | str | None, *, any_scale: bool = False
) -> Path:
    """Find the file that `weights` stands for: itself, a run's folder, or a shipped name.

    With `any_scale`, shipped weights of another scale will do, as they do for a fine-tune.
    """
    model, wanted = find_model(name), str(weights or DEFAULT_WEIGHTS)
    if wanted not in SHIPPED_NAMES:
        return _weights_in(Path(wanted))
    scale = model.checked_scale(scale)
    for each in (scale, *model.scales * any_scale):
        if path := model.shipped_weights(each).get(wanted):
            return path
    kind = f"x{scale}" if wanted == DEFAULT_WEIGHTS else f"x{scale} {wanted}"
    remedy = "make some with `irsr train`, and give them as --weights"
    if any_scale:
        remedy = "leave out --weights to train from scratch"
    raise IrsrError(f"no {kind} weights ship for {name}: {remedy}")


def load_network(
    name: str, scale: int | None = None, weights: Path | str | None = None, **changes: Any
) -> Network:
    """Load a trained model. A weights file also gives the scale."""
    path = find_weights(name, scale, weights)
    loaded = Weights.load(path, expected=name)
    if scale not in (None, loaded.scale):
        raise IrsrError(f"{path} holds {loaded.model} x{loaded.scale}, not {name} x{scale}")
    return loaded.network(**changes)


def named_network(source: Path, scale: int | None = None) -> Network:
    """Load a network from a weights file, a run's folder, or a shipped model's name."""
    if str(source) in MODELS and not _weights_in(source).is_file():
        return load_network(str(source), scale)
    path = _weights_in(source)
    return load_network(Weights.load(path).model, scale, path.absolute())


def _weights_in(path: Path) -> Path:
    return path / WEIGHTS if path.is_dir() else path
