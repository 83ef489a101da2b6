"""Raw capture through the kernel's V4L2 interface, as linux/videodev2.h defines it.

OpenCV cannot serve here: it passes on neither a frame's length nor the driver's error flag, so a
damaged frame comes out looking whole, with part of an older one in it.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import io
import mmap
import os
import select
from contextlib import ExitStack, suppress
from ctypes import Structure, c_int, c_long, c_uint32, c_ulong
from typing import NamedTuple

from irsr.runtime.contract import Size

# Each ioctl's direction, letter and number. Its code also holds the size of its argument.
_READ, _WRITE = 2 << 30 | ord("V") << 8, 1 << 30 | ord("V") << 8
_QUERYCAP, _STREAMON = _READ | 0, _WRITE | 18
_G_FMT, _S_FMT, _REQBUFS, _QUERYBUF, _QBUF, _DQBUF, _S_PARM = (
    _READ | _WRITE | number for number in (4, 5, 8, 9, 15, 17, 22)
)
_CAP_CAPTURE, _CAP_CAPTURE_MPLANE = 0x1, 0x1000
_TYPE_CAPTURE, _TYPE_CAPTURE_MPLANE = 1, 9
_MEMORY_MMAP, _FLAG_ERROR = 1, 0x40
_BUFFERS = 4
_SILENCE_SECONDS = 10  # a shutter stops the picture for up to three


def _words(names: str) -> list[tuple[str, type[c_uint32]]]:
    return [(name, c_uint32) for name in names.split()]


class _Capability(Structure):
    _fields_ = (
        ("names", ctypes.c_char * 80),
        *_words("version capabilities device_caps"),
        ("reserved", c_uint32 * 3),
    )


class _Format(Structure):
    """The single- and multi-planar forms, which differ in where the length of a row is."""

    _fields_ = (
        ("type", c_uint32),
        ("alignment", ctypes.c_void_p * 0),
        *_words("width height pixelformat field bytesperline sizeimage plane_bytesperline"),
        ("rest", c_uint32 * 43),
    )


class _StreamParameters(Structure):
    _fields_ = (*_words("type capability mode numerator denominator"), ("rest", c_uint32 * 46))


class _BufferRequest(Structure):
    _fields_ = _words("count type memory capabilities flags")


class _Plane(Structure):
    _fields_ = (
        *_words("bytesused length"),
        ("offset", c_ulong),
        ("data_offset", c_uint32),
        ("reserved", c_uint32 * 11),
    )


class _Buffer(Structure):
    _fields_ = (
        *_words("index type bytesused flags field"),
        ("timestamp", c_long * 2),
        ("timecode", c_uint32 * 4),
        *_words("sequence memory"),
        ("offset", c_ulong),  # when multi-planar, the address of the planes
        *_words("length reserved request_fd"),
    )


class Mode(NamedTuple):
    """The size and format in which a camera sends its frames."""

    fourcc: str
    size: Size
    #: From the start of one row to the next, with any padding.
    row_bytes: int


class Device:
    """An open camera. Every failure, such as being unplugged, is an OSError."""

    def __init__(self, path: str) -> None:
        # A file object, so that the camera is also released when it is collected.
        self._file = io.FileIO(os.open(path, os.O_RDWR | os.O_NONBLOCK), "r+")
        self._type, self._plane = _TYPE_CAPTURE, _Plane()
        self._memory: list[mmap.mmap] = []
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            self._call(_QUERYCAP, found := _Capability())
            abilities = found.device_caps or found.capabilities
            if not abilities & (_CAP_CAPTURE | _CAP_CAPTURE_MPLANE):
                raise OSError(errno.ENOTTY, "it gives no video, but another of its devices may")
            self._type = _TYPE_CAPTURE if abilities & _CAP_CAPTURE else _TYPE_CAPTURE_MPLANE
            on_failure.pop_all()

    def set_mode(self, fourcc: str, size: Size | None) -> Mode:
        """Ask for a mode, by default at the present size. A driver that lacks it picks another."""
        self._call(_G_FMT, present := _Format(self._type))
        mode = _Format(self._type, pixelformat=int.from_bytes(fourcc.encode(), "little"))
        mode.width, mode.height = size or (present.width, present.height)
        self._call(_S_FMT, mode)
        return Mode(
            mode.pixelformat.to_bytes(4, "little").decode("latin-1"),
            Size(mode.width, mode.height),
            mode.bytesperline if self._type == _TYPE_CAPTURE else mode.plane_bytesperline,
        )

    def set_rate(self, fps: float) -> float:
        """Ask for a rate, and return the one that the driver states. A camera may keep neither."""
        period = _StreamParameters(self._type, numerator=1000, denominator=round(1000 * fps))
        with suppress(OSError):  # many drivers have no such setting
            self._call(_S_PARM, period)
        return period.denominator / (period.numerator or 1)

    def start(self) -> None:
        """Map the driver's buffers, and have it start to fill them."""
        self._call(_REQBUFS, granted := _BufferRequest(_BUFFERS, self._type, _MEMORY_MMAP))
        for index in range(granted.count):
            self._call(_QUERYBUF, buffer := self._buffer(index))
            plane = self._plane_of(buffer)
            offset = plane.offset & 0xFFFFFFFF  # the rest of its union is not set
            self._memory.append(mmap.mmap(self._file.fileno(), plane.length, offset=offset))
            self._call(_QBUF, self._buffer(index))
        self._call(_STREAMON, c_int(self._type))

    def read(self) -> bytes:
        """Wait for a frame, and return the bytes that came. There are none if it was damaged."""
        while select.select([self._file], [], [], _SILENCE_SECONDS)[0]:
            with suppress(BlockingIOError):
                self._call(_DQBUF, buffer := self._buffer(0))
                plane = self._plane_of(buffer)
                sent = self._memory[buffer.index][plane.data_offset : plane.bytesused]
                self._call(_QBUF, self._buffer(buffer.index))
                return b"" if buffer.flags & _FLAG_ERROR else sent
        raise TimeoutError

    def close(self) -> None:
        """Release the camera, which also stops it."""
        for memory in self._memory:
            memory.close()
        self._file.close()

    def _buffer(self, index: int) -> _Buffer:
        buffer = _Buffer(index, self._type, memory=_MEMORY_MMAP)
        if self._type == _TYPE_CAPTURE_MPLANE:
            self._plane = _Plane()
            buffer.offset, buffer.length = ctypes.addressof(self._plane), 1
        return buffer

    def _plane_of(self, buffer: _Buffer) -> _Plane:
        if self._type == _TYPE_CAPTURE_MPLANE:
            return self._plane
        return _Plane(buffer.bytesused, buffer.length, buffer.offset)

    def _call(self, request: int, argument: Structure | c_int) -> None:
        fcntl.ioctl(self._file, request | ctypes.sizeof(argument) << 16, argument)
