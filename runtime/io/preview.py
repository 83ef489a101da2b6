"""Frames side by side as a picture for people. Nothing here is a measurement."""

from __future__ import annotations

import cv2
import numpy as np

from irsr.runtime.arrays import Frame, resize
from irsr.runtime.contract import Size
from irsr.runtime.io.ownership import marked_png
from irsr.runtime.io.page import Page

_CAPTION_HEIGHT, _GAP = 34, 6
_SMALLEST_PANEL, _LARGEST_PANEL = 960, 2048


def shown_part(size: Size, scale: int) -> tuple[slice, slice]:
    """Return the rows and columns in the middle of a frame that its preview has room for."""
    lengths = [(side, min(side, _LARGEST_PANEL // scale)) for side in size]
    columns, rows = (slice((side - shown) // 2, (side + shown) // 2) for side, shown in lengths)
    return rows, columns


def beside_bicubic(page: Page, enlarged: Page) -> bytes:
    """Draw bicubic beside our result, as a PNG. It shows the middle of a large one, unshrunk."""
    scale = len(enlarged.frame) // len(page.frame)
    shown = shown_part(Size(*page.frame.shape[::-1]), scale)
    before, after = (
        each.crop(*(slice(k * s.start, k * s.stop) for s in shown)).measurements().astype(float)
        for each, k in ((page, 1), (enlarged, scale))
    )
    panels = {"bicubic": resize(before, scale, cv2.INTER_CUBIC), "irsr": after}
    return side_by_side(panels, after.shape[1] * max(1, _SMALLEST_PANEL // max(after.shape)))


def side_by_side(panels: dict[str, Frame], width: int) -> bytes:
    """Draw captioned frames on one colour scale, each `width` pixels wide, as a PNG."""
    first = next(iter(panels.values()))
    known = first[np.isfinite(first)]
    coldest, hottest = np.percentile(known if known.size else [0], [0.05, 99.95])
    pictures = []
    for caption, frame in panels.items():
        share = np.nan_to_num((frame - coldest) / (hottest - coldest or 1))
        levels = np.clip(255 * share, 0, 255).astype(np.uint8)
        size = width, width * frame.shape[0] // frame.shape[1]
        enlarged = cv2.resize(levels, size, interpolation=cv2.INTER_NEAREST)
        coloured = cv2.applyColorMap(enlarged, cv2.COLORMAP_INFERNO)
        picture = np.pad(coloured, ((_CAPTION_HEIGHT, 0), (0, _GAP), (0, 0)))
        white = 255, 255, 255
        cv2.putText(picture, caption, (8, 24), cv2.FONT_HERSHEY_SIMPLEX, 0.7, white, 1, cv2.LINE_AA)
        pictures.append(picture)
    return marked_png(cv2.imencode(".png", np.hstack(pictures)[:, :-_GAP])[1].tobytes())
