"""The processes of one run under `torchrun`. A run started any other way is a group of one.

Each works out the gradient of its share of a batch. Only the leader has an optimiser and a folder,
so machines need no shared disk, and cannot drift apart.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

import torch
from torch import distributed, nn

from irsr.runtime.errors import IrsrError

T = TypeVar("T")


@dataclass(frozen=True)
class ProcessGroup:
    """The processes that share one training run, and this one's place among them."""

    device: torch.device
    rank: int = 0
    size: int = 1
    #: The latest message. If Gloo's thread were the last to hold it, ending the run could deadlock.
    _sent: deque[torch.Tensor] = field(default_factory=lambda: deque(maxlen=1))

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def from_leader(self, value: T) -> T:
        """Return the leader's `value` in every process."""
        box = [value]
        if self.size > 1:
            distributed.broadcast_object_list(box)
        return box[0]

    def average_gradients(self, network: nn.Module) -> None:
        if self.size > 1:
            gradients = [each.grad for each in network.parameters() if each.grad is not None]
            joined = _joined(gradients) / self.size
            self._sent.append(joined)
            distributed.all_reduce(joined)
            _spread(joined, gradients)

    @torch.no_grad()
    def follow_leader(self, network: nn.Module) -> None:
        """Copy the leader's parameters into this process's network."""
        if self.size > 1:
            joined = _joined(list(network.parameters()))
            distributed.broadcast(joined, 0)
            _spread(joined, list(network.parameters()))


def _joined(tensors: list[torch.Tensor]) -> torch.Tensor:
    """One message for a whole network is far quicker than one for each layer."""
    return torch.cat([each.flatten() for each in tensors])


def _spread(joined: torch.Tensor, tensors: list[torch.Tensor]) -> None:
    for tensor, part in zip(tensors, joined.split([each.numel() for each in tensors])):
        tensor.copy_(part.view_as(tensor))


@contextmanager
def join_processes(device: str) -> Iterator[ProcessGroup]:
    """Join the other processes of a `torchrun`, or else make a group of one."""
    if device == "cuda" and not torch.cuda.is_available():
        raise IrsrError("torch finds no CUDA device")
    cuda = device != "cpu" and torch.cuda.is_available()
    if cuda:
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
    target = torch.device("cuda" if cuda else "cpu")
    if not distributed.is_torchelastic_launched():
        yield ProcessGroup(target)
        return
    distributed.init_process_group("nccl" if cuda else "gloo")
    try:
        yield ProcessGroup(target, distributed.get_rank(), distributed.get_world_size())
        distributed.barrier()
    finally:
        distributed.destroy_process_group()
