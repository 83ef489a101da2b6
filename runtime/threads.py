"""Overlapping work on threads. OpenCV, numpy and the back ends all release the GIL."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
_FEW_PIXELS = 1 << 17  # a little over 384x288
_TURN = threading.Lock()


def in_turn(pixels: int) -> AbstractContextManager[object]:
    """Let one thread at a time work on a small frame. It must not wait for anything meanwhile.

    Such work is hundreds of brief calls, and passing the GIL on at each outlasts them.
    """
    return _TURN if pixels < _FEW_PIXELS else nullcontext()


def ordered_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """Map on threads, in order, with at most `workers` items in hand at once."""
    if workers == 1:
        yield from map(function, items)
        return
    pending: deque[Future[Result]] = deque()
    pool = ThreadPoolExecutor(workers, "irsr")
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) == workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # After Ctrl-C the work under way may be long. Closing the back end is what cuts it short.
        pool.shutdown(wait=False, cancel_futures=True)


def prompt_map(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """Map as `ordered_map` does, but yield each result without waiting for the next item."""
    # The caller's thread meets the others only at these queues. Ctrl-C can leave a Semaphore's or a
    # Future's lock held, since those are written in Python, and closing would then hang.
    pending: SimpleQueue[SimpleQueue[Future[Result]] | Exception | None] = SimpleQueue()
    places: SimpleQueue[None] = SimpleQueue()
    pool = ThreadPoolExecutor(workers, "irsr")

    def submit_all() -> None:
        try:
            for count, item in enumerate(items, 1):
                done: SimpleQueue[Future[Result]] = SimpleQueue()
                pool.submit(function, item).add_done_callback(done.put)
                pending.put(done)
                if count >= workers:
                    places.get()  # before taking the next, so that a live source gives its newest
            pending.put(None)
        except Exception as error:  # the source's own, or the pool's once it has been shut down
            pending.put(error)

    threading.Thread(target=submit_all, name="irsr-feeder", daemon=True).start()
    try:
        while (job := _awaited(pending)) is not None:
            if isinstance(job, Exception):
                raise job
            yield job.get().result()
            places.put(None)
    finally:
        pool.shutdown(cancel_futures=True)
        places.put(None)


def _awaited(queue: SimpleQueue[Item]) -> Item:
    """Python sees a signal that came just as a wait began only when that wait ends."""
    while True:
        with suppress(Empty):
            return queue.get(timeout=0.2)
