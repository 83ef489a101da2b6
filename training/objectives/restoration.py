"""Training for `enhance` and `faithful`: the RMS error of what their range limit lets through."""

from __future__ import annotations

import math

import cv2
import numpy as np
import torch
from torch.nn import functional

from irsr.runtime.arrays import Burst, Frame, Tensor, less_level, pack, resize
from irsr.runtime.stages.restoration import PACKING, Enhance, Faithful
from irsr.training.objectives.objective import Batch, Example, Objective, clipped, relative_rms


class WithinRange(Objective, family=Enhance):
    """The loss after clipping. Its example adds `low` and `high`, where `finish` clips."""

    _planes: tuple[str, ...] = ("low", "high")

    def example(self, burst: Burst, truth: Frame, rng: np.random.Generator) -> Example:
        (given,), context = self.stages.prepare(burst, keep_spikes=True)
        scale, truth = self.stages.scale, less_level(truth, context.level)
        base = resize(context.clean, scale)
        bicubic = resize(less_level(burst[0], context.level), scale, cv2.INTER_CUBIC)
        base_error = max(float(cv2.norm(truth, bicubic)) / truth.size**0.5, 1e-4 * np.ptp(truth))
        # Bounded below, because a frame can be flat where its truth is not.
        contrast = np.maximum(context.contrast, 1e-4 * base_error)[None, None]

        def as_output(fine: Frame) -> Tensor:
            return pack(fine - base, PACKING * scale) / contrast

        example = {"input": given, "target": as_output(truth), "weight": contrast / base_error}
        for name, plane in zip(self._planes, (*context.limits, burst[0])):
            blocks = resize(less_level(plane, context.level), scale, cv2.INTER_NEAREST)
            example[name] = as_output(blocks)
        return example

    def loss(self, outputs: list[torch.Tensor], batch: Batch, progress: float) -> torch.Tensor:
        return relative_rms(clipped(outputs[0], batch), batch)


class CentredWithinRange(WithinRange, family=Faithful):
    """The loss after `centred_detail`. Its example adds `source`, each block's own pixel."""

    _planes = ("low", "high", "source")

    def loss(self, outputs: list[torch.Tensor], batch: Batch, progress: float) -> torch.Tensor:
        (output,), source = outputs, batch["source"]
        side = math.isqrt(output.shape[1])
        lines = torch.arange(side, device=output.device) * PACKING // side
        blocks = (PACKING * lines[:, None] + lines).flatten()
        averaging = (blocks[:, None] == blocks).float()[..., None, None] * (PACKING / side) ** 2

        room = {name: batch[name] - source for name in ("low", "high", "target")}
        detail = output - source
        detail = clipped(detail - functional.conv2d(detail, averaging), room)
        drift = functional.conv2d(detail, averaging)
        limit = torch.where(drift > 0, room["low"], room["high"])
        # Differentiating the share would divide by almost nothing wherever a block is nearly flat.
        shares = ((detail - limit) / (drift - limit)).nan_to_num(1).clamp(0, side**2).detach()
        return relative_rms(source + detail - shares * drift, batch)
