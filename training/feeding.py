"""Batches on their way to the network, from this process or from workers that run ahead of it."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import torch
from torch.utils.data import DataLoader, Dataset

from irsr.training.objectives.objective import Batch, Example
from irsr.training.patches import Patches


class _Steps(Dataset[Example]):
    def __init__(self, patches: Patches) -> None:
        self._patches = patches

    def __getitem__(self, step: int) -> Example:
        return self._patches.batch(step)


def feed(patches: Patches, steps: range, workers: int, device: torch.device) -> Iterator[Batch]:
    """Yield each step's batch on `device`. Several workers take the steps in turn."""
    loader = DataLoader(
        _Steps(patches),
        batch_size=None,
        sampler=steps,
        num_workers=workers if workers > 1 else 0,
        multiprocessing_context="fork" if workers > 1 else None,  # so that they share the frames
        pin_memory=workers > 1 and device.type == "cuda",
        generator=torch.Generator(),  # or it would draw from the network's random numbers
    )
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # a fork has none of OpenCV's threads, and would wait for them
    batches = iter(loader)
    cv2.setNumThreads(threads)
    for batch in batches:
        yield {
            name: tensor.to(device, non_blocking=True).to(memory_format=torch.channels_last)
            for name, tensor in batch.items()
        }
