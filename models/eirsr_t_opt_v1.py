"""The first design of EIRSR-T-opt. It is frozen, and only stored weights and checkpoints use it."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from irsr.models.blocks import LEAK, CompactConv, ComputedConv
from irsr.models.network import Network
from irsr.runtime.contract import Contract, Size, StageSpec

_PACKING = 2
_WIDTH = 32  # the NPU reads 32 channels a cycle, so fewer would cost as much
_GATE_WIDTH = 16
_TOKEN = 16  # frame pixels a side
# The trunk trains best on features of about this size. The last kernel undoes it.
_TRUNK_GAIN = 4.0
# At the trunk's learning rate the gate saturates. This factor slows it, and is fused at export.
_DAMPING = 0.05


class BoundedMix(ComputedConv):
    """A 1x1 convolution whose outputs move by at most `bound` times as much as its inputs do."""

    def __init__(self, inputs: int, outputs: int, bound: float) -> None:
        super().__init__()
        self.unbounded = nn.Parameter(0.3 * torch.randn(outputs, inputs, 1, 1))
        self.largest_weight = bound / inputs

    def kernel(self) -> Tensor:
        return self.largest_weight * self.unbounded.tanh()


class RowColumnAttention(nn.Module):
    """The row-column transformer block (RCTB): softmax attention along rows, then along columns.

    One head, one sequence for each row or column, and the same weights both ways.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query = BoundedMix(width, width, bound=1.0)
        self.sharpness = width**-0.5
        self.value = BoundedMix(width, width, bound=0.5)

    def forward(self, tokens: Tensor) -> Tensor:
        tokens = tokens + self._attend(tokens, (0, 2, 3, 1), (0, 3, 1, 2))
        return tokens + self._attend(tokens, (0, 3, 2, 1), (0, 3, 2, 1))

    def _attend(self, tokens: Tensor, to_lines: tuple[int, ...], back: tuple[int, ...]) -> Tensor:
        # The key's projection would only multiply the query's, so the tokens are their own keys.
        queries, keys = self.query(tokens).permute(to_lines), tokens.permute(to_lines)
        scores = queries @ keys.transpose(2, 3) * self.sharpness
        return self.value((scores.softmax(dim=-1) @ keys).permute(back))


class UShapedGate(nn.Module):
    """The U-shaped spatial and channel gate (USCAB), with the attention at the bottom of its U.

    It goes down by 4 and by 2, and comes back up with a skip. The result multiplies the trunk.
    Whatever comes from far away (attention, channel statistics) has a bounded say, so that a hot
    object cannot move the readings across the frame, and tiles agree where they meet.
    """

    def __init__(self, width: int, gate_width: int, reach: float, attention: bool) -> None:
        super().__init__()
        self.down = nn.Conv2d(width, gate_width, 4, stride=4, bias=False)
        self.to_tokens = nn.Conv2d(gate_width, gate_width, 2, stride=2)
        self.attention = RowColumnAttention(gate_width) if attention else nn.Identity()
        self.context = BoundedMix(gate_width, width, reach)
        self.channel = BoundedMix(gate_width, width, reach)
        self.spatial = nn.Conv2d(gate_width, width, 1)
        for layer in (self.down, self.to_tokens):
            nn.init.normal_(layer.weight, std=0.5 * layer.weight[0].numel() ** -0.5 / _DAMPING)
        nn.init.zeros_(self.spatial.weight)  # the gate starts at about 1

    def forward(self, trunk: Tensor) -> Tensor:
        middle = functional.leaky_relu(self.down(trunk) * _DAMPING, LEAK)
        tokens = self.attention(torch.tanh(self.to_tokens(middle) * _DAMPING))
        mean = tokens.mean((2, 3), keepdim=True)
        # Half the mean absolute deviation. A standard deviation's Sqrt leaves the NPU in INT8.
        deviation = functional.relu(tokens - mean).mean((2, 3), keepdim=True)
        coarse = self.context(tokens) + self.channel(mean + deviation)
        fine = self.spatial(middle) * _DAMPING
        # From 0.5 to 1.5. A gate that can shut does so early in training, and stays shut.
        gate = 0.5 + torch.sigmoid(fine + functional.interpolate(coarse, scale_factor=2))
        return trunk * functional.interpolate(gate, scale_factor=4)


class DetailConv(CompactConv):
    """The last block. Faithful detail sums to zero over each source pixel, as `finish` makes it."""

    def __init__(self, scale: int, faithful: bool) -> None:
        super().__init__(_WIDTH, (_PACKING * scale) ** 2, identity=False, gain=0.1 / _TRUNK_GAIN)
        self.scale, self.faithful = scale, faithful

    def kernel(self) -> Tensor:
        kernel = super().kernel()
        if not self.faithful:
            return kernel
        blocks = kernel.reshape(_PACKING, self.scale, _PACKING, self.scale, -1)
        return (blocks - blocks.mean((1, 3), keepdim=True)).reshape(kernel.shape)


class EirsrTOptV1(Network):
    """Seven convolutions, with a gate that varies across the frame."""

    def __init__(
        self, scale: int, *, reach: float = 0.005, faithful: bool = True, attention: bool = True
    ) -> None:
        """Make the network. `reach` bounds how far the rest of the frame can move the gate.

        Unless it is `faithful`, blocks need not average to their source, so it can remove noise.
        """
        super().__init__()
        stages = ("packed-detail", 3) if faithful else ("packed-correction", 1)
        self.contract = Contract(
            scale=scale,
            stages=StageSpec(*stages, {"packing": _PACKING, "contrast_cell": 8}),
            # Attention leaves the NPU unless the token grid's height is a multiple of 4.
            size_multiple=Size(_TOKEN, 4 * _TOKEN),
            overlap=_TOKEN,
        )

        def block(inputs: int = _WIDTH, gain: float = 1.0) -> nn.Module:
            return nn.Sequential(CompactConv(inputs, _WIDTH, gain=gain), nn.LeakyReLU(LEAK))

        self.head = block(_PACKING**2, _TRUNK_GAIN)
        self.early = nn.Sequential(block(), block())
        self.gate = UShapedGate(_WIDTH, _GATE_WIDTH, reach, attention)
        self.late = nn.Sequential(block(), block(), block())
        self.tail = DetailConv(scale, faithful)

    def forward(self, packed: Tensor) -> Tensor:
        detail: Tensor = self.tail(self.late(self.gate(self.early(self.head(packed)))))
        return detail
