"""What a model is trained towards, with one module for each family of host stages."""

from __future__ import annotations

import importlib
import pkgutil

from irsr.runtime.contract import Contract
from irsr.runtime.stages import host_stages
from irsr.training.objectives.objective import OBJECTIVES, Objective
from irsr.training.recipe import Recipe

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)


def objective_for(contract: Contract, recipe: Recipe) -> Objective:
    """Create the objective of a model's host stages, or else of the stages that they extend."""
    stages = host_stages(contract)
    family = next(each for each in type(stages).__mro__ if each in OBJECTIVES)
    return OBJECTIVES[family](stages, recipe)
