"""Training batches. Each depends only on the recipe, the data and its step, so a run can resume."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np

from irsr.evaluation.bursts import span
from irsr.evaluation.clean_up import guided_filter, sharpened
from irsr.evaluation.degradation import CAMERA, with_sensor_noise
from irsr.evaluation.proba_v import find_scenes, read_scene
from irsr.evaluation.scenes import log_uniform
from irsr.runtime.arrays import Frame, Tensor, average_pool
from irsr.runtime.contract import Contract
from irsr.runtime.errors import IrsrError
from irsr.runtime.progress import progress
from irsr.training.cameras import photographed
from irsr.training.crops import Crops, summarise
from irsr.training.objectives import objective_for
from irsr.training.objectives.objective import Example
from irsr.training.recipe import Recipe
from irsr.training.synthetic_bursts import filmed_burst, troubled_burst

_SMALLEST_VIEW = 64  # pixels a side, for the flow
_VIEWS_IN_HAND, _PATCHES_A_VIEW, _PATCHES_A_FILM = 256, 4, 16
# Both as fractions of a patch's span, which is well under its frame's.
_NOISE_RANGE, _FLATTENED = (0.004, 0.12), 0.01


class Patches:
    """A source of training batches for one model."""

    def __init__(
        self, folder: Path, contract: Contract, recipe: Recipe, rank: int = 0, processes: int = 1
    ) -> None:
        """Read the data. Each of several `processes` draws an equal share of every batch."""
        if recipe.batch % processes:
            raise IrsrError(f"--batch must be a multiple of the {processes} processes")
        if contract.is_burst and (recipe.noisy or recipe.control):
            raise IrsrError("--noisy and --control are for single-frame models")
        if recipe.noisy and recipe.degradation == CAMERA:
            raise IrsrError("the camera model has its own noise: --noisy needs --degradation pool")
        self._share, self._stream = recipe.batch // processes, [3, rank] if rank else []
        if recipe.patch % contract.grid:
            raise IrsrError(f"this model needs a patch size that is a multiple of {contract.grid}")
        self._recipe, self._contract, self.objective = (
            recipe,
            contract,
            objective_for(contract, recipe),
        )
        # A burst costs as much to prepare as a step, and a patch is too small to show its camera's
        # noise and stripes. So patches are cut from larger views, each of which is used again.
        self._from_views = contract.is_burst or recipe.degradation == CAMERA
        side = max(2 * recipe.patch, _SMALLEST_VIEW) if self._from_views else recipe.patch
        self._views_a_step: float = max(1, recipe.batch // _PATCHES_A_VIEW)
        if contract.is_burst:
            self._views_a_step = (
                recipe.batch / _PATCHES_A_FILM if recipe.degradation == CAMERA else 1
            )
        self._view = functools.lru_cache(2 * _VIEWS_IN_HAND)(self._new_view)
        scenes = find_scenes(folder) if contract.is_burst else []
        if scenes and contract.any_frames:
            raise IrsrError("this model trains on thermal frames, not on PROBA-V scenes")
        reading = progress(scenes, "scene", len(scenes))
        self._scenes = [read_scene(scene, contract) for scene in reading]
        if not scenes:
            least, scale = side if contract.is_burst else recipe.patch, contract.scale
            self._crops = Crops(folder, recipe, side * scale, scale, least * scale)
        elif recipe.patch > min(min(burst.shape[1:]) for burst, _ in self._scenes):
            raise IrsrError("the scenes are smaller than a patch: choose a smaller --patch")

    def summary(self) -> dict[str, dict[str, int]]:
        """Describe the data, to tell whether a run is being resumed on the same."""
        if self._scenes:
            return {"scenes": summarise([burst for burst, _ in self._scenes])}
        return self._crops.summary()

    def batch(self, step: int) -> Example:
        """Make a step's examples, joined along the batch axis."""
        rng = np.random.default_rng([self._recipe.seed, step, *self._stream])
        examples = [self._patch(step, rng) for _ in range(self._share)]
        return {name: np.concatenate([each[name] for each in examples]) for name in examples[0]}

    def _patch(self, step: int, rng: np.random.Generator) -> Example:
        if not self._from_views:
            return self._single_frame(rng)[1]
        # Each worker has views of its own, so that none is prepared twice.
        workers = self._recipe.workers
        turn, worker = divmod(step, workers)
        in_hand = min(_VIEWS_IN_HAND, self._recipe.steps // workers // 4 + 1)
        number = int(turn * self._views_a_step) + int(rng.integers(in_hand))
        (rows, columns), example = self._view(number * workers + worker)
        patch = self._recipe.patch
        top, left = (2 * int(rng.integers((side - patch) // 2 + 1)) for side in (rows, columns))

        def window(tensor: Tensor) -> Tensor:
            y, x, side = (each * tensor.shape[-1] // columns for each in (top, left, patch))
            return tensor[..., y : y + side, x : x + side]

        return {name: window(tensor) for name, tensor in example.items()}

    def _new_view(self, number: int) -> tuple[tuple[int, ...], Example]:
        """The view's rows and columns, and its example."""
        rng = np.random.default_rng([self._recipe.seed, number, 2])
        if not self._contract.is_burst:
            return self._single_frame(rng)
        if self._scenes:
            burst, truth = self._scenes[rng.integers(len(self._scenes))]
        elif self._recipe.degradation == CAMERA:
            shot = filmed_burst(self._crops.draw(rng), self._contract, self._recipe, rng)
            example = self.objective.example(shot.frame, shot.truth, rng)
            assert shot.emphasis is not None
            emphasis = _emphasise(example, shot.emphasis)
            return shot.frame.shape[1:], {**example, "emphasis": emphasis[None, None]}
        else:
            burst = troubled_burst(truth := self._crops.draw(rng), self._contract, rng)
        return burst.shape[1:], self.objective.example(burst, truth, rng)

    def _single_frame(self, rng: np.random.Generator) -> tuple[tuple[int, ...], Example]:
        recipe, scale, truth = self._recipe, self._contract.scale, self._crops.draw(rng)
        if recipe.degradation == CAMERA:
            frame, truth, emphasis = photographed(truth, scale, recipe, rng)
        else:
            frame, emphasis = average_pool(truth, scale), None
        if recipe.noisy and rng.random() < recipe.noisy:
            noise = span(truth) * log_uniform(rng, *_NOISE_RANGE)
            frame = with_sensor_noise(frame, noise, noise * rng.uniform(0, 1.3), rng)
        example = self.objective.example(frame[None], truth, rng)
        if emphasis is not None:
            _emphasise(example, emphasis)
        if recipe.control:
            cleaned = sharpened(guided_filter(truth, _FLATTENED * span(truth)), recipe.sharpen)
            example["cleaned"] = self.objective.example(frame[None], cleaned, rng)["target"]
        return frame.shape, example


def _emphasise(example: Example, emphasis: Frame) -> Frame:
    """Multiply an example's weight by `emphasis`, and return that at the weight's size."""
    pooled = average_pool(emphasis, len(emphasis) // example["weight"].shape[2])
    example["weight"] = example["weight"] * pooled
    return pooled
