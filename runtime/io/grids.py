"""Finding the temperature grid in a text export, among its titles, labels and notes."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Size
from irsr.runtime.errors import FrameError
from irsr.runtime.io.ascii_grids import is_ascii_grid, read_ascii_grid
from irsr.runtime.io.files import as_lines
from irsr.runtime.io.grid_lines import Row, parse_rows
from irsr.runtime.io.page import Page
from irsr.runtime.io.sidecars import with_sidecars
from irsr.runtime.limits import MAX_TEXT_BYTES, check_frame_size

_NARROWEST_SENSOR = 8  # a narrower table in a folder is a log, or a data set's labels
_SNIFFED_BYTES = 1 << 17
_TWO_COUNTS = re.compile(r'[ "]*(\d{1,5})"? *[,;|x\t ] *"?(\d{1,5})[",;|\t ]*')


def is_grid(path: Path) -> bool:
    """Tell a grid from the notes and logs that share its folder, by its first lines."""
    with path.open("rb") as file:
        lines = as_lines(file.read(_SNIFFED_BYTES))[:100]
    if is_ascii_grid(lines):
        return True
    try:
        rows = parse_rows(lines)
    except (FrameError, ValueError):
        return True  # reading it will say what is wrong
    wide = sum(row.filled.sum() >= _NARROWEST_SENSOR and not row.words.keys() - {0} for row in rows)
    return bool(wide) and not any(map(_names_columns, rows))


def _names_columns(row: Row) -> bool:
    """`time, latitude, ...` heads a table. `Column 1, Column 2, ...` may head a grid."""
    names = {"".join(filter(str.isalpha, word)) for word in row.words.values()}
    return sum(len(name) > 2 for name in names) >= _NARROWEST_SENSOR


def read_grid(path: Path) -> Page:
    """Read a text file of temperatures as one float32 frame."""
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise FrameError(
            f"it is past the limit of {MAX_TEXT_BYTES >> 20} MiB for text: save a TIFF"
        )
    lines = as_lines(path.read_bytes())
    page = read_ascii_grid(lines) if is_ascii_grid(lines) else Page(_table(lines))
    return page._replace(tags=with_sidecars(page.tags, path)) if page.tags.main else page


def _table(lines: list[str]) -> Frame:
    rows = parse_rows(lines)
    stated = _take_stated_size(rows, lines)
    rows = _body(rows)
    check_frame_size(Size(len(rows[0].values), len(rows)))
    # Columns with nothing in them, at either side, hold labels or come from a last delimiter.
    used = np.flatnonzero(np.any([row.filled for row in rows], axis=0))
    inside = slice(used[0], used[-1] + 1)
    _refuse_strays(rows, inside)
    grid = _without_rulers(np.array([row.values[inside] for row in rows]))
    if min(grid.shape) < 2:
        raise FrameError("it holds a single row or column, and not a grid of temperatures")
    if stated and sorted(stated) != sorted(grid.shape):
        raise FrameError(
            f"it states a size of {stated}, and holds {Size(*grid.shape[::-1])} values: "
            "export one whole frame to a file"
        )
    return np.ascontiguousarray(grid)


def _take_stated_size(rows: list[Row], lines: list[str]) -> Size | None:
    """Remove a line above the grid that gives its width and height, as Optris writes."""
    for index, row in enumerate(rows[:-1]):
        if match := _TWO_COUNTS.fullmatch(lines[row.line - 1]):
            size, below = Size(int(match[1]), int(match[2])), rows[index + 1 :]
            widest = max(each.filled.sum() for each in below)
            if widest > 2 and (widest in size or len(below) in size):
                del rows[index]
                return size
        if not row.words:
            break
    return None


def _body(rows: list[Row]) -> list[Row]:
    """Without the lines above and below that are mostly words, as `Emissivity,0.95` is."""
    most = max((row.filled.sum() for row in rows), default=0)
    inside = [i for i, row in enumerate(rows) if not row.words or row.filled.sum() > most / 2]
    if not inside:
        raise FrameError("it holds no grid of numbers")
    rows = rows[inside[0] : inside[-1] + 1]
    for row in rows:
        if len(row.values) != len(rows[0].values):
            raise FrameError(
                f"line {row.line} has {len(row.values)} cells, and line {rows[0].line} has "
                f"{len(rows[0].values)}: the file is cut short, or holds more than one grid"
            )
    return rows


def _refuse_strays(rows: list[Row], inside: slice) -> None:
    named = all(row.words for row in rows[1:])  # as with `Row 1`, `Row 2` and so on
    for row in rows:
        for place, word in row.words.items():
            # Only the first row may have a label, such as `Frame 1`, unless all of them do.
            if place >= inside.start or not (named or row is rows[0]):
                raise FrameError(f"line {row.line} has {word!r} where a number belongs")
    # A blank line may be stray, or part two frames, or be a row with no data.
    starts = [i for i in range(1, len(rows)) if rows[i].line > rows[i - 1].line + 1]
    heights = set(np.diff([0, *starts, len(rows)]))
    has_holes = not all(row.filled[inside].all() for row in rows[1:])
    if starts and heights != {1} and (len(heights) == 1 or has_holes):
        raise FrameError(
            f"line {rows[starts[0]].line - 1} is blank: keep one grid to a file, "
            "and write NaN for missing data"
        )


def _without_rulers(grid: Frame) -> Frame:
    """Without a first row and column that only number the others, as pandas writes them."""

    def starts_with_ruler(lines: Frame) -> bool:
        if min(lines.shape) < 4:
            return False
        first = lines[0, 1:] if np.isnan(lines[0, 0]) else lines[0]
        counts = first[0] in (0, 1) and (np.diff(first) == 1).all()
        return bool(counts and not (np.diff(lines[1, 1:]) == 1).all())  # that would be a ramp

    if starts_with_ruler(grid):
        grid = grid[1:]
    return grid[:, 1:] if starts_with_ruler(grid.T) else grid
