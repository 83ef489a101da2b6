"""EIRSR-T-opt, reconstructed from the paper's blocks and its advice on deployment.

"Infrared image super resolution with structure prior from uncooled infrared readout circuit",
Scientific Reports, 2025. The paper names this variant but never defines it.
"""

from __future__ import annotations

from torch import Tensor, nn

from irsr.models.blocks import LEAK, CompactConv
from irsr.models.network import Network
from irsr.models.softness_gate import SoftnessGate
from irsr.runtime.contract import Contract, Size, StageSpec
from irsr.runtime.stages.restoration import PACKING, PLANES

_WIDTH = 32  # the NPU reads 32 channels a cycle, so fewer would cost as much
_GRID = 16  # frame pixels: a little more than the trunk reaches
# The trunk trains best on features of about this size. The last kernel undoes it.
_TRUNK_GAIN = 4.0


class EirsrTOpt(Network):
    """Six convolutions with no bias, so that their result scales with the scene, and a gate."""

    exports_any_size = True

    def __init__(
        self, scale: int, *, faithful: bool = False, gate: bool = True, attention: bool = True
    ) -> None:
        """Make the network. A `faithful` one keeps block means, so it removes no noise or blur."""
        super().__init__()
        self.contract = Contract(
            scale=scale,
            stages=StageSpec("faithful" if faithful else "enhance"),
            size_multiple=Size(_GRID, _GRID),
            overlap=_GRID,
        )

        def block(inputs: int = _WIDTH, gain: float = 1.0) -> nn.Module:
            convolution = CompactConv(inputs, _WIDTH, bottleneck=False, gain=gain)
            return nn.Sequential(convolution, nn.LeakyReLU(LEAK, inplace=True))

        self.early = nn.Sequential(block(PLANES, _TRUNK_GAIN), block(), block())
        self.gate = SoftnessGate(PLANES, _WIDTH, attention) if gate else None
        self.late = nn.Sequential(block(), block())
        self.tail = CompactConv(
            _WIDTH, (PACKING * scale) ** 2, identity=False, bottleneck=False, gain=0.2 / _TRUNK_GAIN
        )

    def forward(self, planes: Tensor) -> Tensor:
        features = self.early(planes)
        if self.gate:
            features = features * self.gate(planes)
        detail: Tensor = self.tail(self.late(features))
        return detail
