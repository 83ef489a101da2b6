"""Cameras: choosing the raw mode, and keeping only whole frames."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import FrameError
from irsr.runtime.streaming.layouts import PRESETS, RAW_FORMATS, Layout
from irsr.runtime.streaming.protocol import Reading, Source, plausible_fps
from irsr.runtime.streaming.v4l2 import Device, Mode

_MOST_DAMAGED_IN_A_ROW = 100
_MOST_TELEMETRY_ROWS = 4


def open_camera(path: str, layout: Layout | None) -> Source:
    """Open a V4L2 camera in raw mode. With no layout it asks for 16 bits, with no telemetry."""
    return _open(path, layout, has_worked=False)


def _open(path: str, layout: Layout | None, has_worked: bool) -> Source:
    try:
        with ExitStack() as on_failure:
            device = on_failure.enter_context(closing(Device(path)))
            wanted = layout or _usual_layout(device)
            mode = device.set_mode(wanted.fourcc, wanted.size)
            _check_mode(mode, wanted, path)
            fps = plausible_fps(device.set_rate(wanted.fps), wanted.fps)
            device.start()
            on_failure.pop_all()
    except OSError as error:
        raise FrameError(f"{path} cannot be opened as a camera: {error.strerror}") from error
    reading = Reading()

    def frames() -> Iterator[Frame]:
        """Yield whole frames until the camera is lost, and count the others."""
        worked, in_a_row = has_worked, 0
        with closing(device), suppress(OSError):
            while in_a_row < _MOST_DAMAGED_IN_A_ROW:
                frame = _whole_frame(device.read(), mode, wanted)
                if frame is None:
                    reading.damaged, in_a_row = reading.damaged + 1, in_a_row + 1
                else:
                    worked, in_a_row = True, 0
                    yield frame
        if in_a_row == _MOST_DAMAGED_IN_A_ROW and not worked:
            raise FrameError(
                f"the first {in_a_row} frames from {path} were all short or damaged: "
                "check its cable, and --preset or --size"
            )

    return Source(
        path,
        frames(),
        fps,
        lambda: _open(path, wanted, True),
        reading=reading,
        calibration=wanted.calibration,
    )


def _usual_layout(device: Device) -> Layout:
    """Find the 16-bit mode nearest to the present one, leaving out a known camera's telemetry."""
    size = device.set_mode(RAW_FORMATS["gray16le"][1], None).size
    for preset in PRESETS.values():
        spare_rows = size.height - preset.size.height
        is_near = size.width == preset.size.width and 0 <= spare_rows <= _MOST_TELEMETRY_ROWS
        if is_near and preset.size == preset.picture_size:
            return replace(preset, calibration=None)  # a size does not show what counts mean
    return Layout(size)


def _check_mode(mode: Mode, wanted: Layout, path: str) -> None:
    if (mode.fourcc, mode.size) == (wanted.fourcc, wanted.size):
        return
    fitting = [
        name
        for name, preset in PRESETS.items()
        if (preset.fourcc, preset.size.width) == (mode.fourcc, mode.size.width)
    ]
    advice = "`v4l2-ctl --list-formats-ext` lists its modes, for --preset or --size"
    raise FrameError(
        f"{path} gives {mode.size} {mode.fourcc!r} where {wanted.size} {wanted.fourcc!r} was asked "
        "for: " + (f"try --preset {' or '.join(fitting)}; {advice}" if fitting else advice)
    )


def _whole_frame(sent: bytes, mode: Mode, layout: Layout) -> Frame | None:
    """Return the picture without the padding of its rows, or None if too few bytes came."""
    height = layout.size.height
    used = layout.frame_bytes // height
    stride = max(mode.row_bytes, used)
    if len(sent) < stride * height:
        return None
    rows = np.frombuffer(sent, np.uint8, stride * height).reshape(height, stride)
    return layout.decode(rows[:, :used].copy())
