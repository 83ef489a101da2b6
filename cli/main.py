"""Parsing the command line, and turning a user's mistake into one message."""

from __future__ import annotations

import argparse
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

_NAMES = "upscale stream build audit verify deploy doctor bench train eval models demo"
_COMMANDS = {
    name: import_module(f"irsr.cli.{name.replace('eval', 'evaluate')}") for name in _NAMES.split()
}
_EXTRA_PACKAGES = {"torch", "safetensors", "onnx", "onnxsim", "ml_dtypes", "google", "matplotlib"}
_HOST_PACKAGES = {"irsr.export", "irsr.models", "irsr.training"}


class _Parser(argparse.ArgumentParser):
    """Keeps passwords out of argparse's messages, which quote the arguments."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self._words = sys.argv[1:] if args is None else args
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        super().error(_without_urls(message, self._words))


def _without_urls(message: str, words: Sequence[str]) -> str:
    from irsr.runtime.streaming.urls import hide_urls

    return hide_urls(message, words)


class _Version(argparse.Action):
    """argparse's own needs the text at once, and finding it would slow every command's start."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("irsr", version("irsr"))
        parser.exit()


def parser() -> argparse.ArgumentParser:
    root = _Parser(
        prog="irsr", description="Thermal super-resolution for the Rockchip RK3588's NPU."
    )
    root.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = root.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
    return root


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    words = sys.argv[1:] if argv is None else argv
    with suppress(KeyboardInterrupt):
        return _run(parser().parse_args(words), words)
    # Only now that the traceback is gone have the progress bars in it closed.
    print("irsr: interrupted", file=sys.stderr)
    return 128 + signal.SIGINT


def _run(arguments: argparse.Namespace, words: Sequence[str]) -> int:
    os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # what it fails at gets a message of ours
    warnings.filterwarnings("ignore", module=r"PIL\.")  # of tags and sizes that we refuse anyway
    logging.getLogger("tifffile").disabled = True  # it warns of valid maps
    from irsr.runtime.arrays import keep_freed_memory
    from irsr.runtime.errors import IrsrError

    keep_freed_memory()
    # Only our own logger: the libraries underneath have much to say that is not for users.
    log = logging.getLogger("irsr")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)

    try:
        return _COMMANDS[arguments.command].run(arguments) or 0
    except IrsrError as error:
        message = str(error)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except ModuleNotFoundError as error:
        if error.name in _HOST_PACKAGES:
            message = "this needs more than a deploy puts on a board: run it on your computer"
        elif error.name in _EXTRA_PACKAGES:
            extra = "train" if arguments.command in ("train", "eval") else "export"
            message = f"this needs {error.name}: in irsr's checkout, run `pip install '.[{extra}]'`"
        else:
            raise
    except MemoryError:
        message = "there is not enough memory for this job"
    print(f"irsr: {_without_urls(message, words)}", file=sys.stderr)
    return 1


def console() -> None:
    """Run the `irsr` program."""
    # Being told to stop cleans up as Ctrl-C does: scratch folders, child processes, partial files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as it is under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    sys.exit(main())
