"""Where the picture lies in the bytes that a camera sends. None of these has met a camera."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Size
from irsr.runtime.io.units import LEPTON_SCALE, P2_PRO_SCALE, Calibration

#: ffmpeg's name for each raw format, then its type and its V4L2 code.
RAW_FORMATS = {"gray16le": ("<u2", "Y16 "), "gray": ("u1", "GREY")}


@dataclass(frozen=True)
class Layout:
    """How a camera lays out one raw frame."""

    #: Of all that is sent, with any telemetry.
    size: Size
    format: str = "gray16le"
    fps: float = 30
    rows_above: int = 0
    rows_below: int = 0
    #: What the camera calls its format, if that is not what it is.
    disguise: str | None = None
    #: What its counts mean, on a radiometric camera.
    calibration: Calibration | None = None

    @property
    def fourcc(self) -> str:
        return self.disguise or RAW_FORMATS[self.format][1]

    @property
    def dtype(self) -> np.dtype[np.unsignedinteger[Any]]:
        return np.dtype(RAW_FORMATS[self.format][0])

    @property
    def picture_size(self) -> Size:
        """The size without the rows that are not the picture."""
        return Size(self.size.width, self.size.height - self.rows_above - self.rows_below)

    @property
    def frame_bytes(self) -> int:
        return self.size.width * self.size.height * self.dtype.itemsize

    def decode(self, sent: Frame) -> Frame:
        """Cut the picture out of `sent`, which holds `frame_bytes` bytes in any shape and type."""
        rows = sent.reshape(-1).view(self.dtype).reshape(self.size[::-1])
        return rows[self.rows_above : len(rows) - self.rows_below]


# The top half is the camera's own 8-bit picture. The bottom is in 64ths of a kelvin.
_P2_PRO = Layout(Size(256, 384), fps=25, rows_above=192, disguise="YUYV", calibration=P2_PRO_SCALE)

PRESETS = {
    "boson": Layout(Size(640, 512)),
    "boson-telemetry-top": Layout(Size(640, 514), rows_above=2),
    "boson-telemetry-bottom": Layout(Size(640, 514), rows_below=2),
    "boson-320": Layout(Size(320, 256)),
    "lepton": Layout(Size(160, 120), fps=9, calibration=LEPTON_SCALE),
    "lepton-telemetry": Layout(Size(160, 122), fps=9, rows_below=2, calibration=LEPTON_SCALE),
    "lepton-2": Layout(Size(80, 60), fps=9, calibration=LEPTON_SCALE),
    "p2pro": _P2_PRO,
    "tc001": _P2_PRO,
}
