"""Check that a board can run bundles, and say how to fix what is wrong."""

from __future__ import annotations

import argparse
import textwrap
from contextlib import closing
from functools import partial

from irsr.cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "target", nargs="?", help="user@host, an ssh alias or adb:SERIAL (default: this machine)"
    )
    parser.add_argument("--model", help="the bundle that librknnrt must be able to run")
    options.add_board_folder(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from tabulate import tabulate

    from irsr.board.doctor import diagnose
    from irsr.board.remote import Board, connect

    toolkit = options.load_bundle(arguments.model).manifest.tools["rknn-toolkit2"]
    with closing(connect(arguments.target) if arguments.target else Board()) as board:
        diagnoses = diagnose(board, toolkit, **options.given(arguments, "folder"))
    ready = all(each.status != "failed" for each in diagnoses)
    if arguments.json:
        options.print_json({"ready": ready, "checks": diagnoses})
    else:
        # A URL or a path must stay in one piece, to be copied.
        wrap = partial(textwrap.fill, width=78, break_long_words=False, break_on_hyphens=False)
        rows = [(each.check, each.status, wrap(each.detail)) for each in diagnoses]
        print(tabulate(rows, tablefmt="plain"))
    return 0 if ready else 1
