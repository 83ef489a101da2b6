"""One video file, written through PyAV so that it plays however it ends."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO, cast

import av

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import IrsrError

_KEY_FRAME_SECONDS = 2
_LATEST_SECONDS = 0.1  # how far a frame may be put off because its own tick is taken
_HEADER_BYTES = 4096
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class VideoFormat:
    """A container with its codec. Their options send each frame to the disk as the next comes."""

    container: str
    container_options: dict[str, str]
    codec: str
    codec_options: dict[str, str]
    #: The pixel formats that it takes, each with the one that it stores. The last holds colour.
    pixel_formats: dict[str, str]
    #: The steps to a second in which it counts time. None if it has one step for each frame.
    ticks_per_second: int | None
    #: The most ticks that it can put between two frames.
    longest_pause: float = math.inf

    def pixel_format_for(self, wanted: str) -> str:
        """Return the pixel format in which to hand over a picture that is `wanted`."""
        return wanted if wanted in self.pixel_formats else list(self.pixel_formats)[-1]


FORMATS = {
    ".mkv": VideoFormat(
        "matroska",
        {"cluster_size_limit": "0"},
        "ffv1",
        {"g": "1"},
        {"gray16le": "gray16le", "gray": "gray", "rgb24": "bgr0"},
        ticks_per_second=1000,
    ),
    ".mp4": VideoFormat(
        "mp4",
        # In fragments while it is written, and an ordinary MP4 once it is closed.
        {"movflags": "frag_every_frame+hybrid_fragmented"},
        "libx264",
        {
            **{"crf": "18", "preset": "superfast", "tune": "zerolatency"},
            **{"colorspace": "smpte170m", "color_range": "tv"},  # as `Palette.nv12` gives them
        },
        {"nv12": "yuv420p"},
        ticks_per_second=90_000,
        longest_pause=2**30,
    ),
    ".avi": VideoFormat(
        "avi",
        {},
        "mjpeg",
        {"qmin": "2", "qmax": "2"},
        {"gray": "yuvj420p", "rgb24": "yuvj420p"},
        ticks_per_second=None,
        longest_pause=50_000,
    ),
}


class VideoFile:
    """Encodes pictures of one size into `file`, which must be empty, and closes it."""

    def __init__(self, file: BinaryIO, video_format: VideoFormat, fps: float) -> None:
        self._file, self._format = file, video_format
        self._rate = Fraction(fps).limit_denominator(1001) or Fraction(1, 1001)
        self._tick = 1 / Fraction(video_format.ticks_per_second or self._rate)
        self._last_tick, self._end_tick, self._left_out = -1, 0, 0
        self._track: av.VideoStream | None = None
        self._failed = False
        # By its descriptor, so that no other file can take its place. Given the Python object,
        # PyAV would call back into Python, and lose any Ctrl-C that came there.
        self._container = av.open(
            f"/dev/fd/{file.fileno()}",
            "w",
            video_format.container,
            container_options={"flush_packets": "1", **video_format.container_options},
        )

    def can_reach(self, seconds: float) -> bool:
        """Return whether the format can hold the pause from the last frame until `seconds`."""
        return seconds / self._tick - self._last_tick <= self._format.longest_pause

    def write(self, picture: Frame, pixel_format: str, seconds: float, duration: float) -> None:
        """Add a picture, `seconds` after the start. It lasts for `duration` if it is the last."""
        due = round(seconds / self._tick)
        tick = max(due, self._last_tick + 1)
        if (tick - due) * self._tick > _LATEST_SECONDS and not self._format.ticks_per_second:
            self._left_out += 1
            return
        frame = av.VideoFrame.from_ndarray(picture, pixel_format)
        frame.pts, frame.time_base = tick, self._tick
        self._last_tick, self._end_tick = tick, round((seconds + duration) / self._tick)
        with self._reporting_failure():
            self._track = self._track or self._add_track(frame)
            # None of these encoders holds a frame back, so the packets are this picture's.
            for packet in self._track.encode(frame):
                packet.duration = max(1, self._end_tick - tick)
                self._container.mux(packet)

    def close(self) -> None:
        """Finish the file. If that fails, it is left as it was, and still plays."""
        # A failure after an earlier one only follows from it.
        quiet = suppress(IrsrError) if self._failed else nullcontext()
        with self._file, quiet, self._reporting_failure(), self._undone_on_failure():
            self._hold_last_frame()
            self._container.close()
            os.fsync(self._file.fileno())  # some file systems report a full disk only here
        if self._left_out:
            _log.warning(
                "irsr: %s left out %d frames that came faster than its fixed rate: "
                "a .mkv or an .mp4 keeps them all",
                *(self._file.name, self._left_out),
            )

    def _add_track(self, first: av.VideoFrame) -> av.VideoStream:
        options = {"g": str(math.ceil(_KEY_FRAME_SECONDS * self._rate))}
        options |= self._format.codec_options
        track = self._container.add_stream(self._format.codec, self._rate, options)
        track = cast(av.VideoStream, track)
        encoder = track.codec_context
        encoder.width, encoder.height = first.width, first.height
        encoder.pix_fmt = self._format.pixel_formats[first.format.name]
        track.time_base = encoder.time_base = self._tick
        return track

    def _hold_last_frame(self) -> None:
        """A format with a fixed rate stores no durations, but takes an empty frame as a repeat."""
        last = int(min(self._end_tick - 1, self._last_tick + self._format.longest_pause))
        if self._track and not self._format.ticks_per_second and last > self._last_tick:
            repeat = av.Packet()
            repeat.stream, repeat.time_base = self._track, self._tick
            repeat.pts = repeat.dts = last
            self._container.mux(repeat)

    @contextmanager
    def _reporting_failure(self) -> Iterator[None]:
        try:
            yield
        except (av.FFmpegError, OSError) as error:
            self._failed = True
            status = os.fstat(self._file.fileno())
            if status.st_nlink and not status.st_size:
                # Or a service on a full disk would leave an empty file each time that it restarts.
                Path(self._file.name).unlink()
            raise IrsrError(f"cannot write {self._file.name}: {error.strerror}") from error

    @contextmanager
    def _undone_on_failure(self) -> Iterator[None]:
        """FFmpeg 7 hides an MP4's fragments before it writes the index, which may not fit."""
        descriptor = self._file.fileno()
        header, length = os.pread(descriptor, _HEADER_BYTES, 0), os.fstat(descriptor).st_size
        try:
            yield
        except av.FFmpegError:
            os.ftruncate(descriptor, length)
            os.pwrite(descriptor, header, 0)
            raise
