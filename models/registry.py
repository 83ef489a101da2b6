"""The models, by name. Registering one here also puts it through the parity tests."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from irsr.models.eirsr import network as eirsr
from irsr.models.eirsr_t_opt import EirsrTOpt
from irsr.models.eirsr_t_opt_v1 import EirsrTOptV1
from irsr.models.network import Network
from irsr.models.peers import Abpn, EcbsrM4C16, QuickSrNetSmall
from irsr.models.piunet import network as piunet
from irsr.models.piunet_opt import PiunetOpt
from irsr.runtime.contract import Size
from irsr.runtime.errors import IrsrError

_SHIPPED = Path(__file__).parent / "shipped"
_ANY_SCALE = (2, 3, 4)
DEFAULT_WEIGHTS = "default"
#: What `--weights` takes in place of a file.
SHIPPED_NAMES = (DEFAULT_WEIGHTS, "enhance", "faithful")


@dataclass(frozen=True)
class Model:
    """A network that can be trained and built by name."""

    name: str
    summary: str
    #: Takes the scale, and any settings by keyword.
    constructor: Callable[..., Network]
    #: The first is the default.
    scales: tuple[int, ...] = (2,)
    #: Where it trains best with other values than the default recipe's.
    recipe: dict[str, Any] = field(default_factory=dict)
    #: For a model too heavy for a whole frame: the default size, and the most pixels in one graph.
    tile: Size | None = None
    #: What goes wrong past that size, and the model to use instead.
    past_tile: tuple[str, str] = ("", "")
    #: The most pixels in one graph, for a model that takes whole frames up to some size.
    most_pixels: float = math.inf
    #: The shipped weights that `default` stands for, if they have a name of their own.
    default_weights: str = DEFAULT_WEIGHTS
    #: The networks of earlier releases, by the setting `design` that stored weights get.
    earlier_designs: dict[int, Callable[..., Network]] = field(default_factory=dict)

    def checked_scale(self, scale: int | None) -> int:
        """Return `scale`, or the default for None. One that the model lacks is refused."""
        if scale not in (None, *self.scales):
            offered = ", ".join(f"x{each}" for each in self.scales)
            raise IrsrError(f"{self.name} comes at {offered}, not x{scale}")
        return scale or self.scales[0]

    def create(self, scale: int | None = None, **settings: Any) -> Network:
        """Make an untrained network. A setting that it does not have is refused."""
        constructor = self.constructor
        if settings.get("design") in self.earlier_designs:
            constructor = self.earlier_designs[settings.pop("design")]
        known = list(inspect.signature(constructor).parameters)[1:]
        if unknown := set(settings) - set(known):
            raise IrsrError(f"{self.name} has no setting named {min(unknown)!r}")
        try:
            return constructor(self.checked_scale(scale), **settings)
        except TypeError as error:  # a fraction where a count belongs
            raise IrsrError(f"{self.name} cannot be made with {settings}") from error

    def shipped_weights(self, scale: int) -> dict[str, Path]:
        """Return the weights files that ship at `scale`, by the names that `--weights` takes."""
        endings = {name: f"-{name}" for name in SHIPPED_NAMES}
        endings[DEFAULT_WEIGHTS] = endings[self.default_weights] = ""
        files = {
            name: _SHIPPED / f"{self.name}-x{scale}{ending}.safetensors"
            for name, ending in endings.items()
        }
        return {name: path for name, path in files.items() if path.exists()}


def _peer(name: str, summary: str, constructor: Callable[..., Network], rate: float) -> Model:
    return Model(name, f"A peer: {summary}", constructor, _ANY_SCALE, {"learning_rate": rate})


def _eirsr(name: str, summary: str, shape: eirsr.Shape) -> Model:
    recipe = {"steps": 500_000, "batch": 32, "learning_rate": 5e-4, "optimiser": "adam"}
    problem = "attends over whole strips of full-size pixels, which outgrows the NPU"
    constructor, recipe["control"] = partial(eirsr.Eirsr, shape), 0.2
    return Model(
        name, summary, constructor, _ANY_SCALE, recipe, eirsr.TILE, (problem, "eirsr-t-opt")
    )


def _piunet(name: str, summary: str, variant: piunet.Variant, scales: tuple[int, ...]) -> Model:
    recipe: dict[str, Any] = {"steps": 200_000, "batch": 24, "patch": 32, "learning_rate": 1e-4}
    recipe.update(optimiser="adam", generated=0.0, edges=0.0)
    limit = Size(128, 128), ("would compile to a gigabyte or more", "piunet-opt")
    return Model(name, summary, partial(piunet.Piunet, variant), scales, recipe, *limit)


MODELS = {
    model.name: model
    for model in [
        Model(
            "eirsr-t-opt",
            "EIRSR's three blocks, shaped for the NPU",
            EirsrTOpt,
            _ANY_SCALE,
            {"weight_decay": 0.05, "generated": 0.15, "edges": 0.01, "zoomed": 0.2},
            most_pixels=2048 * 1024,  # the attention's masks grow with the square of this
            default_weights="enhance",
            earlier_designs={1: EirsrTOptV1},
        ),
        _eirsr("eirsr", "EIRSR as published", eirsr.FULL),
        _eirsr("eirsr-t", "A smaller EIRSR", eirsr.TINY),
        Model(
            "piunet-opt",
            "Bursts of any length at video rate",
            PiunetOpt,
            recipe={"degradation": "camera", "edges": 0.0, "sharp": 0.45, "points": 0.25},
        ),
        _piunet("piunet", "PIUnet as published", piunet.ORIGINAL, (3, 2, 4)),
        _piunet("piunet-residual", "PIUnet on a reference frame", piunet.RESIDUAL, _ANY_SCALE),
        _piunet("piunet-residual-v2", "The same, with GroupNorm", piunet.RESIDUAL_V2, _ANY_SCALE),
        _piunet("piunet-fusion", "One clean frame at the input's size", piunet.FUSION, (1,)),
        _piunet("piunet-fusion-v2", "The same, pooled by confidence", piunet.FUSION_V2, (1,)),
        _peer("abpn", "seven convolutions and a skip", Abpn, 1e-3),
        _peer("ecbsr-m4c16", "six narrow convolutions", EcbsrM4C16, 1e-3),
        _peer("quicksrnet-s", "four convolutions", QuickSrNetSmall, 5e-4),
    ]
}


def find_model(name: str) -> Model:
    """Look up a model. An unknown name is refused with the list of known ones."""
    if name not in MODELS:
        raise IrsrError(f"there is no model named {name!r}: choose from {', '.join(MODELS)}")
    return MODELS[name]
