"""The choices that can be changed while a stream runs."""

from __future__ import annotations

from dataclasses import dataclass, field

from irsr.runtime.stages.family import Dials
from irsr.runtime.streaming.display import Mapping
from irsr.runtime.streaming.pixels import Palette


@dataclass
class Controls:
    """Assign to a field from any thread, and the stream follows within a few frames."""

    mapping: Mapping = field(default_factory=Mapping)
    palette: Palette = field(default_factory=lambda: Palette("white-hot"))
    #: None is the upscaler's own.
    dials: Dials | None = None
    #: The most frames that the clean-up over time averages. 1 is off, and None the model's default.
    history: int | None = None
