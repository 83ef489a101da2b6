"""EIRSR-T-opt, reconstructed from the paper's blocks and its advice on deployment.

"Infrared image super resolution with structure prior from uncooled infrared readout circuit",
Scientific Reports, 2025. The paper names this variant but never defines it.
"""

from __future__ import annotations

from torch import Tensor, nn

from irsr.models.blocks import LEAK, CompactConv, UShapedGate
from irsr.models.network import Network
from irsr.runtime.contract import Contract, Size, StageSpec

_PACKING = 2
_WIDTH = 32  # the NPU reads 32 channels a cycle, so fewer would cost as much
_GATE_WIDTH = 16
_TOKEN = _PACKING * UShapedGate.STRIDE
# The trunk trains best on features of about this size. The last kernel undoes it.
_TRUNK_GAIN = 4.0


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


class EirsrTOpt(Network):
    def __init__(
        self, scale: int, *, reach: float = 0.005, faithful: bool = True, attention: bool = True
    ) -> None:
        """`reach` bounds how far the rest of the frame can move the gate at any one place.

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
