"""Keeping what a C library prints out of our results.

glibc lets a program assign to `stdout`. Python writes to the file descriptor itself, so other
threads can go on writing frames there meanwhile, which replacing the descriptor would not allow.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_lock = threading.RLock()  # the garbage collector may close a back end while this is held
#: What `stdout` was when each block that is under way began. The first is the real one.
_earlier: list[int | None] = []


@contextmanager
def c_stdout_to_stderr() -> Iterator[None]:
    """Send C's `stdout` to stderr for as long as any thread is within such a block."""
    stdout, stderr = _streams()
    with _lock:
        _earlier.append(stdout.value)
        stdout.value = stderr.value
    try:
        yield
    finally:
        with _lock:
            stdout.value = _earlier.pop()


@cache
def _streams() -> list[ctypes.c_void_p]:
    return [ctypes.c_void_p.in_dll(ctypes.CDLL(None), name) for name in ("stdout", "stderr")]
