"""The plots, as PNG files."""

from __future__ import annotations

import io
from collections.abc import Iterable

from matplotlib.figure import Figure

from irsr.benchmarks.rows import LABELS, Row
from irsr.runtime.io.ownership import marked_png

_COLOURS = {"measured": "#1f6fb2", "estimated": "#e0a040"}


def table5_plot(rows: list[Row]) -> bytes:
    """Draw time, memory, traffic and power by size, as a PNG."""
    figure = Figure(figsize=(13, 3.6), layout="constrained")
    models = dict.fromkeys(f"{row.model} {row.precision.upper()}" for row in rows)
    figure.suptitle(", ".join(models), parse_math=False)
    for axes, name in zip(figure.subplots(1, 4), ("npu_ms", "memory_mb", "traffic_mb", "power_w")):
        cells = list(enumerate(row.figures.get(name) for row in rows))
        for source, colour in _COLOURS.items():
            bars = {i: cell.value or 0 for i, cell in cells if cell and cell.source == source}
            if bars:
                drawn = axes.bar(list(bars), list(bars.values()), color=colour, label=source)
                axes.bar_label(drawn, fmt="%.3g")
                axes.legend(loc="upper left")
        if not axes.containers:
            axes.text(0.5, 0.5, "not measured", ha="center", transform=axes.transAxes)
            axes.set_yticks([])
        axes.set(title=LABELS[name], xlim=(-0.6, len(rows) - 0.4))
        axes.set_xticks(range(len(rows)), [row.size for row in rows], fontsize=8)
    return _png(figure)


def quality_plot(points: Iterable[tuple[str, str, str, float, float]]) -> bytes:
    """Draw quality against time. A point has a model, a route, a precision, ms and dB."""
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    colours: dict[str, str] = {}
    for model, route, precision, milliseconds, gain in points:
        label = None if model in colours else model
        colour = colours.setdefault(model, f"C{len(colours)}")
        fill = colour if route == "irsr" else "none"
        axes.plot(milliseconds, gain, "o", color=colour, markerfacecolor=fill, label=label)
        place = (milliseconds, gain), (6, -3)
        axes.annotate(precision.upper(), *place, textcoords="offset points", fontsize=8)
    axes.legend(loc="lower left")
    axes.set_xlabel("Estimated NPU time at 640x512, ms (hollow: the stock route)")
    axes.set_ylabel("Measured dB over bicubic")
    axes.margins(0.15)
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    return _png(figure)


def reliability_plot(sources: dict[str, dict[int, float]]) -> bytes:
    """Draw each source's share of pixels within each interval. The diagonal is perfect."""
    figure = Figure(figsize=(4.6, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 100], [0, 100], "--", color="#888")
    lines = [axes.plot(list(c), [100 * v for v in c.values()], ".-")[0] for c in sources.values()]
    for text in axes.legend(lines, list(sources)).get_texts():
        text.set_parse_math(False)
    axes.set(xlabel="Stated interval, %", ylabel="Pixels within it, %", aspect="equal")
    return _png(figure)


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, metadata={"Software": None})
    return marked_png(buffer.getvalue())
