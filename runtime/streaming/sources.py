"""Where frames come from: a pipe, a video file, a folder, a camera or a network stream."""

from __future__ import annotations

import io
import itertools
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from irsr.runtime.arrays import Frame, cast_like
from irsr.runtime.errors import FrameError, IrsrError
from irsr.runtime.io.files import reading
from irsr.runtime.io.images import SUFFIXES, find_images, read_pages
from irsr.runtime.io.units import Calibration, Conversion
from irsr.runtime.limits import check_frame_size
from irsr.runtime.streaming.camera import open_camera
from irsr.runtime.streaming.decoding import open_url, open_video
from irsr.runtime.streaming.layouts import Layout
from irsr.runtime.streaming.protocol import Reading, Source, plausible_fps
from irsr.runtime.streaming.urls import is_url, may_be_url

__all__ = ["Source", "calibrated", "open_camera", "open_source"]

# How Matroska, MP4, AVI, NUT, Y4M, FLV, Ogg and ASF files begin. FFmpeg's own probe cannot tell
# a video from raw frames: it finds a format in almost any bytes.
_CONTAINER = re.compile(
    rb"\x1aE\xdf\xa3|.{4}(ftyp|moov|mdat|wide)|RIFF.{4}AVI |nut/multimedia|YUV4MPEG2|FLV\x01"
    rb"|OggS\0|0&\xb2u\x8ef",
    re.S,
)
_SUFFIXES_WITH_NO_SIGNATURE = ".ts .mts .m2ts .mpg .mpeg .h264 .264 .h265 .265 .hevc .mjpeg .mjpg"


def open_source(place: str, layout: Layout | None = None) -> Source:
    """Open `-` for stdin, a device, a URL, raw frames, a video, any file of frames or a folder."""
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
        return _file_source(place, tuple(find_images(path)) if path.is_dir() else (path,))
    if layout and not _is_video_file(path):
        return _raw_source(place, layout)
    return open_video(path, layout)


def calibrated(source: Source, conversion: Conversion) -> Source:
    """Return a source whose calibration gives the degrees that are asked for, or refuse it.

    A frame of a file with other constants than the first is put into the first one's counts.
    """

    def adjusted(calibration: Calibration | None) -> Calibration:
        with reading(source.name):
            return conversion.adjusted(calibration)

    def frames() -> Iterator[Frame]:
        for frame in source.frames:
            if (own := adjusted(source.reading.calibration)) == first:
                yield frame
            else:
                counts = first.counts(own.degrees(frame, "kelvin"), "kelvin")
                yield cast_like(np.nan_to_num(counts), frame)

    first = adjusted(source.calibration)
    has_own = source.reading.calibration is not None
    return replace(source, calibration=first, frames=frames() if has_own else source.frames)


def _file_source(name: str, files: tuple[Path, ...]) -> Source:
    pages = itertools.chain.from_iterable(map(read_pages, files))
    first = next(pages)
    state = Reading(calibration=first.calibration)

    def frames() -> Iterator[Frame]:
        for page in itertools.chain([first], pages):
            state.calibration = page.calibration
            yield page.frame

    return Source(
        name,
        frames(),
        plausible_fps(first.fps),
        length=None if files[1:] else first.file_pages,
        files=files,
        reading=state,
        calibration=first.calibration,
    )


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

    files = (Path("/dev/stdin" if place == "-" else place),)
    return Source(name, frames(), layout.fps, files=files, calibration=layout.calibration)
