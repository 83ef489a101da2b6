"""Bursts on disk: a folder of frames, a TIFF of several pages, or a PROBA-V scene."""

from __future__ import annotations

import logging
from itertools import chain
from pathlib import Path

import numpy as np

from irsr.runtime.contract import Contract
from irsr.runtime.formats.page import Page
from irsr.runtime.images import find_images, read_frames, read_pages
from irsr.runtime.limits import check_burst_size

_log = logging.getLogger(__name__)


def scene_frames(folder: Path) -> list[Path]:
    """In a PROBA-V scene, the low-resolution frames. Masks and the truth lie beside them."""
    return [path for path in find_images(folder) if path.name.startswith("LR")]


def read_burst(source: Path, contract: Contract, *, quiet: bool = False) -> list[Page]:
    paths = (scene_frames(source) or find_images(source)) if source.is_dir() else [source]
    chosen = "first"
    masks = {path: path.with_name(path.name.replace("LR", "QM", 1)) for path in paths}
    if all(mask != path and mask.exists() for path, mask in masks.items()):
        paths.sort(key=lambda path: -np.count_nonzero(read_frames(masks[path])[0]))
        chosen = "clearest"
    if len(paths) > contract.frames and not contract.any_frames:
        if not quiet:
            _log.warning(
                "%s: using the %s %d of %d frames", source, chosen, contract.frames, len(paths)
            )
        paths = paths[: contract.frames]
    pages: list[Page] = []
    for page in chain.from_iterable(map(read_pages, paths)):
        pages.append(page)
        check_burst_size(max(len(paths), len(pages)), pages[0].frame)
    return pages
