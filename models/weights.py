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
from irsr.models.registry import DEFAULT_WEIGHTS, MODELS, SHIPPED_NAMES, find_model
from irsr.runtime.errors import IrsrError
from irsr.runtime.files import write_atomically

FORMAT_VERSION = 3
#: A checkpoint is a weights file that also holds tensors under this prefix.
TRAINING_PREFIX = "training/"
#: In a run's folder.
CHECKPOINT, WEIGHTS = "checkpoint.safetensors", "weights.safetensors"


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
    def load(cls, path: Path, expected: str | None = None) -> Weights:
        """`expected` is the model that the file must be for."""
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
            for migrate in _MIGRATIONS[version - 1 :]:
                migrate(header)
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


def _from_version_1(header: dict[str, Any]) -> None:
    """Spell out the choices that version 1 did not offer."""
    if header["model"] == "piunet-opt":
        header["settings"]["stages"] = 1
    if "recipe" in header["training"]:
        header["training"]["recipe"].update(optimiser="adam", edges=0.0)


def _from_version_2(header: dict[str, Any]) -> None:
    """Until version 3 all training was on pooled frames, and eirsr-t-opt had its first design."""
    if header["model"] == "eirsr-t-opt":
        header["settings"]["design"] = 1
    run = header["training"]
    while run and "recipe" in run:  # and the runs that it was fine-tuned from
        run["recipe"].update(degradation="pool", weight_decay=0.0)
        run = run.get("start")


_MIGRATIONS = [_from_version_1, _from_version_2]


def find_weights(
    name: str, scale: int | None, weights: Path | str | None, *, any_scale: bool = False
) -> Path:
    """`weights` is a file, a run's folder, or the name of shipped ones.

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
    from_scratch = "leave out --weights to train from scratch"
    remedy = (
        from_scratch if any_scale else "make some with `irsr train`, and give them as --weights"
    )
    raise IrsrError(f"no {kind} weights ship for {name}: {remedy}")


def load_network(
    name: str, scale: int | None = None, weights: Path | str | None = None, **changes: Any
) -> Network:
    """A trained model. A weights file also gives the scale."""
    path = find_weights(name, scale, weights)
    loaded = Weights.load(path, expected=name)
    if scale not in (None, loaded.scale):
        raise IrsrError(f"{path} holds {loaded.model} x{loaded.scale}, not {name} x{scale}")
    return loaded.network(**changes)


def named_network(source: Path, scale: int | None = None) -> Network:
    """From a weights file, a run's folder, or the name of a model that ships with weights."""
    if str(source) in MODELS and not _weights_in(source).is_file():
        return load_network(str(source), scale)
    path = _weights_in(source)
    return load_network(Weights.load(path).model, scale, path.absolute())


def _weights_in(path: Path) -> Path:
    return path / WEIGHTS if path.is_dir() else path
