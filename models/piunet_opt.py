"""piunet-opt: PIUnet's two virtues, order-free frames and an uncertainty, at video rate.

The host registers and fuses the burst, so the network sees the same few planes however many frames
there were, and spends nothing on alignment.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from irsr.models.blocks import LEAK, CompactConv
from irsr.models.network import Network
from irsr.runtime.contract import Contract, Size, StageSpec
from irsr.runtime.stages.fused_samples.fusion import PACKING
from irsr.runtime.stages.registration import CELL

_WIDTH, _DEPTH = 32, 6
_TRUNK_GAIN = 4.0


def _activation() -> nn.PReLU:
    """Half the channels start linear. Much of the job is sharpening signed samples, and through
    rectifiers with no bias each signed value would take up two channels.
    """
    activation = nn.PReLU(_WIDTH, init=LEAK)
    nn.init.ones_(activation.weight[PACKING**2 : PACKING**2 + _WIDTH // 2])  # where they arrive
    return activation


class PiunetOpt(Network):
    """Eight convolutions that turn a burst's fused samples into detail and uncertainty."""

    def __init__(self, scale: int, *, stages: int = 3) -> None:
        """Make the network. `stages` is the version of the host stages that feed it."""
        super().__init__()
        self.contract = Contract(
            scale=scale,
            stages=StageSpec("fused-samples", stages),
            size_multiple=Size(CELL, CELL),
            overlap=PACKING * (_DEPTH + 2),
            frames=9,
            any_frames=True,
            mirror=False,
        )
        channels = self.blank_inputs(Size(64, 64))[0].shape[1]
        blocks = [CompactConv(channels, _WIDTH, gain=_TRUNK_GAIN)]
        blocks += [CompactConv(_WIDTH, _WIDTH) for _ in range(_DEPTH)]
        self.trunk = nn.Sequential(*(nn.Sequential(each, _activation()) for each in blocks))
        self.details = (PACKING * scale) ** 2
        # One convolution gives the detail, then the uncertainty of each source pixel.
        self.tail = CompactConv(_WIDTH, self.details + PACKING**2, identity=False, gain=0.025)
        self.typical_log_spread = nn.Parameter(torch.zeros(1))

    def forward(self, planes: Tensor) -> Tensor:
        # Only the uncertainty has a bias, so a flat region gives no detail.
        offsets = torch.cat(
            [planes.new_zeros(self.details), self.typical_log_spread * planes.new_ones(PACKING**2)]
        )
        return self.tail(self.trunk(planes)) + offsets.reshape(1, -1, 1, 1)
