"""What the compiler is asked for at each precision."""

from __future__ import annotations

from typing import Any

from irsr.export.errors import BuildError

_OPTIONS: dict[str, dict[str, Any]] = {
    "fp16": {},
    # Thermal features have long tails. Ranges set by the extremes leave few levels for the rest.
    "int8": {"quantized_algorithm": "kl_divergence"},
}


def compiler_options(precision: str) -> dict[str, Any]:
    if precision not in _OPTIONS:
        raise BuildError(f"the precision must be {' or '.join(_OPTIONS)}, not {precision!r}")
    # Each run uses one core. The commands for splitting it over several would double the file.
    return {"single_core_mode": True, **_OPTIONS[precision]}
