"""The live page's server. The page itself is in `../page`.

A browser asks for one frame at a time, and all work for it is done on its own thread. So a slow
viewer holds nothing up, and with no viewer nothing is done.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Annotated

import msgspec
import numpy as np

from irsr.runtime.io.units import Units
from irsr.runtime.records import Record
from irsr.runtime.streaming.controls import Controls
from irsr.runtime.streaming.description import describe
from irsr.runtime.streaming.live_page.adjustments import Adjustments, Outputs, Settings
from irsr.runtime.streaming.live_page.server import RefusedError, Reply, Request, Server
from irsr.runtime.streaming.live_page.shelf import Shelf
from irsr.runtime.streaming.live_page.shot import Shot
from irsr.runtime.streaming.live_page.values import Values
from irsr.runtime.streaming.pixels import PALETTES, Palette
from irsr.runtime.streaming.protocol import Source
from irsr.runtime.streaming.sinks import Result
from irsr.runtime.upscaler import Upscaler

#: The red, green and blue of each level. Pictures go out grey, and the browser colours them.
_COLOURS = {name: Palette(name).rgb24(np.arange(256, dtype="u1")).tobytes() for name in PALETTES}


class _Query(Record):
    #: The id of the frame that the viewer is showing.
    frame: str = ""
    #: Whether only that frame will do. If not, the newest stands in for one that is gone.
    frozen: bool = False
    lossless: bool = False
    #: A pixel of the upscaled frame.
    x: Annotated[int, msgspec.Meta(ge=0)] = 0
    y: Annotated[int, msgspec.Meta(ge=0)] = 0


class LivePage:
    """A sink that serves a stream to browsers, and lets them change its `controls`."""

    def __init__(
        self,
        address: str,
        upscaler: Upscaler,
        source: Source,
        controls: Controls,
        *,
        outputs: Outputs = "none",
        units: Units = "celsius",
        npu_readings: Callable[[], Mapping[str, object]] | None = None,
    ) -> None:
        """Start serving at `address`, which is a port on loopback or HOST:PORT.

        Values are shown in `units` if the source has a calibration. `npu_readings` is called only
        while someone watches, and gives `load_percent` for each core and `celsius`.
        """
        self._upscaler, self._source, self._npu_readings = upscaler, source, npu_readings
        self._values = Values(source.calibration, units)
        self._shelf = Shelf(self._values, controls)
        self.adjustments = Adjustments(controls, upscaler, self._values, outputs)
        routes = {
            ("GET", "state"): self._state,
            ("GET", "next"): self._next,
            ("GET", "still"): self._still,
            ("GET", "spot"): self._spot,
            ("GET", "tiff"): self._tiff,
            ("POST", "settings"): self._adjust,
        }
        self._server = Server(address, routes)
        #: A change needs the `token`, which is None on loopback.
        self.url, self.token = self._server.url, self._server.access.token

    def write(self, result: Result) -> None:
        if result.stats.frames == 1 and np.ptp(result.before):
            self._values.check(result.before)
        self.adjustments.has_mapping = result.table is not None
        self._shelf.put(result)

    def close(self) -> None:
        self._server.close()
        self._shelf.close()

    def _state(self, request: Request) -> Reply:
        self._shelf.keep_held(_query(request).frame)
        state = {
            "description": describe(self._source, self._upscaler, self._shelf.newest_result),
            "units": self._values.name,
            "colours": _COLOURS,
            "settings": self.adjustments.settings(),
            "locks": self.adjustments.locks(),
            "may_change": request.may_change,
            "npu": self._npu_readings and self._npu_readings(),
        }
        return Reply.json(state)

    def _adjust(self, request: Request) -> Reply:
        self.adjustments.apply(msgspec.json.decode(request.body, type=Settings))
        return self._state(request)

    def _next(self, request: Request) -> Reply:
        asked, query = time.monotonic(), _query(request)
        shot = self._shelf.shot_after(query.frame, query.lossless)
        return _picture(shot, query.lossless, asked) if shot else Reply(status=204)

    def _still(self, request: Request) -> Reply:
        asked = time.monotonic()
        return _picture(self._shelf.hold(self._shot(_query(request))), True, asked)

    def _spot(self, request: Request) -> Reply:
        query = _query(request)
        shot = self._shot(query)
        height, width = shot.result.after.shape
        if query.x >= width or query.y >= height:
            raise RefusedError(400, "That point is outside the picture.")
        return Reply.json(shot.spot(query.x, query.y))

    def _tiff(self, request: Request) -> Reply:
        shot = self._shot(_query(request))
        with self._shelf.working():
            return Reply(shot.tiff(), "image/tiff")

    def _shot(self, query: _Query) -> Shot:
        if shot := self._shelf.find(query.frame, or_newest=not query.frozen):
            return shot
        raise RefusedError(410, "irsr no longer has this frame.")


def _query(request: Request) -> _Query:
    return msgspec.convert(request.query, _Query, strict=False)


def _picture(shot: Shot, lossless: bool, asked: float) -> Reply:
    picture, media_type = shot.picture(lossless)
    # Counted from the request, so that the browser can tell a frame's age by its own clock, with
    # all of the time on the network included.
    facts = {**shot.facts, "received_after_request": shot.received - asked}
    return Reply(picture, media_type, headers={"Irsr-Frame": msgspec.json.encode(facts).decode()})
