"""The changes that a viewer may make to a running stream."""

from __future__ import annotations

import threading
from dataclasses import replace
from typing import Literal, Optional

import msgspec

from irsr.runtime.errors import IrsrError
from irsr.runtime.records import Record
from irsr.runtime.stages import host_stages
from irsr.runtime.stages.family import Dials
from irsr.runtime.streaming.controls import Controls
from irsr.runtime.streaming.display import Mapping
from irsr.runtime.streaming.live_page.server import RefusedError
from irsr.runtime.streaming.live_page.values import Values
from irsr.runtime.streaming.pixels import PALETTES, Palette
from irsr.runtime.streaming.video import checked_history
from irsr.runtime.upscaler import Upscaler

#: What the stream's recordings and pipes get. "picture" is counts after the mapping and palette.
Outputs = Literal["none", "counts", "picture"]
_USUAL_PERCENTILES = 1.0, 99.0
_RANGES = {
    "plateau": "no range",
    "percentile": "two rising numbers from 0 to 100",
    "locked": "two rising values that the camera can give",
}
_MAPPING, _CLEAN_UP = ("mapping", "range"), ("sharpen", "denoise", "history")


class Settings(Record):
    """Settings as the page gets and sends them. In a change, one that is None stays as it is."""

    palette: Optional[str] = None
    mapping: Optional[str] = None
    #: Percentiles, or for `locked` the values that the page shows.
    range: Optional[tuple[float, float]] = None
    sharpen: Optional[float] = None
    denoise: Optional[float] = None
    history: Optional[int] = None


class Adjustments:
    """Reads and changes a stream's controls, except those that would alter its `outputs`."""

    def __init__(
        self, controls: Controls, upscaler: Upscaler, values: Values, outputs: Outputs
    ) -> None:
        self.outputs, self.has_mapping = outputs, True
        self._controls, self._values, self._own_dials = controls, values, upscaler.dials
        self._contract, self._restores = upscaler.contract, host_stages(upscaler.contract).restores
        self._changing = threading.Lock()

    def settings(self) -> Settings:
        """Return the present settings. Those that do not apply to this stream are None."""
        controls = self._controls
        mapping, dials = controls.mapping, controls.dials or self._own_dials
        settings = Settings(controls.palette.name)
        if self.has_mapping:
            settings.mapping, settings.range = mapping.method, mapping.range
            if mapping.method == "percentile":
                settings.range = mapping.range or _USUAL_PERCENTILES
            elif mapping.range:
                low, high = self._values.listed(mapping.range)
                settings.range = low, high
        if self._restores:
            settings.sharpen, settings.denoise = dials.sharpen, dials.denoise
            settings.history = checked_history(controls.history, self._contract)
        return settings

    def locks(self) -> dict[str, str]:
        """Return why each setting that cannot be changed cannot."""
        altered = {"none": (), "counts": _CLEAN_UP, "picture": ("palette", *_MAPPING, *_CLEAN_UP)}
        locks = dict.fromkeys(
            altered[self.outputs], "A change would alter the recording or the pipe."
        )
        if not self.has_mapping:
            locks.update(dict.fromkeys(_MAPPING, "8-bit video is mapped already."))
        if not self._restores:
            locks.update(dict.fromkeys(_CLEAN_UP, "Only the enhance model has these."))
        return locks

    def apply(self, change: Settings) -> None:
        """Make all of a change, or refuse all of it."""
        fields = msgspec.structs.asdict(change).items()
        given = {name: value for name, value in fields if value is not None}
        for name, reason in self.locks().items():
            if name in given:
                raise RefusedError(409, reason)
        if change.palette not in (None, *PALETTES):
            raise IrsrError(f"The palettes are {', '.join(PALETTES)}.")
        if change.mapping not in (None, *_RANGES):
            raise IrsrError(f"The mappings are {', '.join(_RANGES)}.")
        checked_history(change.history, self._contract)
        with self._changing:
            controls = self._controls
            mapping = self._mapping(change) if given.keys() & _MAPPING else controls.mapping
            dials = controls.dials or self._own_dials
            dials = Dials(given.get("sharpen", dials.sharpen), given.get("denoise", dials.denoise))
            controls.mapping, controls.dials = mapping, dials
            controls.palette = Palette(change.palette) if change.palette else controls.palette
            controls.history = change.history or controls.history

    def _mapping(self, change: Settings) -> Mapping:
        mapping, limits = self._controls.mapping, change.range
        method = change.mapping or mapping.method
        if limits and method == "locked":
            low, high = self._values.counts(limits)
            limits = low, high
        try:
            return replace(mapping, method=method, range=limits)
        except IrsrError:  # whose own words are for the command line
            raise IrsrError(f"This mapping takes {_RANGES[method]}.") from None
