"""What an objective is: a training example, and the loss that goes with it."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from irsr.evaluation.degradation import CAMERA
from irsr.runtime.arrays import Burst, Frame, Tensor
from irsr.training.recipe import Recipe

#: The tensors `input`, `target` and `weight`, and any others that the family's loss needs.
#: `weight * (output - target)` is the error as a fraction of plain interpolation's RMS error, so
#: that raw counts, degrees and 8-bit frames all count alike.
Example = dict[str, Tensor]
#: Several examples, joined along the batch axis.
Batch = dict[str, torch.Tensor]
#: By the class of the host stages.
OBJECTIVES: dict[type, type[Objective]] = {}

_CLIPPED_GRADIENT = 0.1  # with none, a pixel that is wrongly past its limit would stay there
_CONTROL_STAGES = 5
_BIAS_WEIGHT = 10  # a shift of the whole patch hardly shows in its RMS error, but it is a reading


class Objective:
    """Trains the models of one family. Subclass it as `class Mine(Objective, family=MyStages)`."""

    def __init_subclass__(cls, family: type) -> None:
        OBJECTIVES[family] = cls

    def __init__(self, stages: Any, recipe: Recipe) -> None:
        self.stages, self.recipe = stages, recipe

    def example(self, burst: Burst, truth: Frame, rng: np.random.Generator) -> Example:
        """Work out what the graph should return for `burst`, for `finish` to give `truth`."""
        raise NotImplementedError

    def loss(self, outputs: list[torch.Tensor], batch: Batch, progress: float) -> torch.Tensor:
        """Score the graph's outputs. `progress` goes from 0 to 1 over the run."""
        plain = relative_rms if self.recipe.degradation == CAMERA else relative_l1
        return plain(outputs[0], batch)

    def total(self, outputs: list[torch.Tensor], batch: Batch, progress: float) -> torch.Tensor:
        """Add EIRSR's control term, if the recipe has one: the loss against a cleaned-up truth."""
        loss = self.loss(outputs, batch, progress)
        if alpha := self.recipe.control * 0.5 ** int(_CONTROL_STAGES * progress):
            return loss + alpha * self.loss(outputs, batch | {"target": batch["cleaned"]}, progress)
        return loss


def relative_l1(output: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Return the mean absolute error, where each patch counts as much as any other."""
    return (batch["weight"] * (output - batch["target"])).abs().mean()


def relative_rms(output: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Return the mean over patches of the RMS error, as a fraction of plain interpolation's."""
    errors = batch["weight"] * (output - batch["target"])
    squares = errors.square().mean((1, 2, 3)) + _BIAS_WEIGHT * errors.mean((1, 2, 3)).square()
    return (squares + 1e-3).sqrt().mean()


def detail_example(given: Tensor, detail: Tensor, contrast: Frame) -> Example:
    """Make the example of a graph that returns `detail` in units of the local contrast."""
    base_error = max(float(detail.std(dtype=np.float64)), 1e-4 * float(contrast.max()))
    # Bounded below, because a frame can be flat where its truth is not.
    unit = np.maximum(contrast, 1e-4 * base_error)[None, None]
    return {"input": given, "target": detail / unit, "weight": unit / base_error, "unit": unit}


def clipped(values: torch.Tensor, batch: Batch) -> torch.Tensor:
    """Clip values, and keep a little gradient where that would bring them back in range."""
    within = values.clamp(batch["low"], batch["high"])
    excess = values - within
    # Where the target itself is past a limit, a gradient would push the value on for ever.
    comes_back = (excess * (within - batch["target"])).detach() > 0
    return within + _CLIPPED_GRADIENT * comes_back * (excess - excess.detach())
