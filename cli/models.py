"""List the models that can be trained and built."""

from __future__ import annotations

import argparse

from irsr.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    import json
    from importlib.resources import files

    from tabulate import tabulate

    rows = json.loads(files("irsr.models").joinpath("shipped/census.json").read_text())
    if arguments.json:
        options.print_json({"models": rows})
    else:
        for row in rows:
            row["weights"] = ", ".join(row["weights"]) or "none"
        headers = {"multiply_adds_per_pixel": "multiply-adds\na pixel"}
        print(tabulate(rows, headers, intfmt=","))
