"""Training batches. Each depends only on the recipe, the data and its step, so a run can resume."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np

from irsr.evaluation.bursts import span
from irsr.evaluation.clean_up import guided_filter, sharpened
from irsr.evaluation.degradation import with_sensor_noise
from irsr.evaluation.proba_v import find_scenes, read_scene
from irsr.runtime.arrays import Frame, Tensor, average_pool
from irsr.runtime.contract import Contract
from irsr.runtime.errors import IrsrError
from irsr.runtime.progress import progress
from irsr.runtime.stages import host_stages
from irsr.runtime.stages.protocol import Example
from irsr.training.crops import Crops, summarise
from irsr.training.recipe import Recipe
from irsr.training.synthetic_bursts import troubled_burst

_SMALLEST_BURST = 64  # pixels a side, for the flow
_BURSTS_IN_HAND = 256
# Both as fractions of a patch's span, which is well under its frame's.
_NOISE_RANGE, _FLATTENED = (0.004, 0.12), 0.01


class Patches:
    def __init__(
        self, folder: Path, contract: Contract, recipe: Recipe, rank: int = 0, processes: int = 1
    ) -> None:
        """Each of several `processes` draws an equal share of every batch."""
        if recipe.batch % processes:
            raise IrsrError(f"--batch must be a multiple of the {processes} processes")
        if contract.is_burst and (recipe.noisy or recipe.control):
            raise IrsrError("--noisy and --control are for single-frame models")
        self._share, self._stream = recipe.batch // processes, [3, rank] if rank else []
        if recipe.patch % contract.grid:
            raise IrsrError(f"this model needs a patch size that is a multiple of {contract.grid}")
        self._recipe, self._contract, self._stages = recipe, contract, host_stages(contract)
        # Preparing a burst costs as much as a step, so each is larger than a patch, and is reused.
        self._side = max(2 * recipe.patch, _SMALLEST_BURST) if contract.is_burst else recipe.patch
        self._burst = functools.lru_cache(2 * _BURSTS_IN_HAND)(self._new_burst)
        scenes = find_scenes(folder) if contract.is_burst else []
        if scenes and contract.any_frames:
            raise IrsrError("this model trains on thermal frames, not on PROBA-V scenes")
        reading = progress(scenes, "scene", len(scenes))
        self._scenes = [read_scene(scene, contract) for scene in reading]
        if not scenes:
            self._crops = Crops(folder, recipe, self._side * contract.scale, contract.scale)
        elif recipe.patch > min(min(burst.shape[1:]) for burst, _ in self._scenes):
            raise IrsrError("the scenes are smaller than a patch: choose a smaller --patch")

    def summary(self) -> dict[str, dict[str, int]]:
        if self._scenes:
            return {"scenes": summarise([burst for burst, _ in self._scenes])}
        return self._crops.summary()

    def batch(self, step: int) -> list[Tensor]:
        """The fields of an `Example`, for a whole batch."""
        rng = np.random.default_rng([self._recipe.seed, step, *self._stream])
        examples = [self._example(step, rng) for _ in range(self._share)]
        return [np.concatenate(field) for field in zip(*examples) if field[0] is not None]

    def _example(self, step: int, rng: np.random.Generator) -> Example:
        if not self._contract.is_burst:
            return self._single_frame(rng)
        in_hand = min(_BURSTS_IN_HAND, self._recipe.steps // 4 + 1)
        (rows, columns), example = self._burst(step + int(rng.integers(in_hand)))
        patch = self._recipe.patch
        top, left = (2 * int(rng.integers((side - patch) // 2 + 1)) for side in (rows, columns))

        def window(tensor: Tensor) -> Tensor:
            y, x, side = (each * tensor.shape[-1] // columns for each in (top, left, patch))
            return tensor[..., y : y + side, x : x + side]

        return Example(*(window(tensor) for tensor in example if tensor is not None))

    def _single_frame(self, rng: np.random.Generator) -> Example:
        recipe, truth = self._recipe, self._crops.draw(rng)
        frame = average_pool(truth, self._contract.scale)
        if recipe.noisy and rng.random() < recipe.noisy:
            noise = span(truth) * np.exp(rng.uniform(*np.log(_NOISE_RANGE)))
            frame = with_sensor_noise(frame, noise, noise * rng.uniform(0, 1.3), rng)
        example = self._stages.example(frame, truth, rng)
        if not recipe.control:
            return example
        cleaned = sharpened(guided_filter(truth, _FLATTENED * span(truth)), recipe.sharpen)
        return example._replace(extra=self._stages.example(frame, cleaned, rng).target)

    def _new_burst(self, number: int) -> tuple[tuple[int, ...], Example]:
        rng = np.random.default_rng([self._recipe.seed, number, 2])
        burst: Frame
        if self._scenes:
            burst, truth = self._scenes[rng.integers(len(self._scenes))]
        else:
            truth = self._crops.draw(rng)
            burst = troubled_burst(truth, self._contract, rng)
        return burst.shape[1:], self._stages.example(burst, truth, rng)
