"""Playing a file over and over."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import IrsrError
from irsr.runtime.streaming.feed import is_stored
from irsr.runtime.streaming.protocol import Source


def looped(open_file: Callable[[], Source]) -> Source:
    """Return a source that starts again at each end. `open_file` is called for every pass."""
    first = open_file()
    reading = replace(first.reading)
    if not is_stored(first):
        raise IrsrError(f"only a file or a folder can loop, and {first.name} is neither")

    def frames() -> Iterator[Frame]:
        source, gave_frames = first, True
        while gave_frames:
            gave_frames, damaged_earlier = False, reading.damaged
            for frame in source.frames:
                gave_frames = True
                damaged = damaged_earlier + source.reading.damaged
                vars(reading).update(vars(source.reading), damaged=damaged)
                yield frame
            source = open_file()

    return replace(first, frames=frames(), length=None, reading=reading)
