"""A data folder as named sources: each of its subfolders is one, usually one camera."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from irsr.runtime.arrays import Frame
from irsr.runtime.io.images import find_images, read_pages


def find_sources(folder: Path) -> dict[str, list[Path]]:
    """Group a folder's files by subfolder. Those that lie directly in it form the source '.'."""
    sources: dict[str, list[Path]] = {}
    for path in find_images(folder, recursive=True):
        *subfolders, _ = path.relative_to(folder).parts
        sources.setdefault(subfolders[0] if subfolders else ".", []).append(path)
    return sources


def read_measurements(path: Path) -> Iterator[Frame]:
    """Read a file's frames, with every pixel that holds no data as NaN."""
    return (page.measurements() for page in read_pages(path))
