"""SOAP: Adam, run in the eigenbasis of each kernel's gradient covariance.

Vyas and others, "SOAP: Improving and Stabilizing Shampoo using Adam", 2024. Neighbouring pixels are
nearly equal, so plain Adam crawls along the very directions that hold the fine detail.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import Optimizer

_MOMENTUM, _MEMORY = 0.95, 0.99
_STEPS_TO_A_BASIS = 40
_LONGEST_SIDE = 640  # a longer one costs more to rotate than it gains, and is left as in Adam


class Soap(Optimizer):
    """The SOAP optimiser. Its state is a flat set of tensors for each parameter, as Adam's is."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        super().__init__(parameters, {"lr": 0.0})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    gradient = parameter.grad.reshape(len(parameter), -1)
                    direction = _direction(gradient, self.state[parameter])
                    parameter.sub_(direction.reshape(parameter.shape), alpha=group["lr"])


def _direction(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    if not state:
        state.update(
            step=torch.zeros(()), mean=torch.zeros_like(gradient), power=torch.zeros_like(gradient)
        )
    state["step"] += 1
    step = int(state["step"])
    for axis, side in enumerate(gradient.shape):
        if min(gradient.shape) > 1 and side <= _LONGEST_SIDE:
            _follow_covariance(gradient.T if axis else gradient, axis, step, state)

    def rotated(matrix: Tensor, back: bool = False) -> Tensor:
        if (left := state.get("basis0")) is not None:
            matrix = (left if back else left.T) @ matrix
        if (right := state.get("basis1")) is not None:
            matrix = matrix @ (right.T if back else right)
        return matrix

    state["mean"].lerp_(gradient, 1 - _MOMENTUM)
    state["power"].lerp_(rotated(gradient).square(), 1 - _MEMORY)
    size = (state["power"] / (1 - _MEMORY**step)).sqrt_().add_(1e-8)
    return rotated(rotated(state["mean"]) / size, back=True) / (1 - _MOMENTUM**step)


def _follow_covariance(rows: Tensor, axis: int, step: int, state: dict[str, Any]) -> None:
    covariance_key, basis_key = f"covariance{axis}", f"basis{axis}"
    if step == 1:
        state[covariance_key] = rows.new_zeros(len(rows), len(rows))
        state[basis_key] = torch.eye(len(rows), device=rows.device)
    covariance = state[covariance_key].addmm_(rows, rows.T, beta=_MEMORY, alpha=1 - _MEMORY)
    if step % _STEPS_TO_A_BASIS and step not in (5, 10, 20):
        return
    # One round of orthogonal iteration. The basis turns slowly, so Adam's power stays valid in it.
    basis = state[basis_key]
    stretched = (covariance / (covariance.trace() + 1e-30)) @ basis + 1e-9 * basis
    order = (basis * stretched).sum(0).argsort(descending=True, stable=True)
    state["power"] = state["power"].index_select(axis, order)
    state[basis_key] = torch.linalg.qr(stretched[:, order]).Q.contiguous()
