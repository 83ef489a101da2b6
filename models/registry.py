"""The models, by name. Registering one here also puts it through the parity tests."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from irsr.models.eirsr_t_opt import EirsrTOpt
from irsr.models.network import Network
from irsr.models.peers import Abpn, EcbsrM4C16, QuickSrNetSmall
from irsr.runtime.errors import IrsrError

_SHIPPED = Path(__file__).parent / "shipped"
_ANY_SCALE = (2, 3, 4)


@dataclass(frozen=True)
class Model:
    name: str
    summary: str
    constructor: Callable[[int], Network]
    scales: tuple[int, ...] = (2,)
    #: The peak at which it trains well.
    learning_rate: float = 4e-3

    def create(self, scale: int) -> Network:
        if scale not in self.scales:
            offered = ", ".join(f"x{each}" for each in self.scales)
            raise IrsrError(f"{self.name} comes at {offered}, not x{scale}")
        return self.constructor(scale)

    def shipped_weights(self, scale: int) -> Path | None:
        path = _SHIPPED / f"{self.name}-x{scale}.safetensors"
        return path if path.exists() else None


MODELS = {
    model.name: model
    for model in [
        Model("eirsr-t-opt", "EIRSR's three blocks, shaped for the NPU", EirsrTOpt),
        Model("abpn", "A peer: seven convolutions and a skip", Abpn, _ANY_SCALE, 1e-3),
        Model("ecbsr-m4c16", "A peer: six narrow convolutions", EcbsrM4C16, _ANY_SCALE, 1e-3),
        Model("quicksrnet-s", "A peer: four convolutions", QuickSrNetSmall, _ANY_SCALE, 5e-4),
    ]
}


def find_model(name: str) -> Model:
    if name not in MODELS:
        raise IrsrError(f"there is no model named {name!r}: choose from {', '.join(MODELS)}")
    return MODELS[name]
