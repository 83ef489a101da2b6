"""EIRSR's three blocks, in forms that stay on the NPU."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

LEAK = 0.1
# At the trunk's learning rate the gate saturates. This factor slows it, and is fused at export.
_DAMPING = 0.05


class ComputedConv(nn.Module):
    """A convolution with no bias whose kernel is worked out from other parameters.

    Training works it out at every step, and export once.
    """

    def kernel(self) -> Tensor:
        raise NotImplementedError

    def forward(self, features: Tensor) -> Tensor:
        kernel = self.kernel()
        return functional.conv2d(features, kernel, padding=kernel.shape[-1] // 2)

    def folded(self) -> nn.Conv2d:
        kernel = self.kernel().detach()
        outputs, inputs, side, _ = kernel.shape
        convolution = nn.Conv2d(inputs, outputs, side, padding=side // 2, bias=False)
        convolution.weight = nn.Parameter(kernel)
        return convolution


class CompactConv(ComputedConv):
    """The compact convolution block (CCB): several linear branches that fold into one 3x3 kernel.

        kernel = dense 3x3 + (1x1, then depthwise 3x3) + (wide 3x3, then 1x1) + identity

    There is no bias, so the fold is exact at the borders too, and a flat region gives no detail.
    """

    def __init__(
        self, inputs: int, outputs: int, *, identity: bool = True, gain: float = 1.0
    ) -> None:
        super().__init__()
        self.gain = gain
        wide = 2 * max(inputs, outputs)

        def weights(*shape: int, spread: float) -> nn.Parameter:
            fan_in = torch.Size(shape[1:]).numel()
            return nn.Parameter(torch.randn(shape) * spread / fan_in**0.5)

        self.dense = weights(outputs, inputs, 3, 3, spread=0.2)
        self.pointwise = weights(outputs, inputs, 1, 1, spread=0.5)
        self.depthwise = weights(outputs, 1, 3, 3, spread=0.3)
        self.expand = weights(wide, inputs, 3, 3, spread=0.5)
        self.squeeze = weights(outputs, wide, spread=0.5)
        passthrough = torch.zeros(outputs, inputs, 3, 3)
        if identity:
            channels = torch.arange(outputs)
            # Where the block widens, copies alternate in sign, so that the activation keeps both.
            passthrough[channels, channels % inputs, 1, 1] = 1 - 2.0 * (channels // inputs % 2)
        self.register_buffer("passthrough", passthrough, persistent=False)

    def kernel(self) -> Tensor:
        bottleneck = torch.einsum("ow,wiyx->oiyx", self.squeeze, self.expand)
        separable = self.pointwise * self.depthwise
        return self.gain * (self.dense + separable + bottleneck + self.passthrough)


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

    #: How many trunk pixels one attention token covers, along each side.
    STRIDE = 8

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
