"""List the models that can be trained and built."""

from __future__ import annotations

import argparse

from irsr.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from tabulate import tabulate

    from irsr.models.network import Network
    from irsr.models.registry import MODELS

    def size(network: Network) -> int:
        return sum(each.numel() for each in network.parameters())

    rows = [
        {
            "model": model.name,
            "scale": scale,
            "parameters": size(model.create(scale)),
            "deployed": size(model.create(scale).deployed()),
            "weights": "shipped" if model.shipped_weights(scale) else "none",
            "summary": model.summary,
        }
        for model in MODELS.values()
        for scale in model.scales
    ]
    if arguments.json:
        options.print_json({"models": rows})
    else:
        print(tabulate(rows, "keys"))
