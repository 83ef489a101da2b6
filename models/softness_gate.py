"""EIRSR's gate and attention, with one job: telling the trunk how soft and noisy the frame is."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from irsr.models.blocks import LEAK

_WIDTH = 16
_STRIDE = 16  # input pixels that one token covers, along each side
# At the trunk's learning rate the gate saturates. This factor slows it, and is fused at export.
_DAMPING = 0.5
# A gate that can shut works far down the sigmoid's tail, where an NPU's lookup table is coarse.
_LEAST_FACTOR = 0.25
_MASKED = -30.0  # a score that leaves a token no say, and that INT8 can hold beside the others


class RowColumnAttention(nn.Module):
    """The row-column transformer block (RCTB): softmax attention along rows, then along columns.

    Each direction is one call over all the tokens, with a mask. A call for each row and column
    would give the same result, for hundreds more hardware tasks.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.value = nn.Conv2d(width, width, 1), nn.Conv2d(width, width, 1, bias=False)

    def forward(self, tokens: Tensor) -> Tensor:
        batch, width, rows, columns = tokens.shape
        places = torch.arange(rows * columns, device=tokens.device)
        tokens = tokens.reshape(batch, width, 1, -1)
        for line in (places // columns, places % columns):
            mask = _MASKED * (line[:, None] != line).float()
            # A key's projection would only multiply the query's, so the tokens are their own keys.
            queries, keys = self.query(tokens).permute(0, 2, 3, 1), tokens.permute(0, 2, 1, 3)
            shares = (queries @ keys * _WIDTH**-0.5 + mask).softmax(dim=-1)
            gathered = shares @ tokens.permute(0, 2, 3, 1)
            tokens = tokens + self.value(gathered.permute(0, 3, 1, 2))
        return tokens


class SoftnessGate(nn.Module):
    """The USCAB's channel gate: a factor for each of the trunk's channels, from the whole frame.

    It goes down from the narrow input, which costs a third of what reading the trunk would. Tokens
    are bounded and then averaged, so no one place, such as a dead pixel's, has much of a say.
    """

    def __init__(self, planes: int, channels: int, attention: bool) -> None:
        super().__init__()
        self.to_tokens = nn.Sequential(
            nn.Conv2d(planes, _WIDTH, 4, stride=4),
            nn.LeakyReLU(LEAK),
            nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1),
            nn.LeakyReLU(LEAK),
            nn.Conv2d(_WIDTH, _WIDTH, 4, stride=4),
            nn.Tanh(),
        )
        self.attention = RowColumnAttention(_WIDTH) if attention else nn.Identity()
        self.factors = nn.Conv2d(_WIDTH, channels, 1)
        for parameter in self.factors.parameters():
            nn.init.zeros_(parameter)

    def forward(self, planes: Tensor) -> Tensor:
        if self.training and min(planes.shape[2:]) < _STRIDE:  # too small a patch for one token
            planes = planes.repeat(1, 1, 2, 2)
        summary = self.attention(self.to_tokens(planes)).mean((2, 3), keepdim=True)
        return _LEAST_FACTOR + torch.sigmoid(self.factors(summary) * _DAMPING)
