"""Power from an external meter's CSV log, matched to a run by the time of each reading."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import fmean, median

from dateutil.parser import parse

from irsr.benchmarks.rows import Row, put_power
from irsr.runtime.errors import IrsrError
from irsr.runtime.io.files import as_lines

_DELIMITERS = ",;\t|"
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e-3, "u": 1e-6, "µ": 1e-6, "milli": 1e-3, "micro": 1e-6}
# Each quantity's names, and its unit.
_QUANTITIES = {
    "power": ("power|pwr|p", "w|watts?"),
    "voltage": ("voltage|vbus", "v|volts?"),
    "current": ("current|ibus", "a|amps?"),
}
_PLAUSIBLE_WATTS = (0.1, 100.0)
_CLOCK, _DATE = re.compile(r"\d:\d\d:\d\d"), re.compile(r"\d[-./]\d\d?[-./]\d")


@dataclass(frozen=True)
class _Columns:
    delimiter: str
    count: int
    times: list[int]
    #: Power, or voltage and current: each column, and what turns its numbers into base units.
    factors: dict[int, float]


def add_meter_power(rows: list[Row], log: Path, start: datetime | None = None) -> None:
    """Add a log's power to the rows. `start` is when it began, if it counts seconds."""
    if not all(row.windows for row in rows):
        raise IrsrError("a meter's log belongs to a run on a board, and these rows are estimates")
    run_time = datetime.fromtimestamp(rows[0].windows["idle"][0])
    readings = read_meter(log, run_time, start)

    def mean_watts(begin: float, end: float) -> float | None:
        margin = (end - begin) / 5  # for the meter's own averaging, and clocks that disagree
        inside = [watts for when, watts in readings if begin + margin <= when <= end - margin]
        return fmean(inside) if inside else None

    means = [[mean_watts(*row.windows[name]) for name in ("idle", "loaded")] for row in rows]
    if all(None in pair for pair in means):
        first, last = (datetime.fromtimestamp(f(when for when, _ in readings)) for f in (min, max))
        raise IrsrError(
            f"{log} runs from {first:%F %T} to {last:%F %T}, and has no readings from both "
            f"the idle and the loaded part of the run at {run_time:%F %T}: "
            "check its clock, or use a longer --duration"
        )
    for row, (idle, loaded) in zip(rows, means):
        covered = idle is not None and loaded is not None
        put_power(
            row, idle, loaded, "an external meter" if covered else "the meter's log has a gap"
        )


def read_meter(
    log: Path, near: datetime, start: datetime | None = None
) -> list[tuple[float, float]]:
    """Read a log as seconds since 1970 and watts. `near` settles any doubt about the date."""
    lines = as_lines(log.read_bytes())
    try:
        readings = list(_readings(lines, near, start))
    except (ValueError, csv.Error) as error:
        raise IrsrError(f"{log}: {error}") from error
    if not readings:
        raise IrsrError(
            f"{log}: found no readings under a header that names a time, and either power or "
            "voltage and current, such as `time,power (W)`"
        )
    typical = median(watts for _, watts in readings)
    if not _PLAUSIBLE_WATTS[0] <= typical <= _PLAUSIBLE_WATTS[1]:
        raise IrsrError(
            f"{log}: {typical:g} W is no board's draw: name the unit in the header, as in "
            "`power (mW)`, and write numbers without thousands separators"
        )
    return readings


def _readings(
    lines: list[str], near: datetime, start: datetime | None
) -> Iterator[tuple[float, float]]:
    columns = None
    for number, line in enumerate(lines, 1):
        if line.lstrip().startswith("#") and (columns or not _header(line)):
            continue
        if not (columns and re.search(r"^\W*\d", line)) and (header := _header(line)):
            columns = header  # a logger that is restarted writes it again
            continue
        if columns is None or not re.search(r"\d", line):  # titles, blank rows, a row of units
            continue
        cells = [cell.strip() for cell in next(csv.reader([line], delimiter=columns.delimiter))]
        try:
            if any(cells[columns.count :]) or len(cells) <= max(*columns.times, *columns.factors):
                if number == len(lines) and len(cells) < columns.count:
                    return  # the logger is still writing this one
                raise ValueError(f"{len(cells)} fields do not match the header's {columns.count}")
            if not all(cells[index] for index in columns.factors):  # a missed reading
                continue
            watts = 1.0
            for index, factor in columns.factors.items():
                watts *= factor * _number(cells[index])
            yield _moment([cells[index] for index in columns.times], near, start), watts
        except (ValueError, OverflowError) as error:
            raise ValueError(f"line {number}: {error}") from error


def _header(line: str) -> _Columns | None:
    for delimiter in _DELIMITERS:
        names = next(csv.reader([line], delimiter=delimiter), [])
        words = [re.findall(r"[^\W_]+", name.lower()) for name in names]
        times = [i for i, w in enumerate(words) if re.search(r"time|date|\bt\b|\bsec", " ".join(w))]
        found = {
            quantity: {
                i: f for i, w in enumerate(words) if i not in times and (f := _factor(w, *spec))
            }
            for quantity, spec in _QUANTITIES.items()
        }
        needed = ["power"] if found["power"] else ["voltage", "current"]
        if not (times and all(found[quantity] for quantity in needed)):
            continue
        for quantity in needed:
            if len(found[quantity]) > 1:
                rivals = " and ".join(repr(names[index]) for index in found[quantity])
                raise ValueError(f"{rivals} could each be the {quantity}: keep one")
        factors = {i: f for quantity in needed for i, f in found[quantity].items()}
        return _Columns(delimiter, len(names), times, factors)
    return None


def _factor(words: list[str], names: str, unit: str) -> float | None:
    """What scales a column with this heading, if it holds this quantity."""
    for word in words:
        if match := re.fullmatch(f"({'|'.join(_PREFIXES)})(?:{unit})", word):
            return _PREFIXES[match[1]]
    return 1.0 if len(words) == 1 and re.fullmatch(names, words[0]) else None


def _number(text: str) -> float:
    digits = re.sub(r"[\s']", "", text).replace("\N{MINUS SIGN}", "-")
    marks = re.findall(r"[.,]", digits)
    if len(marks) > 1:  # the first groups thousands
        digits = digits.replace(marks[0], "")
    if not re.fullmatch(r"[+-]?[\d.,]+([eE][+-]?\d+)?", digits):
        raise ValueError(f"{text!r} is not a plain number")
    return float(digits.replace(",", "."))


def _moment(cells: list[str], near: datetime, start: datetime | None) -> float:
    text = " ".join(cells)
    if not _CLOCK.search(text):
        seconds = _number(cells[0])
        if seconds > 1e9:  # since 1970, perhaps in milliseconds
            return seconds / 1000 if seconds > 1e12 else seconds
        if start is None:
            raise ValueError(
                f"the time {cells[0]!r} is no time of day: if it counts seconds from the start of "
                "the log, say when that was with --meter-start"
            )
        return start.timestamp() + seconds

    read, dated = partial(parse, text, fuzzy=True), _DATE.search(text)
    if start and not dated:  # a stopwatch, not a clock
        return (start + (read(default=datetime.min) - datetime.min)).timestamp()
    # A date may have its day or its month first, or be absent. Only one reading is near the run.
    days = (datetime(near.year, near.month, near.day) + timedelta(n) for n in (-1, 0, 1))
    moments = [read(dayfirst=True), read()] if dated else [read(default=day) for day in days]
    return min((each.timestamp() for each in moments), key=lambda t: abs(t - near.timestamp()))
