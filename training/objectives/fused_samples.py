"""Training for `fused-samples`: the error of the detail, and a quantile loss for its interval."""

from __future__ import annotations

import numpy as np
import torch
from torch.nn import functional

from irsr.runtime.arrays import Burst, Frame, less_level, pack
from irsr.runtime.stages.fused_samples import LOG_SPREAD_GAIN, PACKING, FusedSamples, Guard
from irsr.training.objectives.objective import Batch, Example, Objective, detail_example

#: The interval that the uncertainty is trained on, and its half-width in standard deviations.
INTERVAL_SHARE, INTERVAL_DEVIATIONS = 0.9, 1.645
_INTERVAL_WEIGHT = 0.1
# Training lets more through, so that the network has met samples that are a little wrong.
_GUARD = Guard(1.0, 1.5, 6)


class DetailAndInterval(Objective, family=FusedSamples):
    """The loss of both outputs. Its example adds `activity`, the uncertainty's unit."""

    def example(self, burst: Burst, truth: Frame, rng: np.random.Generator) -> Example:
        (given,), context = self.stages.prepare(burst, guard=_GUARD)
        detail = pack(less_level(truth, context.level) - context.base, PACKING * self.stages.scale)
        example = detail_example(given, detail, context.contrast)
        activity = np.maximum(pack(context.activity, PACKING) / example["unit"], 1e-6)
        return {**example, "activity": activity}

    def loss(self, outputs: list[torch.Tensor], batch: Batch, progress: float) -> torch.Tensor:
        target, activity = batch["target"], batch["activity"]
        detail, log_spread = outputs[0].split([target.shape[1], PACKING**2], dim=1)
        half_width = (INTERVAL_DEVIATIONS * activity).log() + LOG_SPREAD_GAIN * log_spread
        half_width = functional.pixel_shuffle(half_width, PACKING)
        error = functional.pixel_shuffle(detail.detach() - target, PACKING * self.stages.scale)
        excess = (error.abs() + 1e-4).log() - functional.interpolate(half_width, error.shape[2:])
        # In a region with no activity at all the excess is huge, and says nothing.
        pinball = torch.maximum(INTERVAL_SHARE * excess, (INTERVAL_SHARE - 1) * excess).clamp(max=5)
        return super().loss([detail], batch, progress) + _INTERVAL_WEIGHT * pinball.mean()
