"""ESRI's ASCII grid: a header that places a map, and then its values."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from irsr.runtime.contract import Size
from irsr.runtime.errors import FrameError
from irsr.runtime.io import placement
from irsr.runtime.io.page import Page
from irsr.runtime.io.tags import Tags, blaming_tags
from irsr.runtime.io.writers import write_grid
from irsr.runtime.limits import check_frame_size

_FIELD = re.compile(
    r"\s*(ncols|nrows|[xy]ll(?:corner|center)|cellsize|d[xy]|nodata_value)\s+(\S+)\s*", re.I
)
_LONGEST_HEADER = 20  # lines, with blank ones
_USUAL_MARKER = -9999


def _header(lines: list[str]) -> tuple[dict[str, str], int]:
    """The fields, and the number of lines up to the last of them."""
    found = enumerate(map(_FIELD.fullmatch, lines[:_LONGEST_HEADER]), 1)
    fields = {number: match for number, match in found if match}
    return {f[1].lower(): f[2].replace(",", ".") for f in fields.values()}, max(fields, default=0)


def is_ascii_grid(lines: list[str]) -> bool:
    """Return whether text opens with ESRI's header."""
    return {"ncols", "nrows"} <= _header(lines)[0].keys()


def read_ascii_grid(lines: list[str]) -> Page:
    """Read a grid as float32, with its placement and its marker. Rows may be wrapped."""
    header, length = _header(lines)
    size = Size(int(header["ncols"]), int(header["nrows"]))
    check_frame_size(size)
    cells = (line.lower().replace(",", ".").replace("null", "nan") for line in lines[length:])
    values = np.concatenate([np.array(line.split(), np.float32) for line in ("", *cells)])
    if len(values) != size.width * size.height:
        raise FrameError(
            f"its header states {size} values, and it holds {len(values)}: export the grid again"
        )
    try:
        across, down = (float(header.get(name) or header["cellsize"]) for name in ("dx", "dy"))
        left, bottom = (
            float(header.get(f"{axis}llcorner") or float(header[f"{axis}llcenter"]) - step / 2)
            for axis, step in (("x", across), ("y", down))
        )
    except KeyError:
        raise FrameError("its ESRI header needs xllcorner, yllcorner and cellsize") from None
    transform = np.array([[across, 0, left], [0, -down, bottom + size.height * down]])
    tags = Tags(placement.with_transform({}, transform), width=size.width)
    if marker := header.get("nodata_value"):
        tags = tags.with_no_data(float(marker.lower().replace("null", "nan")))
    return Page(values.reshape(size[::-1]), replace(tags, from_ascii_grid=True))


def write_ascii_grid(file: BinaryIO, page: Page) -> None:
    """Write a map that has north at the top. A frame with no placement gets cells of 1."""
    frame, (rows, columns) = page.frame, page.frame.shape
    with blaming_tags():
        transform = placement.transform_of(page.tags.main)
    if transform is None:
        transform = np.array([[1, 0, 0], [0, -1, rows]])
    if not placement.is_north_up(transform):
        raise FrameError("an ESRI ASCII grid cannot hold a turned map: write a .tiff")
    (across, _, left), (_, down, top) = transform.tolist()
    header = {"ncols": columns, "nrows": rows, "xllcorner": left, "yllcorner": top + rows * down}
    header |= {"cellsize": across} if across == -down else {"dx": across, "dy": -down}
    missing, marker = np.isnan(page.measurements()), page.tags.no_data
    if marker is not None or missing.any():
        marker = _USUAL_MARKER if marker is None or np.isnan(marker) else marker
        frame = frame if frame.dtype.kind == "f" else frame.astype(np.int64)
        header["NODATA_value"] = stored = frame.dtype.type(marker)
        frame = np.where(missing, stored, frame)
    file.write("".join(f"{name} {value!s}\n" for name, value in header.items()).encode())
    write_grid(file, Page(frame), " ")
