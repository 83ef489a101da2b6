"""Build the default bundle, and use it on a generated thermal scene."""

from __future__ import annotations

import argparse
from pathlib import Path

from irsr.cli import options

_CAMERA = 0  # seeds its blur, noise and stripes


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", "--output", type=Path, default=Path("demo"), help="default: demo")
    options.add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    import numpy as np

    from irsr.cli.build import report
    from irsr.evaluation.degradation import through_camera
    from irsr.evaluation.metrics import psnr
    from irsr.evaluation.scoring import bicubic
    from irsr.evaluation.street import street
    from irsr.export import build
    from irsr.runtime import Upscaler
    from irsr.runtime.io.files import write_atomically
    from irsr.runtime.io.images import write_frames
    from irsr.runtime.io.ownership import check_outputs
    from irsr.runtime.io.preview import side_by_side

    folder = arguments.output
    bundle_path, picture = folder / "eirsr-t-opt.irsr", folder / "before-after.png"
    scene = folder / "scene.tiff"
    check_outputs([], [bundle_path, picture, scene], arguments.overwrite)
    bundle = build("eirsr-t-opt", bundle_path, overwrite=arguments.overwrite)
    print(report(bundle.manifest, bundle_path))

    scale = bundle.manifest.contract.scale
    low, truth = through_camera(street(), scale, np.random.default_rng(_CAMERA))
    with Upscaler(bundle) as upscaler:
        results = {"bicubic": bicubic(low, scale), "irsr": upscaler(low)}
    panels = {f"{name}, {psnr(frame, truth):.1f} dB": frame for name, frame in results.items()}
    write_frames(scene, [low])
    write_atomically(picture, side_by_side({"input": low, **panels}, width=2 * truth.shape[1]))
    print(f"\n{picture}: {'; '.join(panels)}")
