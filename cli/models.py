"""List the models that can be trained and built."""

from __future__ import annotations

import argparse

from irsr.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from tabulate import tabulate

    from irsr.models.census import census

    rows = list(census())
    if arguments.json:
        options.print_json({"models": rows})
    else:
        for row in rows:
            row["weights"] = ", ".join(row["weights"]) or "none"
        headers = {"multiply_adds_per_pixel": "multiply-adds\na pixel"}
        print(tabulate(rows, headers, intfmt=","))
