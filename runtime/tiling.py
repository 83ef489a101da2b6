"""Running a graph of one size on a frame of any size.

The host stages see the whole frame. Only the tensors between them are cut into tiles.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from irsr.runtime.arrays import Frame, Tensor
from irsr.runtime.contract import Contract, Size, round_up


class _Span(NamedTuple):
    """Along one axis, in frame pixels: where a tile starts, and the part of it that is kept."""

    start: int
    keep_from: int
    keep_to: int


class Tiling:
    """How tiles of `tile` cover a frame of `size`."""

    def __init__(self, size: Size, tile: Size, contract: Contract) -> None:
        self._size, self._tile = size, tile
        # What the host stages work on, and what the tiles cover. Zeros fill any difference.
        own = contract.padded(size) if not contract.mirror else tile
        rounded = [round_up(side, contract.grid) for side in size]
        self._prepared = Size(*map(max, rounded, map(min, own, tile)))
        self._padded = Size(*map(max, rounded, tile))
        self._tiles = list(
            product(
                _spans(self._padded.height, tile.height, contract),
                _spans(self._padded.width, tile.width, contract),
            )
        )

    def __len__(self) -> int:
        return len(self._tiles)

    def pad(self, frame: Frame) -> Frame:
        """Mirror the frame to fill the tiles, so that attention sees more of the same scene."""
        return _extended(frame, self._size, self._prepared, "symmetric")

    def cut(self, tensors: list[Tensor], index: int) -> list[Tensor]:
        rows, columns = self._tiles[index]
        window = (
            (rows.start, rows.start + self._tile.height),
            (columns.start, columns.start + self._tile.width),
        )
        tile, whole = self._tile, self._prepared
        filled = Size(min(tile.width, whole.width), min(tile.height, whole.height))
        parts = (_view(tensor, whole, *window) for tensor in tensors)
        return [np.ascontiguousarray(_extended(part, filled, tile, "constant")) for part in parts]

    def join(self, results: Iterable[list[Tensor]]) -> list[Tensor]:
        """Put together what the graph returned for each tile, in order."""
        tensors = next(iter(results)) if len(self) == 1 else self._stitched(results)
        inside = (0, self._prepared.height), (0, self._prepared.width)
        return [_view(tensor, self._padded, *inside) for tensor in tensors]

    def _stitched(self, results: Iterable[list[Tensor]]) -> list[Tensor]:
        joined: list[Tensor] = []
        for spans, tensors in zip(self._tiles, results):
            joined = joined or [self._whole(tensor) for tensor in tensors]
            in_frame = [(span.keep_from, span.keep_to) for span in spans]
            in_tile = [(span.keep_from - span.start, span.keep_to - span.start) for span in spans]
            for whole, tensor in zip(joined, tensors):
                _view(whole, self._padded, *in_frame)[...] = _view(tensor, self._tile, *in_tile)
        return joined

    def _whole(self, tile: Tensor) -> Tensor:
        rows = tile.shape[-2] * self._padded.height // self._tile.height
        columns = tile.shape[-1] * self._padded.width // self._tile.width
        return np.empty((*tile.shape[:-2], rows, columns), tile.dtype)


def _extended(
    tensor: Tensor, covers: Size, wanted: Size, mode: Literal["constant", "symmetric"]
) -> Tensor:
    if covers == wanted:
        return tensor
    rows, columns = tensor.shape[-2:]
    below = rows * wanted.height // covers.height - rows
    beside = columns * wanted.width // covers.width - columns
    return np.pad(tensor, [(0, 0)] * (tensor.ndim - 2) + [(0, below), (0, beside)], mode)


def _view(tensor: Tensor, covers: Size, rows: tuple[int, int], columns: tuple[int, int]) -> Tensor:
    """A window, given in frame pixels, of a tensor that may be coarser or finer than the frame."""
    top, bottom = (row * tensor.shape[-2] // covers.height for row in rows)
    left, right = (column * tensor.shape[-1] // covers.width for column in columns)
    return tensor[..., top:bottom, left:right]


def _spans(length: int, tile: int, contract: Contract) -> list[_Span]:
    """The fewest evenly spread tiles that overlap enough, each kept up to the overlap's middle."""
    grid = contract.grid
    slack = (length - tile) // grid
    if slack == 0:
        return [_Span(0, 0, length)]
    steps = math.ceil(slack / ((tile - 2 * round_up(contract.overlap, grid)) // grid))
    starts = [index * slack // steps * grid for index in range(steps + 1)]
    cuts = [(left + tile + right) // 2 // grid * grid for left, right in zip(starts, starts[1:])]
    return [_Span(*span) for span in zip(starts, [0, *cuts], [*cuts, length])]
