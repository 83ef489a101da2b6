"""Table 5 for people and for programs. Every figure says whether it is measured or estimated."""

from __future__ import annotations

import csv
import io
import json
import re
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
from tabulate import tabulate

from irsr.benchmarks.rows import LABELS, Figure, Row, Spread
from irsr.runtime import records
from irsr.runtime.errors import IrsrError
from irsr.runtime.io.files import write_atomically

FORMAT_VERSION = 1
FILES = {kind: f"table5.{kind}" for kind in ("json", "md", "csv", "png")}
_HEADING = ("model", "scale", "size", "precision")


def as_json(rows: list[Row]) -> str:
    return records.as_json({"format_version": FORMAT_VERSION, "rows": list(map(Row.flat, rows))})


def load_rows(path: Path) -> list[Row]:
    """Read and check an earlier run's results."""
    try:
        results = json.loads(path.read_bytes())
        if results["format_version"] > FORMAT_VERSION:
            raise IrsrError(f"{path} has format version {results['format_version']}: upgrade irsr")
        return [Row.from_flat(fields) for fields in results["rows"]]
    except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise IrsrError(f"{path} does not hold results from `irsr bench` ({error})") from error


def as_text(rows: list[Row], *, markdown: bool = False) -> str:
    """Lay out a table with a column for each row, since there are more figures than sizes."""

    def safe(text: object) -> str:
        return re.sub(r"([\\`*_\[\]<>|&!])", r"\\\1", str(text)) if markdown else str(text)

    names = _present(rows)
    titles = [safe(f"{row.model} x{row.scale}, {row.precision.upper()}") for row in rows]
    alike = len(set(titles)) == 1
    headers = [row.size if alike else f"{title}, {row.size}" for row, title in zip(rows, titles)]
    indent = "&emsp;" if markdown else "- "
    body = [
        [LABELS[name].replace("  ", indent), *(_cell(row.figures.get(name)) for row in rows)]
        for name in names
    ]
    table = tabulate(
        body,
        [titles[0] if alike else "", *headers],
        tablefmt="pipe" if markdown else "simple",
        colalign=["left", *["right"] * len(rows)],
        disable_numparse=True,
    )
    remarks = ["(m) measured; (e) estimated, for the NPU from the compiler's layer table"]
    remarks += _notes(rows, names) + _conditions(rows)
    layers = [f"```\n{row.layers.strip()}\n```" for row in rows if row.layers]
    return "\n\n".join([table, "\n".join(f"- {safe(remark)}" for remark in remarks), *layers])


def as_csv(rows: list[Row]) -> str:
    figures = [f"{name}{part}" for name in _present(rows) for part in ("", "_source", "_note")]
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    writer.writerow([*_HEADING, *figures])
    for row in map(Row.flat, rows):
        writer.writerow(_inert(row.get(name)) for name in (*_HEADING, *figures))
    return buffer.getvalue()


def save(rows: list[Row], folder: Path) -> None:
    """Write the rows in every format. The plot needs matplotlib, which a board does not get."""
    texts = {"json": as_json(rows), "md": as_text(rows, markdown=True) + "\n", "csv": as_csv(rows)}
    for kind, text in texts.items():
        write_atomically(folder / FILES[kind], text.encode())
    if find_spec("matplotlib"):
        from irsr.benchmarks.plots import table5_plot

        write_atomically(folder / FILES["png"], table5_plot(rows))


def _present(rows: list[Row]) -> list[str]:
    return [name for name in LABELS if any(name in row.figures for row in rows)]


def _cell(figure: Figure | None) -> str:
    if not (figure and figure.source) or (value := figure.value) is None:
        return ""
    return f"{value:{'.0f' if abs(value) >= 100 else '#.3g'}} ({figure.source[0]})"


def _notes(rows: list[Row], names: list[str]) -> list[str]:
    """Each method or reason once, under the first figure that has it."""
    notes: dict[str, str] = {}
    for name in names:
        for row in rows:
            if (figure := row.figures.get(name)) and (note := figure.note):
                label = LABELS[name].split(",")[0].strip()
                state = " is empty" if figure.value is None else ""
                notes.setdefault(state + note, f"{label}{state}: {note}")
    return list(notes.values())


def _conditions(rows: list[Row]) -> list[str]:
    def shown(value: Any) -> str:
        if isinstance(value, Spread):
            low, high = value.lowest, value.highest
            return f"{low:g}" if low == high else f"{low:g} to {high:g}"
        return {True: "yes", False: "no"}.get(value, value)

    texts = ["; ".join(f"{k}: {shown(v)}" for k, v in row.conditions.items()) for row in rows]
    if len(set(texts)) == 1:
        return texts[:1]
    return [f"at {row.size}, {text}" for row, text in zip(rows, texts)]


def _inert(value: object) -> object:
    """A model is named after its file, and a spreadsheet must not run that name as a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
