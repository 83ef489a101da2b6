"""Reading a radiometric file as temperatures."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from irsr.runtime.arrays import Frame
from irsr.runtime.io.files import reading
from irsr.runtime.io.images import read_pages
from irsr.runtime.io.units import Conversion, Units


def read_degrees(
    path: Path | str,
    units: Units = "celsius",
    *,
    emissivity: float | None = None,
    reflected: float | None = None,
) -> Iterator[Frame]:
    """Yield each frame of a FLIR file, or of a P2 Pro's JPEG, as float32 degrees.

    `emissivity` and `reflected`, a temperature in `units`, replace a FLIR file's own settings.
    """
    conversion = Conversion(units, emissivity, reflected)
    for page in read_pages(Path(path)):
        with reading(path):
            frame = page.in_degrees(conversion).frame
        yield frame
