"""Where frames come from: a pipe, a video file, a folder, a camera or a network stream."""

from __future__ import annotations

import io
import logging
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.contract import Size
from irsr.runtime.errors import FrameError, IrsrError
from irsr.runtime.formats.pictures import COLOUR_PROBLEM, colourfulness
from irsr.runtime.images import SUFFIXES, find_images, read_pages
from irsr.runtime.limits import check_frame_size
from irsr.runtime.streaming.layouts import Layout

DEFAULT_FPS = 30.0
_NETWORK_TIMEOUT_MS = 5000
# ffmpeg's codes for 16-bit grey, and for the formats that have 8 bits to a channel.
_GREY_16 = b"Y1\0\x10"
_EIGHT_BITS = re.compile(
    rb"I420|Y4[12]B|4(40|44)P|YUV9|NV(12|21)|YUY2|UYVY|Y800|PAL\x08|(RGB|BGR)[\x18A\0]|[A\0](RGB|BGR)"
    rb"|[YG][34].\x08",
    re.S,
)
_TINT, _MOST_TINTED = 24, 0.1  # a gimbal may write over its picture in colour
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    #: For messages. It holds no password.
    name: str
    frames: Iterator[Frame]
    fps: float = DEFAULT_FPS
    #: For a live source: opens it again, once its frames have stopped.
    reopen: Callable[[], Source] | None = None
    #: How many frames there are, if that is known.
    length: int | None = None
    files: tuple[Path, ...] = ()


def open_source(place: str, layout: Layout | None = None) -> Source:
    """`place` is `-` for stdin, a device, a URL, a video file, an image file or a folder."""
    path = Path(place)
    if "://" not in place and place != "-" and not path.exists():
        raise FrameError(f"{place} is missing")
    if place != "-" and path.is_char_device():
        return open_camera(place, layout)
    if layout and "://" not in place and not path.is_dir():
        check_frame_size(layout.size)
        return _raw_source(place, layout)
    if layout:
        raise IrsrError("--preset, --size and --input-format are for a device or raw frames")
    if place == "-":
        raise IrsrError("raw frames on stdin need --preset, or --size and --input-format")
    if "://" in place:
        return _network_source(place)
    if path.is_dir() or path.suffix.lower() in SUFFIXES:
        files = tuple(find_images(path)) if path.is_dir() else (path,)
        frames = (page.frame for file in files for page in read_pages(file))
        return Source(place, frames, files=files)
    return _video_source(path)


def _raw_source(place: str, layout: Layout) -> Source:
    name = "stdin" if place == "-" else place

    def frames() -> Iterator[Frame]:
        # Unbuffered: Python cannot exit while another thread waits on a buffered stdin.
        with io.FileIO(os.dup(0) if place == "-" else place) as pipe:
            while True:
                sent, filled = np.empty(layout.frame_bytes, np.uint8), 0
                while filled < len(sent) and (count := pipe.readinto(sent[filled:].data)):
                    filled += count
                if not filled:
                    return
                if filled < len(sent):
                    raise FrameError(
                        f"{name} ended {filled} bytes into a frame of {len(sent)}: "
                        f"check that it holds {layout.size} frames of {layout.format}"
                    )
                yield layout.decode(sent)

    return Source(
        name, frames(), layout.fps, files=(Path("/dev/stdin" if place == "-" else place),)
    )


