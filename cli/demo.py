"""Build the default bundle and use it on a generated thermal scene, or show that scene live."""

from __future__ import annotations

import argparse
import logging
from contextlib import closing
from pathlib import Path

from irsr.cli import options, serving

_CAMERA = 0  # seeds its blur, noise and stripes
_log = logging.getLogger(__name__)


def configure(parser: argparse.ArgumentParser) -> None:
    either = parser.add_mutually_exclusive_group()
    either.add_argument("-o", "--output", type=Path, default=Path("demo"), help="default: demo")
    serving.add_serve(either, "build nothing, and show the scene moving on the live page")
    options.add_overwrite(parser)


def run(arguments: argparse.Namespace) -> None:
    if arguments.serve:
        _serve(arguments.serve)
    else:
        _build(arguments)


def _serve(address: str) -> None:
    from irsr.evaluation.street_camera import street_camera
    from irsr.runtime import Upscaler
    from irsr.runtime.streaming.controls import Controls
    from irsr.runtime.streaming.description import describe
    from irsr.runtime.streaming.pixels import Palette
    from irsr.runtime.streaming.session import stream

    source, controls = street_camera(_CAMERA), Controls(palette=Palette("ironbow"))
    with (
        Upscaler() as upscaler,
        closing(serving.open_page(address, upscaler, source, controls)) as page,
        closing(stream(upscaler, source, live=True, controls=controls)) as results,
    ):
        for result in results:
            if result.stats.frames == 1:
                _log.info("%s", describe(source, upscaler, result))
            page.write(result)


def _build(arguments: argparse.Namespace) -> None:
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
