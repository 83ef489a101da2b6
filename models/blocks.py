"""EIRSR's convolution block, which trains as several branches and runs as one kernel."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

LEAK = 0.1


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
        """Return the same convolution as an ordinary layer."""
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

    passthrough: Tensor

    def __init__(
        self,
        inputs: int,
        outputs: int,
        *,
        identity: bool = True,
        bottleneck: bool = True,
        gain: float = 1.0,
    ) -> None:
        """Make a block. The `bottleneck` is the wide branch, which is slow to train."""
        super().__init__()
        self.gain, self.bottleneck = gain, bottleneck
        wide = 2 * max(inputs, outputs)

        def weights(*shape: int, spread: float) -> nn.Parameter:
            fan_in = torch.Size(shape[1:]).numel()
            return nn.Parameter(torch.randn(shape) * spread / fan_in**0.5)

        self.dense = weights(outputs, inputs, 3, 3, spread=0.2 if bottleneck else 0.4)
        self.pointwise = weights(outputs, inputs, 1, 1, spread=0.5)
        self.depthwise = weights(outputs, 1, 3, 3, spread=0.3)
        if bottleneck:
            self.expand = weights(wide, inputs, 3, 3, spread=0.5)
            self.squeeze = weights(outputs, wide, spread=0.5)
        passthrough = torch.zeros(outputs, inputs, 3, 3)
        if identity:
            channels = torch.arange(outputs)
            # Where the block widens, copies alternate in sign, so that the activation keeps both.
            passthrough[channels, channels % inputs, 1, 1] = 1 - 2.0 * (channels // inputs % 2)
        self.register_buffer("passthrough", passthrough, persistent=False)

    def kernel(self) -> Tensor:
        kernel = self.dense + self.pointwise * self.depthwise
        if self.bottleneck:
            kernel = kernel + torch.einsum("ow,wiyx->oiyx", self.squeeze, self.expand)
        return self.gain * (kernel + self.passthrough)
