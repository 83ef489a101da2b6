"""Score a model beside bicubic on a folder of frames, by source folder."""

from __future__ import annotations

import argparse
import sys
from dataclasses import asdict, astuple
from pathlib import Path

from irsr.cli import options

_HEADERS = ["source", "frames", "PSNR dB", "bicubic", "gain", "worst gain", "SSIM", "bicubic"]
_FORMATS = ["", "", ".2f", ".2f", "+.3f", "+.3f", ".4f", ".4f"]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", type=Path, help="a folder of frames; each subfolder is a source")
    options.add_upscaler(parser, "a bundle, or a .safetensors file from `irsr train`")
    options.add_json(parser)


def run(arguments: argparse.Namespace) -> None:
    from tabulate import tabulate

    from irsr.evaluation.scoring import evaluate
    from irsr.runtime import IrsrError

    if arguments.model and arguments.model.suffix == ".safetensors":
        if arguments.backend != "auto":
            raise IrsrError("weights run in torch: --backend needs a bundle from `irsr build`")
        from irsr.models.weights import Weights

        network = Weights.load(arguments.model).network()
        result = evaluate(network.upscale, network.contract.scale, arguments.data)
    else:
        with options.open_upscaler(arguments) as upscaler:
            result = evaluate(upscaler, upscaler.contract.scale, arguments.data)

    for path in result.skipped:
        print(f"irsr: left out {path}: too small, or has no contrast", file=sys.stderr)
    if arguments.json:
        options.print_json(asdict(result))
        return
    scores = [*result.sources.items(), ("all", result.overall)]
    rows = [[name, *astuple(score)] for name, score in scores]
    print(tabulate(rows, _HEADERS, floatfmt=_FORMATS, disable_numparse=[0]))
