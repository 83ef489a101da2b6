"""Training for `packed-detail`: the plain error of the detail that the graph adds."""

from __future__ import annotations

import numpy as np

from irsr.runtime.arrays import Burst, Frame, less_level, pack, resize
from irsr.runtime.stages.packed_detail import PackedDetail
from irsr.training.objectives.objective import Example, Objective, detail_example


class Detail(Objective, family=PackedDetail):
    """The plain loss, on the detail that the centred base lacks."""

    def example(self, burst: Burst, truth: Frame, rng: np.random.Generator) -> Example:
        ((given,), context), stages = self.stages.prepare(burst), self.stages
        base = resize(context.centred, stages.scale)
        stages.store(base, context.centred, 0.0, base)
        detail = pack(less_level(truth, context.level) - base, stages.packing * stages.scale)
        return detail_example(given, detail, context.contrast)
