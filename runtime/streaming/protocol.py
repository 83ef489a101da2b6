"""What every source of frames provides."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from irsr.runtime.arrays import Frame
from irsr.runtime.io.units import Calibration

DEFAULT_FPS, MAX_FPS = 30.0, 1000.0


@dataclass
class Reading:
    """How far a source has got. The source updates it before it gives each frame."""

    #: The newest frame's time on the source's own clock, and how long it lasts, in seconds.
    timestamp: float = 0.0
    duration: float = 0.0
    #: How many short or damaged frames have been skipped.
    damaged: int = 0
    #: The newest frame's own calibration, where each brings one, as FLIR's do.
    calibration: Calibration | None = None


@dataclass(frozen=True)
class Source:
    """Frames of one size and type, and what is known of where they come from."""

    #: For messages. It holds no password.
    name: str
    frames: Iterator[Frame]
    fps: float = DEFAULT_FPS
    #: For a live source: opens it again, once its frames have stopped.
    reopen: Callable[[], Source] | None = None
    #: How many frames there are, if that is known.
    length: int | None = None
    files: tuple[Path, ...] = ()
    #: Whether `reading` gives each frame's time.
    has_timestamps: bool = False
    reading: Reading = field(default_factory=Reading)
    #: What turns its counts into degrees, if that is known.
    calibration: Calibration | None = None


def plausible_fps(stated: float, otherwise: float = DEFAULT_FPS) -> float:
    """Return the rate that a file or a driver states, unless no video could have it."""
    return stated if 0 < stated <= MAX_FPS else otherwise
