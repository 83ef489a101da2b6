"""Where frames come from: a pipe, a video file, a folder, a camera or a network stream."""

from __future__ import annotations

import io
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import FrameError, IrsrError
from irsr.runtime.io.images import SUFFIXES, find_images, read_pages
from irsr.runtime.limits import check_frame_size
from irsr.runtime.streaming.camera import open_camera
from irsr.runtime.streaming.decoding import open_url, open_video
from irsr.runtime.streaming.layouts import Layout
from irsr.runtime.streaming.protocol import Source
from irsr.runtime.streaming.urls import is_url, may_be_url

__all__ = ["Source", "open_camera", "open_source"]

# How Matroska, MP4, AVI, NUT, Y4M, FLV, Ogg and ASF files begin. FFmpeg's own probe cannot tell
# a video from raw frames: it finds a format in almost any bytes.
_CONTAINER = re.compile(
    rb"\x1aE\xdf\xa3|.{4}(ftyp|moov|mdat|wide)|RIFF.{4}AVI |nut/multimedia|YUV4MPEG2|FLV\x01"
    rb"|OggS\0|0&\xb2u\x8ef",
    re.S,
)
_SUFFIXES_WITH_NO_SIGNATURE = ".ts .mts .m2ts .mpg .mpeg .h264 .264 .h265 .265 .hevc .mjpeg .mjpg"


def open_source(place: str, layout: Layout | None = None) -> Source:
    """Open `-` for stdin, a device, a URL, a file of raw frames, a video, an image or a folder."""
    if layout:
        check_frame_size(layout.size)
    if place == "-":
        if not layout:
            raise IrsrError("raw frames on stdin need --preset, or --size and --input-format")
        return _raw_source(place, layout)
    if is_url(place):
        _refuse_layout(layout)
        return open_url(place)
    path = Path(place)
    if not os.path.exists(place):  # noqa: PTH110 (Path's own can raise, and so show a password)
        if may_be_url(place):
            raise FrameError("the source is neither a file nor a URL such as rtsp://HOST:PORT/PATH")
        raise FrameError(f"{place} is missing")
    if path.is_char_device():
        return open_camera(place, layout)
    if path.is_dir() or path.suffix.lower() in SUFFIXES:
        _refuse_layout(layout)
        files = tuple(find_images(path)) if path.is_dir() else (path,)
        frames = (page.frame for file in files for page in read_pages(file))
        return Source(place, frames, files=files)
    if layout and not _is_video_file(path):
        return _raw_source(place, layout)
    return open_video(path, layout)


def _refuse_layout(layout: Layout | None) -> None:
    if layout:
        raise IrsrError(
            "--preset, --size and --input-format are for a device, raw frames or a video file"
        )


def _is_video_file(path: Path) -> bool:
    if not path.is_file():  # what is read from a named pipe is gone
        return False
    with path.open("rb") as file:
        has_signature = bool(_CONTAINER.match(file.read(16)))
    return has_signature or path.suffix.lower() in _SUFFIXES_WITH_NO_SIGNATURE.split()


def _raw_source(place: str, layout: Layout) -> Source:
    name = "stdin" if place == "-" else place

    def frames() -> Iterator[Frame]:
        # Unbuffered: Python cannot exit while another thread waits on a buffered stdin.
        with io.FileIO(os.dup(0) if place == "-" else place) as pipe:
            for number in itertools.count():
                sent, filled = np.empty(layout.frame_bytes, np.uint8), 0
                while filled < len(sent) and (count := pipe.readinto(sent[filled:].data)):
                    filled += count
                if not filled:
                    return
                if not number and _CONTAINER.match(sent[:filled].tobytes()):
                    raise FrameError(
                        f"{name} holds a video file, not raw frames: give the file's own name"
                    )
                if filled < len(sent):
                    raise FrameError(
                        f"{name} ended {filled} bytes into a frame of {len(sent)}: "
                        f"check that it holds {layout.size} frames of {layout.format}"
                    )
                yield layout.decode(sent)

    return Source(
        name, frames(), layout.fps, files=(Path("/dev/stdin" if place == "-" else place),)
    )
