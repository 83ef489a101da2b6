"""The live page, as `stream` and `demo` offer it."""

from __future__ import annotations

import argparse
import logging
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from irsr.runtime import Upscaler
    from irsr.runtime.io.units import Units
    from irsr.runtime.streaming.controls import Controls
    from irsr.runtime.streaming.live_page import LivePage
    from irsr.runtime.streaming.live_page.adjustments import Outputs
    from irsr.runtime.streaming.protocol import Source

_log = logging.getLogger(__name__)


def add_serve(parser: argparse._ActionsContainer, what: str) -> None:
    parser.add_argument(
        "--serve",
        nargs="?",
        const="8080",
        metavar="[HOST:]PORT",
        help=f"{what} (default: port 8080, on this machine only)",
    )


def measurable(source: Source, is_recorded: bool) -> Source:
    """Return the source with a calibration that holds for every frame, or else with none.

    Each of FLIR's frames brings its own. Putting them on one scale changes their counts, which the
    page must not do to a recording or a pipe.
    """
    from irsr.runtime.errors import FrameError
    from irsr.runtime.io.units import Conversion
    from irsr.runtime.streaming.sources import calibrated

    if source.reading.calibration is None:
        return source
    if not is_recorded:
        with suppress(FrameError):  # the camera did not measure
            return calibrated(source, Conversion("celsius"))
    return replace(source, calibration=None)


def open_page(
    address: str,
    upscaler: Upscaler,
    source: Source,
    controls: Controls,
    outputs: Outputs = "none",
    units: Units = "celsius",
) -> LivePage:
    """Start the page, with this board's sensors if it is one, and say where it is."""
    from irsr.board.sensors import npu_readings
    from irsr.runtime.backends.system import is_rk3588
    from irsr.runtime.streaming.live_page import LivePage

    readings = npu_readings if is_rk3588() else None
    page = LivePage(
        address, upscaler, source, controls, outputs=outputs, units=units, npu_readings=readings
    )
    _log.info("serving %s", page.url)
    if page.token:
        _log.info("anyone on the network can watch; to adjust: %s#token=%s", page.url, page.token)
    return page
