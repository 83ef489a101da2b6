"""Training for PIUnet: L1, then the Laplace likelihood, both at the best shift and brightness."""

from __future__ import annotations

import numpy as np
from torch import Tensor
from torch.nn import functional

from irsr.runtime.arrays import Burst, Frame, less_level
from irsr.runtime.stages.frame_stack import FrameStack
from irsr.training.objectives.objective import Batch, Example, Objective

_REACH = 3  # the shift search goes this many pixels each way
_L1_SHARE = 0.25  # of a run, before the likelihood takes over


class Registered(Objective, family=FrameStack):
    """The registered loss. Its example adds `base`, and gives a NaN in the truth no weight."""

    def example(self, burst: Burst, truth: Frame, rng: np.random.Generator) -> Example:
        ((given,), context), clear = self.stages.prepare(burst), np.isfinite(truth)
        target = np.where(clear, less_level(truth, context.mean) / np.float32(context.deviation), 0)
        planes = {"target": target, "weight": clear, "base": context.base}
        return {"input": given, **{k: v[None, None].astype(np.float32) for k, v in planes.items()}}

    def loss(self, outputs: list[Tensor], batch: Batch, progress: float) -> Tensor:
        image = batch["base"] + functional.pixel_shuffle(outputs[0], self.stages.scale)
        log_scale = outputs[1] if progress >= _L1_SHARE else None
        return shift_searched(image, batch["target"], batch["weight"], log_scale)


def shift_searched(image: Tensor, truth: Tensor, clear: Tensor, log_scale: Tensor | None) -> Tensor:
    """Return the mean over a batch of each picture's least loss, among 7x7 shifts of its truth."""
    inner = ..., None, None, slice(_REACH, -_REACH), slice(_REACH, -_REACH)
    rows, columns = image[inner].shape[-2:]
    truths, masks = (each.unfold(2, rows, 1).unfold(3, columns, 1) for each in (truth, clear))
    counts = masks.sum((-2, -1), keepdim=True).clamp(min=1)

    def mean(values: Tensor) -> Tensor:
        return (values * masks).sum((-2, -1), keepdim=True) / counts

    difference = truths - image[inner]
    losses = (difference - mean(difference)).abs()
    if log_scale is not None:  # the brightness corrects the picture, and never its uncertainty
        losses = log_scale[inner] + losses * (-log_scale[inner]).exp()
    return mean(losses).flatten(1).amin(1).mean()
