"""Signs of life on a terminal."""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

PATIENCE = 2  # seconds before work counts as long


class Bar(tqdm):  # type: ignore[type-arg]
    """A progress bar that by default shows only on a terminal, and is gone afterwards."""

    _lock = threading.RLock()

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **{"disable": None, "leave": False, **options})

    def refresh(self, nolock: bool = False, lock_args: object = None) -> None:
        # tqdm's own keeps the lock if Ctrl-C comes as it draws, and other threads then hang.
        with self._lock:
            super().refresh(nolock=True)


def progress(items: Iterable[Item], unit: str, total: int | None = None) -> Iterator[Item]:
    """Yield the items, and show a bar once they have taken a while."""
    rest = iter(items)
    yield from islice(rest, 1)  # a lone item needs no bar, which would take a line from others
    yield from Bar(rest, total=total, unit=unit, initial=1, delay=PATIENCE)


@contextmanager
def clock(label: str) -> Iterator[None]:
    """Show the time that has passed, for work that cannot say how far it has got."""
    done = threading.Event()

    def tick() -> None:
        with Bar(desc=label, bar_format="{desc} {elapsed}", delay=PATIENCE) as line:
            while not done.wait(1):
                line.update()

    ticker = threading.Thread(target=tick, name="irsr-clock", daemon=True)
    ticker.start()
    try:
        yield
    finally:
        done.set()
        ticker.join()
