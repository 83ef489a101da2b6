"""Everything that decides a training run's result, apart from the frames themselves."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from irsr.models.registry import find_model
from irsr.runtime.errors import IrsrError


@dataclass(frozen=True)
class Recipe:
    """The settings of a training run."""

    steps: int = 20_000
    batch: int = 16
    #: The side of a training patch, in input pixels.
    patch: int = 48
    #: The peak, before the cosine decay.
    learning_rate: float = 4e-3
    #: Each step shrinks every weight by this times the learning rate.
    weight_decay: float = 0.0
    optimiser: str = "soap"
    seed: int = 0
    #: The processes that prepare batches. Each draws from its own views, so it changes the result.
    workers: int = 1
    #: How inputs are made from the truth: "camera" or "pool". None is what suits the model.
    degradation: str | None = None
    #: Whether the network's arithmetic is in bfloat16, which some processors do twice as fast.
    bfloat16: bool = False
    #: The fraction of patches that come from generated scenes.
    generated: float = 0.5
    #: The fraction that hold only perfect steps, which teach a network not to ring.
    edges: float = 0.03
    #: The fraction of real patches that are shrunk from a wider crop.
    zoomed: float = 0.5
    #: The fraction that get a fine grain in their truth, which a burst can recover as detail.
    grainy: float = 0.0
    #: The fractions of cameras that are perfectly sharp, and that see faint point targets.
    sharp: float = 0.11
    points: float = 0.06
    #: The fraction of pooled single frames that get a sensor's noise and column stripes.
    noisy: float = 0.0
    #: The control term's weight at the start. It halves at each fifth of the run.
    control: float = 0.0
    #: How much Laplacian sharpening follows the guided filter in the control term's target.
    sharpen: float = 0.0
    #: How often each source folder is drawn from, relative to the others. Unnamed ones have 1.
    shares: dict[str, float] = field(default_factory=dict)

    @classmethod
    def for_model(cls, model: str, fine_tuning: bool = False, **changes: Any) -> Recipe:
        """Return a model's usual recipe, with `changes`."""
        usual = cls(**find_model(model).recipe)
        if fine_tuning:  # at the full rate it would forget what it knows
            usual = replace(usual, learning_rate=usual.learning_rate / 4)
        return replace(usual, **changes)

    def __post_init__(self) -> None:
        if min(self.steps, self.batch, self.patch, self.workers) < 1:
            raise IrsrError("steps, batch, patch and workers must be positive")
        fractions = [self.generated, self.edges, self.zoomed, self.grainy, self.noisy]
        fractions += [self.sharp, self.points, self.sharpen]
        if not 0 < self.learning_rate < 1 or not all(0 <= each <= 1 for each in fractions):
            raise IrsrError("the learning rate and each fraction must be between 0 and 1")
        amounts = self.seed, self.weight_decay, self.control, *self.shares.values()
        if not all(0 <= each < float("inf") for each in amounts):
            raise IrsrError(
                "the seed, the weight decay, the control term and the shares cannot be negative"
            )
