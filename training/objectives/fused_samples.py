"""Training for `fused-samples`: the error of the detail, and a quantile loss for its interval."""

from __future__ import annotations

import cv2
import numpy as np
import torch
from torch.nn import functional

from irsr.runtime.arrays import Burst, Frame, Tensor, less_level, pack, resize
from irsr.runtime.stages.frozen import FusedSamplesV2
from irsr.runtime.stages.fused_samples import LOG_SPREAD_GAIN, FusedSamples
from irsr.runtime.stages.fused_samples.fusion import PACKING
from irsr.runtime.stages.fused_samples.samples import Guard
from irsr.training.objectives.objective import Batch, Example, Objective, clipped, detail_example

#: The interval that the uncertainty is trained on, and its half-width in standard deviations.
INTERVAL_SHARE, INTERVAL_DEVIATIONS = 0.9, 1.645
_INTERVAL_WEIGHT = 0.1
_EARLIER_GUARD = Guard(1.0, 1.5, 6)  # which lets through samples that are a little wrong


class DetailAndInterval(Objective, family=FusedSamples):
    """The loss of both outputs, after clipping. Its example adds the limits and `activity`."""

    def example(self, burst: Burst, truth: Frame, rng: np.random.Generator) -> Example:
        is_earlier, scale = isinstance(self.stages, FusedSamplesV2), self.stages.scale
        (given,), context = self.stages.prepare(burst, guard=_EARLIER_GUARD if is_earlier else None)

        def beyond_base(fine: Frame) -> Tensor:
            return pack(less_level(fine, context.level) - context.base, PACKING * scale)

        example = detail_example(given, beyond_base(truth), context.contrast)
        example["activity"] = np.maximum(pack(context.activity, PACKING) / example["unit"], 1e-6)
        for name, limit in zip(("low", "high"), context.limits or ()):
            example[name] = beyond_base(resize(limit, scale, cv2.INTER_NEAREST)) / example["unit"]
        return example

    def loss(self, outputs: list[torch.Tensor], batch: Batch, progress: float) -> torch.Tensor:
        target, activity = batch["target"], batch["activity"]
        detail, log_spread = outputs[0].split([target.shape[1], PACKING**2], dim=1)
        detail = clipped(detail, batch) if "low" in batch else detail
        half_width = (INTERVAL_DEVIATIONS * activity).log() + LOG_SPREAD_GAIN * log_spread
        half_width = functional.pixel_shuffle(half_width, PACKING)
        error = functional.pixel_shuffle(detail.detach() - target, PACKING * self.stages.scale)
        excess = (error.abs() + 1e-4).log() - functional.interpolate(half_width, error.shape[2:])
        # In a region with no activity at all the excess is huge, and says nothing.
        pinball = torch.maximum(INTERVAL_SHARE * excess, (INTERVAL_SHARE - 1) * excess).clamp(max=5)
        if "emphasis" in batch:
            pinball = pinball * functional.interpolate(batch["emphasis"], error.shape[2:]) ** 2
        return super().loss([detail], batch, progress) + _INTERVAL_WEIGHT * pinball.mean()
