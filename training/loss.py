"""The losses. Which one applies follows from what a model's host stages expect of its outputs."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from irsr.evaluation.degradation import CAMERA
from irsr.runtime.contract import Contract
from irsr.runtime.stages.fused_samples import INTERVAL_DEVIATIONS, INTERVAL_SHARE, LOG_SPREAD_GAIN
from irsr.runtime.stages.restoration import PACKING
from irsr.training.recipe import Recipe

#: The fields of an `Example`, by name.
Batch = dict[str, Tensor]
#: Takes the outputs, the batch, and how much of the run is done.
Loss = Callable[[list[Tensor], Batch, float], Tensor]

_REACH = 3  # the shift search goes this many pixels each way
_L1_SHARE = 0.25  # of a run, before the likelihood takes over
_INTERVAL_WEIGHT = 0.1
_CONTROL_STAGES = 5
_BIAS_WEIGHT = 10  # a shift of the whole patch hardly shows in its RMS error, but it is a reading
_CLIPPED_GRADIENT = 0.1  # with none, a pixel that is wrongly past its limit would stay there


def relative_l1(outputs: list[Tensor], batch: Batch, progress: float) -> Tensor:
    """The mean absolute error, where each patch counts as much as any other."""
    return (batch["weight"] * (outputs[0] - batch["target"])).abs().mean()


def relative_rms(outputs: list[Tensor], batch: Batch, progress: float) -> Tensor:
    """The mean over patches of the RMS error, as a fraction of plain interpolation's."""
    errors = batch["weight"] * (outputs[0] - batch["target"])
    squares = errors.square().mean((1, 2, 3)) + _BIAS_WEIGHT * errors.mean((1, 2, 3)).square()
    return (squares + 1e-3).sqrt().mean()


def within_range(outputs: list[Tensor], batch: Batch, progress: float) -> Tensor:
    """The same, of what the `enhance` stages let through."""
    low, high = batch["extra"].chunk(2, dim=1)
    return relative_rms([_clipped(outputs[0], low, high, batch["target"])], batch, progress)


def centred_within_range(outputs: list[Tensor], batch: Batch, progress: float) -> Tensor:
    """The same, of what the `faithful` stages let through. It follows `centred_detail`."""
    (output,), (low, high, source) = outputs, batch["extra"].chunk(3, dim=1)
    side = math.isqrt(output.shape[1])
    lines = torch.arange(side, device=output.device) * PACKING // side
    blocks = (PACKING * lines[:, None] + lines).flatten()
    averaging = (blocks[:, None] == blocks).float()[..., None, None] * (PACKING / side) ** 2

    detail = output - source
    detail = detail - functional.conv2d(detail, averaging)
    detail = _clipped(detail, low - source, high - source, batch["target"] - source)
    drift = functional.conv2d(detail, averaging)
    limit = torch.where(drift > 0, low, high) - source
    # Differentiating the share would divide by almost nothing wherever a block is nearly flat.
    shares = ((detail - limit) / (drift - limit)).nan_to_num(1).clamp(0, side**2).detach()
    return relative_rms([source + detail - shares * drift], batch, progress)


def _clipped(values: Tensor, low: Tensor, high: Tensor, target: Tensor) -> Tensor:
    """Clipped values, which keep a little gradient where that would bring them back in range."""
    clipped = values.clamp(low, high)
    excess = values - clipped
    # Where the target itself is past a limit, a gradient would push the value on for ever.
    comes_back = (excess * (clipped - target)).detach() > 0
    return clipped + _CLIPPED_GRADIENT * comes_back * (excess - excess.detach())


def controlled(
    outputs: list[Tensor], batch: Batch, progress: float, loss: Loss, first_alpha: float
) -> Tensor:
    """EIRSR's: adds a control term, the same `loss` against a cleaned-up truth."""
    alpha = first_alpha * 0.5 ** int(_CONTROL_STAGES * progress)
    control = loss(outputs, {**batch, "target": batch["cleaned"]}, progress)
    return loss(outputs, batch, progress) + alpha * control


def l1_and_interval(outputs: list[Tensor], batch: Batch, progress: float) -> Tensor:
    """Adds a quantile loss, which is least when the 90% interval holds 90% of the errors."""
    target, activity = batch["target"], batch["extra"]
    detail, log_spread = outputs[0].split([target.shape[1], activity.shape[1]], dim=1)
    packing, block = (round(each.shape[1] ** 0.5) for each in (activity, target))
    half_width = (INTERVAL_DEVIATIONS * activity).log() + LOG_SPREAD_GAIN * log_spread
    half_width = functional.pixel_shuffle(half_width, packing)
    error = functional.pixel_shuffle((detail.detach() - target).abs(), block)
    excess = (error + 1e-4).log() - functional.interpolate(half_width, error.shape[2:])
    # In a region with no activity at all the excess is huge, and says nothing.
    pinball = torch.maximum(INTERVAL_SHARE * excess, (INTERVAL_SHARE - 1) * excess).clamp(max=5)
    return relative_l1([detail], batch, progress) + _INTERVAL_WEIGHT * pinball.mean()


def registered(outputs: list[Tensor], batch: Batch, progress: float) -> Tensor:
    """PIUnet's: L1 at first, then the Laplace likelihood, both at the best shift and brightness."""
    packed, log_scale = outputs
    target, clear, base = batch["target"], batch["weight"], batch["extra"]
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


_BY_STAGES: dict[str, Loss] = {
    "enhance": within_range,
    "faithful": centred_within_range,
    "fused-samples": l1_and_interval,
    "frame-stack": registered,
}


def loss_for(contract: Contract, recipe: Recipe) -> Loss:
    plain = relative_rms if recipe.degradation == CAMERA else relative_l1
    loss = _BY_STAGES.get(contract.stages.name, plain)
    return partial(controlled, loss=loss, first_alpha=recipe.control) if recipe.control else loss
