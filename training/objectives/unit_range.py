"""Training for a conventional network: the plain error of the whole picture."""

from __future__ import annotations

import numpy as np

from irsr.runtime.arrays import Burst, Frame, resize
from irsr.runtime.stages.unit_range import UnitRange
from irsr.training.objectives.objective import Example, Objective


class Picture(Objective, family=UnitRange):
    """The plain loss, on a patch that fills a random part of the input range."""

    def example(self, burst: Burst, truth: Frame, rng: np.random.Generator) -> Example:
        # The rest of a real frame would have set the range, and left this patch less contrast.
        span = float(np.ptp(truth))
        spare = span * (np.exp(rng.uniform(0, 2.5)) - 1)
        black = float(truth.min()) - spare * rng.random()
        (given,), context = self.stages.mapped(burst[0], black, black + span + spare)
        target = (truth - np.float32(context.offset)) / np.float32(context.gain)
        base_error = (target - resize(context.picture, self.stages.scale)).std()
        weight = np.full((1, 1, *truth.shape), 1 / max(base_error, 1e-3), np.float32)
        return {"input": given, "target": target[None, None], "weight": weight}
