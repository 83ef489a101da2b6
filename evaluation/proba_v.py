"""PROBA-V scenes, and the cPSNR by which ESA's challenge scores them."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from irsr.runtime.arrays import Frame, average_pool
from irsr.runtime.contract import Contract
from irsr.runtime.errors import FrameError
from irsr.runtime.io.bursts import read_burst, scene_frames
from irsr.runtime.io.images import find_images, read_frames
from irsr.runtime.stages.bursts import as_burst

#: cPSNR is the PSNR of `best_match` with this peak.
PEAK, _REACH = 65535, 3


def find_scenes(folder: Path) -> list[Path]:
    """List the folders that hold a truth, `HR.png`, beside their `LR*` frames."""
    truths = (path for path in find_images(folder, recursive=True) if path.name == "HR.png")
    return [path.parent for path in truths if scene_frames(path.parent)]


def read_scene(folder: Path, contract: Contract) -> tuple[Frame, Frame]:
    """Read the clearest frames, and the truth at the model's scale, NaN where it is masked."""
    try:
        burst = np.stack(
            as_burst([page.frame for page in read_burst(folder, contract, quiet=True)], contract)
        )
    except FrameError as error:
        raise FrameError(f"{folder}: {error}") from error
    truth = read_frames(folder / "HR.png")[0].astype(np.float32)
    truth[read_frames(folder / "SM.png")[0] == 0] = np.nan
    ratio = truth.shape[1] // burst.shape[2]
    if ratio % contract.scale:
        raise FrameError(f"{folder} is a x{ratio} scene, and the model is x{contract.scale}")
    return burst.astype(np.float32), average_pool(truth, ratio // contract.scale)


def best_match(image: Frame, truth: Frame) -> tuple[Frame, Frame]:
    """Crop `image`'s border, and pair it with the truth at the best shift and brightness."""
    inner = image[_REACH:-_REACH, _REACH:-_REACH].astype(np.float64)
    shifted = [each for row in sliding_window_view(truth, inner.shape) for each in row]
    best = min(shifted, key=lambda each: float(np.nanvar(each - inner)))
    return inner, best - np.nanmean(best - inner)