def open_camera(device: str, layout: Layout | None) -> Source:
    """Through V4L2 in raw mode. With no layout it asks for 16 bits, at the size that it has now."""
    capture = cv2.VideoCapture(device, cv2.CAP_V4L2)
    if not capture.isOpened():
        raise FrameError(f"{device} is busy, or is not a camera that you may open")
    sides = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
    wanted = layout or Layout(Size(*(round(capture.get(side)) for side in sides)))
    capture.set(cv2.CAP_PROP_FOURCC, cv2.VideoWriter.fourcc(*wanted.fourcc))
    for side, length in zip(sides, wanted.size):
        capture.set(side, length)
    capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)  # or OpenCV keeps only the top 8 bits
    # A driver that lacks a mode picks another, and reports no error.
    size = Size(*(round(capture.get(side)) for side in sides))
    fourcc = _code(capture, cv2.CAP_PROP_FOURCC).decode("latin-1")
    if (size, fourcc) != (wanted.size, wanted.fourcc):
        capture.release()
        raise FrameError(
            f"{device} gives {size} {fourcc!r} where {wanted.size} {wanted.fourcc!r} was asked "
            "for: `v4l2-ctl --list-formats-ext` lists its modes, for --preset or --size"
        )

    def decode(sent: Frame) -> Frame:
        if sent.nbytes != wanted.frame_bytes:
            raise FrameError(f"{device} sent {sent.nbytes} bytes, not {wanted.frame_bytes}")
        return wanted.decode(sent)

    frames = map(decode, _captured(capture))
    return Source(device, frames, _fps(capture, wanted.fps), lambda: open_camera(device, wanted))


def _network_source(url: str) -> Source:
    name = re.sub(r"(?<=://).*@|\?.*", "", url)
    timeouts = cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, cv2.CAP_PROP_READ_TIMEOUT_MSEC
    options = [each for timeout in timeouts for each in (timeout, _NETWORK_TIMEOUT_MS)]
    # Each further decoding thread would hold back a frame.
    capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG, [*options, cv2.CAP_PROP_N_THREADS, 1])
    return Source(name, _decoded(capture, name), _fps(capture), lambda: _network_source(url))


def _video_source(path: Path) -> Source:
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)  # so that `a:b` is no protocol
    decoded, length = _decoded(capture, str(path)), round(capture.get(cv2.CAP_PROP_FRAME_COUNT))

    def frames() -> Iterator[Frame]:
        count = 0
        for count, frame in enumerate(decoded, 1):  # noqa: B007
            yield frame
        if count < 0.9 * length:  # only a warning: for some containers the length is a guess
            _log.warning("irsr: %s ended after %d of its %d frames", path, count, length)

    return Source(str(path), frames(), _fps(capture), None, length if length > 0 else None, (path,))


def _decoded(capture: cv2.VideoCapture, name: str) -> Iterator[Frame]:
    if not capture.isOpened():
        raise FrameError(f"{name} cannot be opened as a video")
    sides = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
    check_frame_size(Size(*(round(capture.get(side)) for side in sides)))
    pixel_format = _code(capture, cv2.CAP_PROP_CODEC_PIXEL_FORMAT)
    if pixel_format == _GREY_16:
        capture.set(cv2.CAP_PROP_CONVERT_RGB, 0)
        return _captured(capture)
    if not _EIGHT_BITS.fullmatch(pixel_format):
        raise FrameError(
            f"{name} is in a form that OpenCV would cut down to 8 bits: "
            "pipe it in with `ffmpeg -i FILE -f rawvideo -pix_fmt gray16le -`"
        )

    def grey(picture: Frame) -> Frame:
        if np.mean(colourfulness(picture[::8, ::8]) > _TINT) > _MOST_TINTED:
            raise FrameError(f"{name}: {COLOUR_PROBLEM}")
        return cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)

    return map(grey, _captured(capture))


def _captured(capture: cv2.VideoCapture) -> Iterator[Frame]:
    try:
        while (picture := capture.read()[1]) is not None:
            yield picture
    finally:
        capture.release()


def _code(capture: cv2.VideoCapture, name: int) -> bytes:
    return (int(capture.get(name)) & 0xFFFFFFFF).to_bytes(4, "little")


def _fps(capture: cv2.VideoCapture, otherwise: float = DEFAULT_FPS) -> float:
    stated = capture.get(cv2.CAP_PROP_FPS)
    return stated if 0 < stated <= 1000 else otherwise
