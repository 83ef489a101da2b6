"""Upscaling a map a window at a time, with no seams.

`enhance` measures noise, stripes and softness in whatever it is given, so two windows disagree a
little where they overlap. Each therefore fades in over its left and upper neighbours. The weights
add up to 1 and are constant over each source pixel's block, which keeps the range guarantee and
the block means.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from irsr.runtime.arrays import Frame, exact_float
from irsr.runtime.contract import Size
from irsr.runtime.io.files import replacing
from irsr.runtime.io.page import Page
from irsr.runtime.io.tiff_writer import Block, encoded_tile, write_tiled_tiff
from irsr.runtime.progress import progress
from irsr.runtime.threads import ordered_map
from irsr.runtime.upscaler import Upscaler

# All in source pixels. A window is a step, the fade, and on each side some context. That makes
# 640x512, which every shipped bundle has a graph for. A TIFF's tiles are multiples of 16.
STEP, _TILE = Size(608, 480), Size(304, 240)
_FADE, _CONTEXT = 16, 8
# A map keeps every core busy, so taking a folder's maps together would only add up their memory.
_ONE_MAP_AT_A_TIME = threading.Lock()


class _Span(NamedTuple):
    """One window along one axis."""

    #: What the upscaler is given, what is kept of that, and the part that no later window changes.
    seen: range
    kept: range
    final: range

    def within(self, part: range, scale: int = 1) -> slice:
        """Return where `part` lies in the window, once that is enlarged by `scale`."""
        return slice((part.start - self.seen.start) * scale, (part.stop - self.seen.start) * scale)


class _Window(NamedTuple):
    rows: _Span
    columns: _Span
    page: Page


def upscale_map(
    upscaler: Upscaler, read: Callable[[range], Page], size: Size, target: Path
) -> None:
    """Write a tiled TIFF of the map of `size` whose rows `read` returns."""
    scale = upscaler.contract.scale
    tile = Size(_TILE.width * scale, _TILE.height * scale)
    down, across = _spans(size.height, STEP.height), _spans(size.width, STEP.width)
    count = len(down) * len(across)

    def windows() -> Iterator[_Window]:
        for rows in down:
            band = read(rows.seen)
            for columns in across:
                inside = slice(columns.seen.start, columns.seen.stop)
                yield _Window(rows, columns, band.crop(slice(None), inside))

    def upscale(window: _Window) -> tuple[_Window, Frame]:
        rows, columns, page = window
        # As floats, so that the result is rounded only once, after the fade.
        frame = page.measurements().astype(exact_float(page.frame), copy=False)
        if np.isnan(frame).all():
            result = np.full(np.multiply(frame.shape, scale), np.nan, frame.dtype)
        else:
            result = upscaler(frame)
        return window, result[rows.within(rows.kept, scale), columns.within(columns.kept, scale)]

    def encode(finished: tuple[_Window, Frame]) -> tuple[_Span, list[list[Block]]]:
        (rows, columns, page), result = finished
        page = page.crop(rows.within(rows.final), columns.within(columns.final)).enlarged(result)
        strips, parts = (
            [slice(start, start + side) for start in range(0, length, side)]
            for length, side in zip(result.shape, reversed(tile))
        )
        return rows, [[encoded_tile(page.crop(s, p), tile) for p in parts] for s in strips]

    def tiles() -> Iterator[Block]:
        results = ordered_map(upscale, given, min(count, upscaler.frames_in_flight))
        faded = _faded(progress(results, "window", count), scale)
        encoded = ordered_map(encode, faded, min(count, 2))
        for _, row in groupby(encoded, key=lambda each: each[0]):
            for strip in zip(*(blocks for _, blocks in row)):
                yield from chain.from_iterable(strip)

    with _ONE_MAP_AT_A_TIME if count > 1 else nullcontext():
        rest = windows()
        first = next(rest)  # before anything is made: most faults of an input show here
        given, enlarged = chain([first], rest), Size(size.width * scale, size.height * scale)
        like = first.page._replace(tags=first.page.tags.resized(enlarged))
        with replacing(target) as file:
            write_tiled_tiff(file, like, enlarged, tile, tiles())


def _spans(length: int, step: int) -> list[_Span]:
    """Divide an axis. The last window also takes a remainder that is no wider than its margins."""
    starts = range(0, max(1, length - _FADE - _CONTEXT), step)
    return [
        _Span(
            range(max(0, start - _CONTEXT), min(length, stop + _FADE + _CONTEXT)),
            range(start, min(length, stop + _FADE)),
            range(start, stop),
        )
        for start, stop in zip(starts, [*starts[1:], length])
    ]


def _faded(results: Iterator[tuple[_Window, Frame]], scale: int) -> Iterator[tuple[_Window, Frame]]:
    """Fade each result in over its neighbours, and yield the part of it that is final."""
    weights = ((np.arange(_FADE, dtype=np.float32) + 0.5) / _FADE).repeat(scale)
    left, above = np.empty(0), dict[_Span, Frame]()
    for window, result in results:
        height, width = (len(span.final) * scale for span in (window.rows, window.columns))
        if window.columns.final.start:
            result[:, : len(weights)] = left + weights * (result[:, : len(weights)] - left)
        result, left = result[:, :width], result[:, width:].copy()
        if window.rows.final.start:
            upper = above[window.columns]
            result[: len(weights)] = upper + weights[:, None] * (result[: len(weights)] - upper)
        above[window.columns] = result[height:].copy()
        yield window, result[:height]
