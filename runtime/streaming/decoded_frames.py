"""From a frame that PyAV has decoded to one upright channel, with its values unchanged."""

from __future__ import annotations

import re

import cv2
import numpy as np
from av import VideoFrame
from av.video.reformatter import ColorRange

from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Size
from irsr.runtime.errors import FrameError
from irsr.runtime.io.pictures import COLOUR_PROBLEM, colourfulness
from irsr.runtime.limits import check_frame_size
from irsr.runtime.streaming.layouts import Layout

# The pixel formats whose first plane is the grey picture, in whole numbers.
_PLANAR = re.compile(r"(gray|yuv[aj]?\d{3}p|gbra?p)((9|1[0246])[lb]e)?")
_TINT, _MOST_TINTED = 24, 0.1  # a gimbal may write over its picture in colour


def picture(frame: VideoFrame, layout: Layout | None) -> Frame:
    """Return the frame as 8- or 16-bit grey. With a layout, only the rows that are its picture."""
    size = Size(frame.width, frame.height)
    check_frame_size(size)
    return _upright(_cut_out(frame, size, layout) if layout else _grey(frame), frame)


def _grey(frame: VideoFrame) -> Frame:
    name = frame.format.name
    is_deep, is_planar = _is_deep(frame), _PLANAR.fullmatch(name)
    if is_deep and not is_planar:
        raise FrameError(f"its pixel format, {name}, is not planar grey, YUV or RGB of 8-16 bits")
    if not name.startswith("gray"):
        colours = frame.to_ndarray(format="bgr24")
        if np.mean(colourfulness(colours[::8, ::8]) > _TINT) > _MOST_TINTED:
            raise FrameError(COLOUR_PROBLEM)
        # Some versions of PyAV would stretch a picture that already has the full range.
        if not (is_deep or (is_planar and frame.color_range == ColorRange.JPEG)):
            return cv2.cvtColor(colours, cv2.COLOR_BGR2GRAY)
    return _first_plane(frame, 2 if is_deep else 1)


def _cut_out(frame: VideoFrame, size: Size, layout: Layout) -> Frame:
    """Take the picture from a frame that was stored as its camera sent it, or already cut."""
    name = frame.format.name
    is_disguised = (layout.disguise, layout.size, name) == ("YUYV", size, "yuyv422")
    has_depth = is_disguised or _is_deep(frame) == (layout.format == "gray16le")
    if not (has_depth and size in (layout.size, layout.picture_size)):
        raise FrameError(
            f"it holds {size} {name}, not the {layout.size} {layout.format} of --preset or --size"
        )
    sent = _first_plane(frame, 2) if is_disguised else _grey(frame)
    return layout.decode(sent) if size == layout.size else sent


def _is_deep(frame: VideoFrame) -> bool:
    return frame.format.components[0].bits > 8


def _first_plane(frame: VideoFrame, pixel_bytes: int) -> Frame:
    """Read the plane as it is stored, since any conversion to 16 bits would scale the counts."""
    plane, order = frame.planes[0], ">" if frame.format.is_big_endian else "<"
    rows = np.frombuffer(plane, np.uint8).reshape(frame.height, -1)
    rows = rows[:: -1 if plane.line_size < 0 else 1, : frame.width * pixel_bytes]
    return rows.copy().view(f"{order}u{pixel_bytes}").astype(f"u{pixel_bytes}", copy=False)


def _upright(grey: Frame, frame: VideoFrame) -> Frame:
    """Turn and mirror the picture as a player would, to the nearest quarter turn."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return grey
    # The matrix takes (x, y) to (ax + cy, bx + dy).
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    grey, across, down = (grey.T, c, b) if abs(b) > abs(a) else (grey, a, d)
    return np.ascontiguousarray(grey[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1])
