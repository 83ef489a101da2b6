"""The lines of a text file as rows of numbers, whatever its delimiter and decimal mark."""

from __future__ import annotations

import csv
import re
from typing import NamedTuple

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import FrameError
from irsr.runtime.limits import MAX_SIDE

_MISSING = {"nan", "na", "n/a", "#n/a", "null", "none", "-", "--"}
_UNIT = re.compile(r"\s*(?:[°º\ufffd]+\s*[CFK]?|deg\s*[CF]|[CFK℃℉])$")
_NUMBER = re.compile(r"[-+]?(?:\d[\d.,]*|[.,]\d+)(?:e[-+]?\d+)?|[-+]?inf", re.I)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_LONGEST_LINE = 64 * MAX_SIDE


class Row(NamedTuple):
    """One line of a text grid, split into cells."""

    line: int
    #: NaN for a cell that is blank, marked as missing, or words.
    values: Frame
    #: Which cells hold a number, or a mark for a missing one.
    filled: Frame
    #: The other cells that are not blank, by their place.
    words: dict[int, str]


def parse_rows(lines: list[str]) -> list[Row]:
    """Split text into rows of cells, skipping blank lines."""
    longest = max(lines, key=len, default="")
    if len(longest) > _LONGEST_LINE or len(lines) > 4 * MAX_SIDE:
        raise FrameError(f"it is past the limit of {MAX_SIDE} pixels a side")
    delimiter = _delimiter(max(lines[len(lines) // 2 :][:20], key=_digits, default=""))
    rows, doubtful, settled = [], "", delimiter == ";"  # semicolons go with decimal commas
    for number, line in enumerate(lines, 1):
        reader = csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True)
        row = _row(number, cells := next(reader, []))
        if row.words or row.filled.any():
            rows.append(row)
        if not settled and not row.words and (delimiter != "," or '"' in line):
            marked = [cell.strip() for cell in cells if "," in cell]
            settled = not all(map(_THOUSANDS.fullmatch, marked))
            doubtful = doubtful or next(iter(marked), "")
    if doubtful and not settled:
        raise FrameError(
            f"{doubtful} could have a decimal comma or a thousands separator: "
            "export with a decimal point, or with semicolons between the cells"
        )
    return rows


def _digits(line: str) -> int:
    return len(re.findall(r"\d", line))


def _delimiter(line: str) -> str:
    """A comma comes last, since it may be the decimal mark."""
    bare = re.sub(r'"[^"]*"', "0", line)
    for mark in "\t;|":
        if mark in bare:
            return mark
    spaced = re.search(r"\d +[-+]?\d", bare) and not re.search(r",[^,\s]*,", bare)
    return " " if spaced or "," not in bare else ","


def _row(number: int, cells: list[str]) -> Row:
    try:  # nearly every row of nearly every file
        values = np.array([cell.replace(",", ".") for cell in cells], np.float32)
        return Row(number, values, np.ones(len(cells), bool), {})
    except ValueError:
        numbers = [_number(cell.strip()) for cell in cells]
    filled = np.array([each is not None for each in numbers])
    words = {i: cell for i, cell in enumerate(cells) if cell.strip() and not filled[i]}
    return Row(number, np.array(numbers, np.float32), filled, words)


def _number(cell: str) -> float | None:
    if cell.lower() in _MISSING:
        return np.nan
    cell = _UNIT.sub("", cell.replace("\u2212", "-")).lstrip("'")
    if not _NUMBER.fullmatch(cell):
        return None
    if "," in cell and "." in cell:  # the first of the two groups thousands
        cell = cell.replace(min(",.", key=cell.index), "")
    cell = cell.replace(",", ".")
    return float(cell) if cell.count(".") < 2 else None
