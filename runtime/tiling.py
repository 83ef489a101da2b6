"""Running a graph of one size on a frame of any size.

The host stages see the whole frame. Only the tensors between them are cut into tiles.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, product
from typing import Literal, NamedTuple

import numpy as np

from irsr.runtime.arrays import Frame, Output, Tensor, joined
from irsr.runtime.bundle import Manifest
from irsr.runtime.contract import Contract, Size, round_up

_MOST_GROWTH = 2  # of a fitted tile's side: a larger one has less overlap, and needs more memory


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
        padded = Size(*map(max, rounded, tile))
        self._tiles = list(
            product(
                _spans(padded.height, tile.height, contract),
                _spans(padded.width, tile.width, contract),
            )
        )

    def __len__(self) -> int:
        return len(self._tiles)

    def pad(self, frame: Frame) -> Frame:
        """Mirror the frame to fill the tiles, so that attention sees more of the same scene."""
        return _extended(frame, self._size, self._prepared, "symmetric")

    def cut(self, tensors: list[Tensor], index: int) -> list[Tensor]:
        """Cut one tile out of each of the prepared tensors."""
        rows, columns = self._tiles[index]
        window = (
            (rows.start, rows.start + self._tile.height),
            (columns.start, columns.start + self._tile.width),
        )
        tile, whole = self._tile, self._prepared
        filled = Size(min(tile.width, whole.width), min(tile.height, whole.height))
        parts = (np.asarray(_view(tensor, whole, *window)) for tensor in tensors)
        return [np.ascontiguousarray(_extended(part, filled, tile, "constant")) for part in parts]

    def strips(self, results: Iterable[Sequence[Output]]) -> Iterator[list[Output]]:
        """Join the graph's results, which come in the tiles' order, a row of tiles at a time."""
        tiles = zip(self._tiles, results)
        for rows, row in groupby(tiles, key=lambda each: each[0][0]):
            kept = [
                [_view(tensor, self._tile, *self._kept(rows, columns)) for tensor in tensors]
                for (_, columns), tensors in row
            ]
            yield [joined(parts, axis=-1) for parts in zip(*kept)]

    def _kept(self, rows: _Span, columns: _Span) -> list[tuple[int, int]]:
        ends = zip((rows, columns), reversed(self._prepared))
        return [(s.keep_from - s.start, min(s.keep_to, end) - s.start) for s, end in ends]


def cheapest_graph(graphs: Sequence[Manifest], size: Size) -> Manifest:
    """Return the graph whose tiles cover a frame of `size` in the least estimated NPU time."""
    return min(graphs, key=lambda graph: tile_count(graph, size) * graph.estimate.npu_ms)


def tile_count(graph: Manifest, size: Size) -> int:
    """Count the runs of `graph` that a frame of `size` takes."""
    return len(Tiling(size, graph.padded_size, graph.contract))


def fitted_tile(size: Size, built: Size, contract: Contract) -> Size:
    """Choose the cheapest tile that gives what `built` would, for a graph of any size."""
    grid, overlap = contract.grid, round_up(contract.overlap, contract.grid)
    lengths = [round_up(length, grid) for length in size]

    def count(length: int, built: int) -> int:
        return max(1, math.ceil((length - 2 * overlap) / (_MOST_GROWTH * built - 2 * overlap)))

    def side(length: int, built: int, tiles: int) -> int:
        if length <= built:  # with as much of the padding as can reach the frame
            return min(built, max(length + 2 * overlap, 4 * overlap))
        return round_up(math.ceil((length + 2 * overlap * (tiles - 1)) / tiles), grid)

    counts = list(map(count, lengths, built))
    if max(counts) > 1:  # they run in pairs, and an odd one would leave half the cores idle
        counts[counts.index(max(counts))] += math.prod(counts) % 2
    return built if contract.padded(size) == built else Size(*map(side, lengths, built, counts))


def _extended(
    tensor: Tensor, covers: Size, wanted: Size, mode: Literal["constant", "symmetric"]
) -> Tensor:
    if covers == wanted:
        return tensor
    rows, columns = tensor.shape[-2:]
    below = rows * wanted.height // covers.height - rows
    beside = columns * wanted.width // covers.width - columns
    return np.pad(tensor, [(0, 0)] * (tensor.ndim - 2) + [(0, below), (0, beside)], mode)


def _view(tensor: Output, covers: Size, rows: tuple[int, int], columns: tuple[int, int]) -> Output:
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
