"""How much quality the NPU's arithmetic costs, against the same graph in float32."""

from __future__ import annotations

from functools import partial
from statistics import fmean

from irsr.evaluation.degradation import CAMERA, POOL
from irsr.evaluation.scoring import score_frame
from irsr.export.errors import BuildError
from irsr.export.samples import Samples
from irsr.runtime.backends.protocol import Backend
from irsr.runtime.bundle import Manifest
from irsr.runtime.bundle.manifest import Quality
from irsr.runtime.stages import host_stages
from irsr.runtime.upscaler import upscale_planes

DEFAULT_MAX_LOSS_DB = 1.0


def measure_quality(
    manifest: Manifest, samples: Samples, exact: Backend, simulator: Backend
) -> Quality:
    """Score the sample frames in float32 and in the simulator."""
    contract, tile = manifest.contract, manifest.padded_size
    # Cropped to a few tiles, so that a small graph is not run hundreds of times.
    rows, columns = (contract.scale * max(side, 128) for side in reversed(tile))
    frames = [frame[:rows, :columns] for frame in samples.scored]
    if contract.is_burst and not contract.any_frames:  # each run takes the simulator a minute
        frames = frames[:1]
    # Noise would hide the rounding of a model that does not remove it.
    degradation = CAMERA if host_stages(contract).restores else POOL

    def gain(backend: Backend) -> float:
        run = partial(upscale_planes, contract=contract, tile=tile, backend=backend)
        numbered = enumerate(frames)
        every = (score_frame(run, contract, each, degradation, seed) for seed, each in numbered)
        scores = list(filter(None, every))
        if not scores:
            raise BuildError("the calibration frames are too small or too flat to be scored")
        return fmean(score.gain_db for score in scores)

    before, after = gain(exact), gain(simulator)
    return Quality(samples.origin, round(before, 4), round(after, 4), round(before - after, 4))
