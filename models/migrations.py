"""Bringing the headers of earlier releases' weights and checkpoints up to date."""

from __future__ import annotations

from typing import Any


def _from_version_1(header: dict[str, Any]) -> None:
    """Spell out the choices that version 1 did not offer."""
    if header["model"] == "piunet-opt":
        header["settings"]["stages"] = 1
    if "recipe" in header["training"]:
        header["training"]["recipe"].update(optimiser="adam", edges=0.0)


def _from_version_2(header: dict[str, Any]) -> None:
    """Until version 3 all training was on pooled frames, and eirsr-t-opt had its first design."""
    if header["model"] == "eirsr-t-opt":
        header["settings"]["design"] = 1
    run = header["training"]
    while run and "recipe" in run:  # and the runs that it was fine-tuned from
        run["recipe"].update(degradation="pool", weight_decay=0.0)
        run = run.get("start")


def _from_version_3(header: dict[str, Any]) -> None:
    """Until version 4, piunet-opt's host stages were version 2 unless it said otherwise."""
    if header["model"] == "piunet-opt":
        header["settings"].setdefault("stages", 2)


#: Each takes a header from one format version to the next, in place.
MIGRATIONS = [_from_version_1, _from_version_2, _from_version_3]
