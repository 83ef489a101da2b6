"""The losses. Which one applies follows from what a model's host stages expect of its outputs."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from irsr.runtime.contract import Contract
from irsr.runtime.stages.fused_samples import INTERVAL_DEVIATIONS, INTERVAL_SHARE, LOG_SPREAD_GAIN

#: Takes the outputs, the example's target, weight and extra, and how much of the run is done.
Loss = Callable[[list[Tensor], list[Tensor], float], Tensor]

_REACH = 3  # the shift search goes this many pixels each way
_L1_SHARE = 0.25  # of a run, before the likelihood takes over
_INTERVAL_WEIGHT = 0.1
_CONTROL_STAGES = 5


def relative_l1(outputs: list[Tensor], wanted: list[Tensor], progress: float) -> Tensor:
    """The mean absolute error, where each patch counts as much as any other."""
    target, weight = wanted[:2]
    return (weight * (outputs[0] - target)).abs().mean()


def controlled(
    outputs: list[Tensor], wanted: list[Tensor], progress: float, first_alpha: float
) -> Tensor:
    """EIRSR's: adds a control term, the same error against a cleaned-up truth."""
    _, weight, cleaned = wanted
    alpha = first_alpha * 0.5 ** int(_CONTROL_STAGES * progress)
    control = relative_l1(outputs, [cleaned, weight], progress)
    return relative_l1(outputs, wanted, progress) + alpha * control


def l1_and_interval(outputs: list[Tensor], wanted: list[Tensor], progress: float) -> Tensor:
    """Adds a quantile loss, which is least when the 90% interval holds 90% of the errors."""
    target, _, activity = wanted
    detail, log_spread = outputs[0].split([target.shape[1], activity.shape[1]], dim=1)
    packing, block = (round(each.shape[1] ** 0.5) for each in (activity, target))
    half_width = (INTERVAL_DEVIATIONS * activity).log() + LOG_SPREAD_GAIN * log_spread
    half_width = functional.pixel_shuffle(half_width, packing)
    error = functional.pixel_shuffle((detail.detach() - target).abs(), block)
    excess = (error + 1e-4).log() - functional.interpolate(half_width, error.shape[2:])
    # In a region with no activity at all the excess is huge, and says nothing.
    pinball = torch.maximum(INTERVAL_SHARE * excess, (INTERVAL_SHARE - 1) * excess).clamp(max=5)
    return relative_l1([detail], wanted, progress) + _INTERVAL_WEIGHT * pinball.mean()


def registered(outputs: list[Tensor], wanted: list[Tensor], progress: float) -> Tensor:
    """PIUnet's: L1 at first, then the Laplace likelihood, both at the best shift and brightness."""
    (packed, log_scale), (target, clear, base) = outputs, wanted
    image = base + functional.pixel_shuffle(packed, base.shape[-1] // packed.shape[-1])
    return shift_searched(image, target, clear, log_scale if progress >= _L1_SHARE else None)


def shift_searched(image: Tensor, truth: Tensor, clear: Tensor, log_scale: Tensor | None) -> Tensor:
    """The mean over a batch of each picture's least loss, among 7x7 shifts of its truth."""
    inner = ..., None, None, slice(_REACH, -_REACH), slice(_REACH, -_REACH)
    rows, columns = image[inner].shape[-2:]
    truths, masks = (each.unfold(2, rows, 1).unfold(3, columns, 1) for each in (truth, clear))
    counts = masks.sum((-2, -1), keepdim=True).clamp(min=1)

    def mean(values: Tensor) -> Tensor:
        return (values * masks).sum((-2, -1), keepdim=True) / counts

    difference = truths - image[inner]
    losses = (difference - mean(difference)).abs()
    if log_scale is not None:  # the brightness corrects the picture, and never its uncertainty
        losses = log_scale[inner] + losses * torch.exp(-log_scale[inner])
    return mean(losses).flatten(1).amin(1).mean()


_BURST_LOSSES: dict[str, Loss] = {"fused-samples": l1_and_interval, "frame-stack": registered}


def loss_for(contract: Contract, control: float) -> Loss:
    if contract.is_burst:
        return _BURST_LOSSES[contract.stages.name]
    return partial(controlled, first_alpha=control) if control else relative_l1
