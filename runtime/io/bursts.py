"""Bursts on disk: a folder of frames, a TIFF of several pages, or a PROBA-V scene."""

from __future__ import annotations

from itertools import chain
from pathlib import Path

import numpy as np

from irsr.runtime.contract import Contract
from irsr.runtime.io.images import find_images, read_frames, read_pages
from irsr.runtime.io.page import Page
from irsr.runtime.limits import check_burst_size
from irsr.runtime.stages.bursts import taken


def scene_frames(folder: Path) -> list[Path]:
    """List a PROBA-V scene's low-resolution frames. Masks and the truth lie beside them."""
    return [path for path in find_images(folder) if path.name.startswith("LR")]


def read_burst(
    source: Path, contract: Contract, *, quiet: bool = False, band: int | None = None
) -> list[Page]:
    """Read the frames that the model takes, the reference first."""
    paths = (scene_frames(source) or find_images(source)) if source.is_dir() else [source]
    chosen = "first"
    masks = {path: path.with_name(path.name.replace("LR", "QM", 1)) for path in paths}
    if all(mask != path and mask.exists() for path, mask in masks.items()):
        paths.sort(key=lambda path: -np.count_nonzero(read_frames(masks[path])[0]))
        chosen = "clearest"
    paths = taken(paths, contract, None if quiet else chosen)
    pages: list[Page] = []
    for page in chain.from_iterable(read_pages(path, band) for path in paths):
        pages.append(page)
        check_burst_size(max(len(paths), len(pages)), pages[0].frame)
    return pages
