"""Video files and network streams, read through PyAV."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import FrameError
from irsr.runtime.streaming.decoded_frames import picture
from irsr.runtime.streaming.layouts import Layout
from irsr.runtime.streaming.protocol import Reading, Source, plausible_fps
from irsr.runtime.streaming.urls import public_name

# Seconds to open a stream, of which FFmpeg may spend five in watching it, and to read a frame.
_NETWORK_TIMEOUTS = 10.0, 5.0
# Before version 19, PyAV refuses a video whose title is not UTF-8 unless it is told otherwise.
_PYAV_VERSION = int(av.__version__.split(".")[0])
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if _PYAV_VERSION < 19 else {}
_log = logging.getLogger(__name__)


def open_video(path: Path, layout: Layout | None) -> Source:
    """Open a video file. `layout` is that of the camera whose frames it holds, if it needs one."""
    video = _Video(str(path.absolute()), str(path), layout)  # absolute, so `a:b` is no protocol
    return Source(
        video.name,
        video.frames_of_file(),
        video.fps,
        length=video.length or None,
        files=(path,),
        has_timestamps=True,
        reading=video.reading,
        calibration=layout.calibration if layout else None,
    )


def open_url(url: str) -> Source:
    """Open a network stream. No message or exception shows more of `url` than its host and port."""
    options = {"rtsp_flags": "prefer_tcp"}  # UDP loses packets, and so damages frames
    video = _Video(url, public_name(url), None, options=options, timeout=_NETWORK_TIMEOUTS)
    return Source(
        video.name,
        video.frames_until_lost(),
        video.fps,
        reopen=lambda: open_url(url),
        has_timestamps=True,
        reading=video.reading,
    )


class _Video:
    """The main video track of a file or a stream."""

    def __init__(self, place: str, name: str, layout: Layout | None, **options: Any) -> None:
        self.name, self.reading, self._layout = name, Reading(), layout
        try:
            self._container: InputContainer = av.open(place, "r", **options, **_ANY_TAGS)
        except av.FFmpegError as error:  # not chained, because its text holds the whole URL
            raise FrameError(f"{name} cannot be opened as a video: {error.strerror}") from None
        track = self._container.streams.best("video")
        if not (isinstance(track, av.VideoStream) and track.codec_context):
            self._container.close()
            raise FrameError(f"{name} cannot be opened as a video: it has no picture to decode")
        self._track = track
        self.fps = plausible_fps(float(track.guessed_rate or 0))
        self.stated_seconds = (self._container.duration or 0) / av.time_base
        if track.duration and track.time_base:  # the container's own counts any sound too
            self.stated_seconds = float(track.duration * track.time_base)
        self.length = track.frames or round(self.stated_seconds * self.fps)

    def frames_of_file(self) -> Iterator[Frame]:
        """Yield every frame, and warn if the file was cut short."""
        start = None
        try:
            for frame in self._frames():
                start = self.reading.timestamp if start is None else start
                yield frame
        except av.FFmpegError as error:
            raise FrameError(f"{self.name} cannot be read to its end: {error.strerror}") from None
        seconds = self.reading.timestamp + self.reading.duration - (start or 0)
        # Only a warning: for some containers the length is a guess.
        if seconds < 0.9 * self.stated_seconds:
            _log.warning(
                "irsr: %s ended after %.1f of its %.1f s", self.name, seconds, self.stated_seconds
            )

    def frames_until_lost(self) -> Iterator[Frame]:
        """Yield frames until the connection ends, fails or falls silent."""
        with suppress(av.FFmpegError):
            yield from self._frames()

    def _frames(self) -> Iterator[Frame]:
        with self._container:
            for packet in self._container.demux(self._track):
                for frame in self._decoded(packet):
                    self._note_time(frame)
                    if frame.is_corrupt:
                        self.reading.damaged += 1
                        continue
                    try:
                        grey = picture(frame, self._layout)
                    except FrameError as error:
                        raise FrameError(f"{self.name}: {error}") from None
                    yield grey

    def _decoded(self, packet: av.Packet[av.VideoStream]) -> list[av.VideoFrame]:
        """Decode a packet, or count it as damaged."""
        if not packet.is_corrupt:
            with suppress(av.InvalidDataError):
                return self._track.decode(packet)
        self.reading.damaged += 1
        return []

    def _note_time(self, frame: av.VideoFrame) -> None:
        reading, tick = self.reading, float(self._track.time_base or 0)
        # AVI stores no times of display, and FFmpeg's guesses at them can be out of order.
        ticks = frame.dts if self._container.format.name == "avi" else frame.pts
        reading.timestamp = reading.timestamp + reading.duration if ticks is None else ticks * tick
        reading.duration = frame.duration * tick or 1 / self.fps
