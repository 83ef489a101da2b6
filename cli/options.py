"""Options that several commands share."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from irsr.runtime import Bundle, Upscaler
    from irsr.runtime.backends import BackendChoice


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def print_json(report: object) -> None:
    import json

    print(json.dumps(report, indent=1))


def add_upscaler(parser: argparse.ArgumentParser, model_help: str = "a bundle") -> None:
    parser.add_argument("--model", type=Path, help=f"{model_help} (default: eirsr-t-opt x2)")
    parser.add_argument(
        "--backend",
        choices=["auto", "onnx", "npu", "simulator"],
        default="auto",
        help="auto is the NPU on an RK3588, else onnx; the simulator has the NPU's arithmetic",
    )
    parser.add_argument("--cores", type=int, choices=[1, 2, 3], default=3, help="of the NPU")


def backend_choice(name: str) -> BackendChoice:
    if name != "simulator":
        return name
    from irsr.export.simulator import simulate

    return simulate


def default_bundle() -> Path:
    from irsr.runtime import DEFAULT_BUNDLE

    return Path(os.environ.get("IRSR_MODEL") or DEFAULT_BUNDLE)


def load_bundle(path: Path | None) -> Bundle:
    from irsr.runtime import Bundle

    return Bundle.load(path or default_bundle())


def open_upscaler(bundle: Bundle, arguments: argparse.Namespace) -> Upscaler:
    from irsr.runtime import Upscaler

    return Upscaler(bundle, backend_choice(arguments.backend), arguments.cores)


def add_compilation(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--size", help="the input's WIDTHxHEIGHT (default: a graph's own, or 640x512)"
    )
    parser.add_argument("--precision", choices=["fp16", "int8"], default="fp16")
    parser.add_argument(
        "--input-range",
        type=float,
        nargs=2,
        metavar=("BLACK", "WHITE"),
        help="the values that an ONNX graph takes and returns (default: 0 1)",
    )
    parser.add_argument(
        "--calibration",
        type=Path,
        metavar="DIR",
        help="frames to calibrate and check on (default: generated scenes)",
    )
    add_timeout(parser)


def add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="for the compiler (default: 480)"
    )


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The options that the user set, so that each default lives only in the function called."""
    values = {name: getattr(arguments, name) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def add_board_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dir", dest="folder", help="on the board (default: ~/irsr-runtime)")


def add_library(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--library", type=Path, help="a librknnrt.so to use in place of the board's"
    )
