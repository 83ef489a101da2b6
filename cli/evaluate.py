"""Score a model beside bicubic on a folder of frames or PROBA-V scenes, by source folder."""

from __future__ import annotations

import argparse
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from irsr.cli import options

if TYPE_CHECKING:
    from irsr.export.from_onnx import OwnGraph
    from irsr.models.network import Network


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a folder of frames; each subfolder is a source")
    options.add_upscaler(
        parser, "a bundle, an .onnx file, weights, or a model that ships with some"
    )
    options.add_input_range(parser)
    options.add_degradation(parser)
    parser.add_argument(
        "--plot", type=Path, metavar="PNG", help="draw how reliable a burst model's uncertainty is"
    )
    options.add_overwrite(parser)
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from irsr.evaluation.report import as_table
    from irsr.evaluation.scoring import evaluate
    from irsr.runtime import IrsrError
    from irsr.runtime.io.files import write_atomically
    from irsr.runtime.io.images import find_images
    from irsr.runtime.io.ownership import check_outputs, is_bundle
    from irsr.runtime.stages.family import Dials

    model = options.bundle_file(arguments.model, arguments.scale)
    if arguments.plot:
        from irsr.benchmarks.plots import reliability_plot

        inputs = [*find_images(arguments.data, recursive=True), model]
        check_outputs(inputs, [arguments.plot], arguments.overwrite)
    if arguments.input_range and model.suffix.lower() != ".onnx":
        raise IrsrError("--input-range is for ONNX graphs: other models know their own")
    if arguments.model and not (model.suffix == ".irsr" or is_bundle(model)):
        network = _unbuilt(model, arguments)
        dials = Dials(**options.given(arguments, "sharpen", "denoise"))
        planes = partial(network.planes, dials=dials)
        result = evaluate(planes, network.contract, arguments.data, arguments.degradation)
    else:
        bundle = options.load_bundle(arguments.model, arguments.scale)
        with options.open_upscaler(bundle, arguments) as upscaler:
            contract = upscaler.contract
            result = evaluate(upscaler.planes, contract, arguments.data, arguments.degradation)

    for path in result.skipped:
        print(f"irsr: left out {path}: too small, or has no contrast", file=sys.stderr)
    if arguments.json:
        options.print_json(result)
    else:
        print(as_table(result))
    if arguments.plot:
        if not result.overall.coverage:
            raise IrsrError("there is nothing to plot: only burst models give an uncertainty")
        curves = {name: score.coverage for name, score in result.sources.items()}
        write_atomically(arguments.plot, reliability_plot(curves))


def _unbuilt(model: Path, arguments: argparse.Namespace) -> Network | OwnGraph:
    """Open a user's graph, which runs in onnxruntime, or weights, which run in torch."""
    from irsr.runtime import IrsrError

    if model.suffix.lower() == ".onnx":
        if arguments.backend not in ("auto", "onnx"):
            raise IrsrError(f"--backend {arguments.backend} needs a bundle from `irsr build`")
        from irsr.export.from_onnx import OwnGraph

        return OwnGraph(model, arguments.scale, arguments.input_range)
    if arguments.backend != "auto":
        raise IrsrError("weights run in torch: --backend needs a bundle from `irsr build`")
    from irsr.models.weights import named_network

    return named_network(model, arguments.scale)
