"""The training loss."""

from __future__ import annotations

from torch import Tensor


def relative_l1(output: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """The mean absolute error, where each patch counts as much as any other."""
    return (weight * (output - target)).abs().mean()
