"""Build the default bundle, and use it on a generated thermal scene."""

from __future__ import annotations

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("demo"), help="default: demo")


def run(arguments: argparse.Namespace) -> None:
    from irsr.cli.build import report
    from irsr.evaluation.degradation import degrade
    from irsr.evaluation.metrics import psnr
    from irsr.evaluation.scoring import bicubic
    from irsr.evaluation.street import street
    from irsr.export import build
    from irsr.runtime import Upscaler
    from irsr.runtime.files import write_atomically
    from irsr.runtime.images import write_frames
    from irsr.runtime.preview import side_by_side

    folder = arguments.output
    bundle_path, picture = folder / "eirsr-t-opt.irsr", folder / "before-after.png"
    bundle = build("eirsr-t-opt", bundle_path)
    print(report(bundle.manifest, bundle_path))

    scale = bundle.manifest.contract.scale
    low, truth = degrade(street(), scale)
    with Upscaler(bundle) as upscaler:
        results = {"bicubic": bicubic(low, scale), "irsr": upscaler(low)}
    panels = {f"{name}, {psnr(frame, truth):.1f} dB": frame for name, frame in results.items()}
    write_frames(folder / "scene.tiff", [low])
    write_atomically(picture, side_by_side({"input": low, **panels}, width=2 * truth.shape[1]))
    print(f"\n{picture}: {'; '.join(panels)}")
