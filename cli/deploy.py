"""Put irsr and a bundle on boards, and switch to them once they pass the self-test on the NPU."""

from __future__ import annotations

import argparse
import io
import os
import shlex
import sys
from contextlib import closing, redirect_stderr, redirect_stdout
from dataclasses import asdict
from pathlib import Path

from irsr.cli import options, stream

_NOT_FOR_A_SERVICE = ("build", "audit", "train", "demo", "deploy")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [BUNDLE] TARGET... [options]\n       %(prog)s --rollback TARGET..."
    parser.add_argument(
        "names",
        nargs="+",
        metavar="[BUNDLE] TARGET",
        help="a target is user@host, an ssh alias or adb:SERIAL",
    )
    options.add_model(parser)
    parser.add_argument("--rollback", action="store_true", help="go back to the previous version")
    parser.add_argument(
        "--service",
        nargs="?",
        const="verify --backend npu",
        type=shlex.split,
        metavar="'COMMAND ...'",
        help="install a systemd unit that runs this irsr command (default: the self-test)",
    )
    options.add_board_folder(parser)
    options.add_library(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> int:
    from irsr.board.deploy import deploy, roll_back
    from irsr.board.releases import model_text
    from irsr.board.remote import connect
    from irsr.runtime.errors import BoardError, IrsrError

    first, *targets = arguments.names
    model = first
    if arguments.model or (
        not first.endswith(".irsr") and (arguments.rollback or _is_target(first, not targets))
    ):
        model, targets = arguments.model, arguments.names
    if arguments.model and first.endswith(".irsr"):
        raise IrsrError(f"name the bundle once: either {first} or --model {model}")
    if arguments.scale is not None:
        options.load_bundle(model, arguments.scale)  # a file must have that scale
    is_named = model or arguments.scale is not None or os.environ.get("IRSR_MODEL")
    bundle = options.bundle_file(model, arguments.scale) if is_named else None
    if arguments.service is not None:
        _check_service(arguments.service)
    if not targets:
        raise IrsrError("name at least one target, as in `irsr deploy a.irsr pi@rock5`")
    where = options.given(arguments, "folder")
    extras = {"library": arguments.library, "service_arguments": arguments.service}

    results = []
    for target in targets:  # one board's failure does not hold the others back
        try:
            with closing(connect(target)) as board:
                if arguments.rollback:
                    done = roll_back(board, **where)
                else:
                    done = deploy(bundle, board, **where, **extras)
        except BoardError as error:
            print(f"irsr: {target}: {error}", file=sys.stderr)
            results.append({"target": target, "error": str(error)})
            continue
        results.append({"target": target, **asdict(done)})
        if not arguments.json:
            print(f"{target}: version {done.release} is live; {done.sent_bytes / 1e6:.1f} MB sent")
            rows = {
                "model": model_text(done.model),
                "self-test": done.self_test,
                "note": done.note,
                "run with": shlex.quote(done.launcher),
                "service": done.service,
            }
            print(*(f"  {name:10} {text}" for name, text in rows.items() if text), sep="\n")
    if arguments.json:
        options.print_json({"targets": results})
    return int(any("error" in result for result in results))


def _check_service(words: list[str]) -> None:
    """Refuse a command that could only fail, as far as that can be told with no board."""
    from irsr.board.deploy import service_url
    from irsr.cli.main import parser
    from irsr.runtime.errors import IrsrError

    service_url(words)
    try:
        with redirect_stderr(io.StringIO()) as complaint, redirect_stdout(io.StringIO()):
            command = parser().parse_args(words)
        if command.command in _NOT_FOR_A_SERVICE:
            raise IrsrError(f"`{command.command}` runs on your computer, and not on a board")
        if command.command == "stream":
            if "-" in (command.source, *command.output):
                raise IrsrError("a service has no pipe to read or write")
            stream.check(command)
    except SystemExit:  # argparse's way to refuse, and to end after --help
        reason = complaint.getvalue().partition(": error: ")[2].strip() or "it only prints a text"
        raise IrsrError(f"--service cannot run that command: {reason}") from None
    except IrsrError as error:
        raise IrsrError(f"--service cannot run that command: {error}") from None


def _is_target(name: str, alone: bool) -> bool:
    """A bare word before other targets may be a mistyped bundle, so it is taken as one."""
    return not Path(name).is_file() and (alone or "@" in name or name.startswith("adb:"))
