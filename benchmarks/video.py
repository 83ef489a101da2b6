"""What the clean-up over time gains, beside single frames and `piunet-opt`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from irsr.evaluation.degradation import CAMERA
from irsr.evaluation.scoring import bicubic, evaluate
from irsr.evaluation.video_probes import flicker, moving_point_kept
from irsr.runtime import Upscaler
from irsr.runtime.arrays import Burst, Frame
from irsr.runtime.io.images import find_images, read_frames

_CLIP = 24  # frames


def gains(frames: Path) -> Iterator[tuple[str, float, float]]:
    """Yield each way's mean and worst gain on the last frame of hand-held clips."""
    enhance, fuser = Upscaler(backend="onnx"), Upscaler("piunet-opt", "onnx")
    ways: dict[str, Callable[[Burst], Frame]] = {
        "`enhance`, `--history 1`": lambda clip: enhance(clip[0]),
        "`enhance`, cleaned up over time": lambda clip: list(enhance.video(clip[::-1]))[-1],
        "`piunet-opt` on the last nine": lambda clip: fuser(clip[:9]),
    }
    for name, way in ways.items():
        contract = replace(enhance.contract, frames=_CLIP)
        score = evaluate(lambda clip: [way(clip)], contract, frames, CAMERA).overall  # noqa: B023
        yield name, score.gain_db, score.worst_gain_db


def steadiness(clips: Path) -> Iterator[tuple[str, float, float]]:
    """Yield each check with `--history 1` and with the default. Each file in `clips` is a video."""
    enhance = Upscaler(backend="onnx")
    ways = enhance.map, enhance.video
    for path in find_images(clips):
        plain = flicker(bicubic(frame.astype(np.float32), 2) for frame in read_frames(path))
        alone, cleaned = (flicker(way(read_frames(path))) / plain for way in ways)
        yield f"Flicker over bicubic's, {path.stem}", alone, cleaned
    for blur in (0.6, 0.8):
        alone, cleaned = (
            moving_point_kept(way, np.zeros((256, 320), "f4"), 6, blur) for way in ways
        )
        yield f"Kept of a moving point of 6 deviations, blurred by {blur} pixels", alone, cleaned
