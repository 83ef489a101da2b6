"""Options that several commands share."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from irsr.runtime import Bundle, Upscaler
    from irsr.runtime.backends import BackendChoice
    from irsr.runtime.io.units import Conversion
    from irsr.runtime.streaming.protocol import Source


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the report as JSON")


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace files that irsr cannot tell are its own"
    )


def add_units(
    parser: argparse._ActionsContainer,
    purpose: str = "of --range and of the page (default: counts)",
) -> None:
    parser.add_argument("--units", choices=["celsius", "kelvin", "fahrenheit"], help=purpose)
    parser.add_argument(
        "--emissivity", type=float, metavar="0..1", help="in place of a FLIR file's own"
    )
    parser.add_argument(
        "--reflected",
        type=float,
        metavar="DEGREES",
        help="the reflected temperature, in --units, in place of a FLIR file's own",
    )


def conversion(arguments: argparse.Namespace) -> Conversion | None:
    """Return what the options of `add_units` ask for, or None for counts."""
    from irsr.runtime.errors import IrsrError
    from irsr.runtime.io.units import Conversion

    settings = given(arguments, "emissivity", "reflected")
    if settings and not arguments.units:
        raise IrsrError(f"--{next(iter(settings))} changes only degrees: give --units too")
    return Conversion(arguments.units, **settings) if arguments.units else None


def apply_units(source: Source, arguments: argparse.Namespace) -> Source:
    """Return a source with the calibration that the options of `add_units` ask for, if any."""
    from irsr.runtime.streaming.sources import calibrated

    wanted = conversion(arguments)
    return calibrated(source, wanted) if wanted else source


def print_json(report: object) -> None:
    from irsr.runtime.records import as_json

    print(as_json(report))


def add_model(parser: argparse.ArgumentParser, others: str = "a bundle") -> None:
    parser.add_argument(
        "--model", help=f"enhance (the default), faithful or piunet-opt, which ship; or {others}"
    )
    parser.add_argument("--scale", type=int, help="of a shipped model: 2 (the default), 3 or 4")


def add_upscaler(parser: argparse.ArgumentParser, other_models: str = "a bundle") -> None:
    add_model(parser, other_models)
    for dial in ("sharpen", "denoise"):
        parser.add_argument(
            f"--{dial}", type=float, metavar="0..2", help="for enhance: 0 is off (default: 1)"
        )
    parser.add_argument(
        "--backend",
        choices=["auto", "onnx", "npu", "simulator"],
        default="auto",
        help="auto is the NPU on an RK3588, else onnx; the simulator has the NPU's arithmetic",
    )
    add_cores(parser)
    add_simulators_calibration(parser)


def add_cores(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--cores", type=int, choices=[1, 2, 3], help="of the NPU (default: 3)")
    either.add_argument(
        "--core-ids", dest="cores", type=_core_ids, metavar="IDS", help="which ones, as in 1,2"
    )


def _core_ids(text: str) -> list[int]:
    from irsr.runtime.backends.npu import core_ids
    from irsr.runtime.errors import BackendError

    try:
        return core_ids([int(part) for part in text.split(",")])
    except (ValueError, BackendError):
        raise argparse.ArgumentTypeError("name cores from 0 to 2, each once, as in 1,2") from None


def add_simulators_calibration(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--calibration",
        type=Path,
        metavar="DIR",
        help="for the simulator: the frames that an INT8 bundle was built with",
    )


def add_degradation(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--degradation",
        choices=["camera", "pool"],
        help="how inputs are made: with a camera's blur, noise and stripes, or by pooling alone "
        "(default: camera, but pool for a model that keeps block means or takes bursts)",
    )


def backend_choice(name: str, calibration: Path | None = None) -> BackendChoice:
    """Turn `--backend` into what `Upscaler` takes."""
    if name != "simulator":
        return name
    from irsr.export.simulator import simulate

    return partial(simulate, calibration=calibration)


def bundle_file(model: str | Path | None, scale: int | None = None) -> Path:
    """Return the file that `--model` and `--scale` stand for."""
    from irsr.runtime.bundle.shipped import bundle_path

    return bundle_path(model, scale)


def load_bundle(model: str | Path | None, scale: int | None = None) -> Bundle:
    """Load the bundle that `--model` and `--scale` stand for."""
    from irsr.runtime.bundle.shipped import choose_bundle

    return choose_bundle(model, scale)


def open_upscaler(bundle: Bundle, arguments: argparse.Namespace) -> Upscaler:
    """Open a bundle with the options of `add_upscaler`."""
    from irsr.runtime import Upscaler

    backend = backend_choice(arguments.backend, arguments.calibration)
    return Upscaler(bundle, backend, **given(arguments, "cores", "sharpen", "denoise"))


def add_compilation(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--precision", choices=["fp16", "int8"], default="fp16")
    add_input_range(parser)
    parser.add_argument(
        "--calibration",
        type=Path,
        metavar="DIR",
        help="frames to calibrate and check on (default: generated scenes)",
    )
    add_timeout(parser)


def add_input_range(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--input-range",
        type=float,
        nargs=2,
        metavar=("BLACK", "WHITE"),
        help="the values that an ONNX graph takes and returns (default: 0 1)",
    )


def add_timeout(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--timeout", type=float, metavar="SECONDS", help="for the compiler (default: 480)"
    )


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return the options that the user set, so that each default lives in the function called."""
    values = {name: getattr(arguments, name) for name in names}
    return {name: value for name, value in values.items() if value is not None}


def add_board_folder(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--dir", dest="folder", help="on the board (default: ~/irsr-runtime)")


def add_library(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--library", type=Path, help="a librknnrt.so to use in place of the board's"
    )
