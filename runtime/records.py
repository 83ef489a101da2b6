"""Typed records, for whatever irsr stores or reports as JSON."""

from __future__ import annotations

import json
from typing import Annotated, Any

import msgspec

Positive = Annotated[int, msgspec.Meta(ge=1)]


class Record(msgspec.Struct, forbid_unknown_fields=True):
    """A dataclass that `msgspec.convert` checks for missing, unknown and mistyped fields.

    Write `Optional[X]` in one: msgspec evaluates the annotations, and Python 3.9 lacks `X | None`.
    """


def as_json(value: Any) -> str:
    """Encode records, dataclasses and plain values as indented JSON."""
    return json.dumps(msgspec.to_builtins(value, enc_hook=lambda scalar: scalar.item()), indent=1)
