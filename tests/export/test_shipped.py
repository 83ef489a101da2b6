"""The shipped weights of eirsr-t-opt other than the default bundle's."""

import numpy as np
import pytest

from irsr.evaluation.clean_up import guided_filter
from irsr.evaluation.degradation import degrade, with_sensor_noise
from irsr.evaluation.metrics import psnr
from irsr.evaluation.scoring import bicubic
from irsr.export import build
from irsr.runtime import Upscaler
from tests.frames import block_means, scene


@pytest.mark.parametrize("scale", [3, 4])
def test_other_scales_build_keep_block_means_and_beat_bicubic(scale):
    low, truth = degrade(scene(360, 300), scale)
    result = Upscaler(build("eirsr-t-opt", size="80x60", scale=scale))(low)
    assert np.abs(block_means(result, scale) - low).max() < 0.01
    assert psnr(result, truth) > psnr(bicubic(low, scale), truth) + 1


def test_enhance_beats_a_guided_filter_in_the_same_time(upscaler, small_bundle):
    bundle = build("eirsr-t-opt", size="80x60", weights="enhance")
    assert bundle.manifest.estimate["npu_ms"] == small_bundle.manifest.estimate["npu_ms"]
    low, truth = degrade(scene(320, 240), 2)
    noisy, enhance = with_sensor_noise(low, 3, 3, np.random.default_rng(0)), Upscaler(bundle)
    filtered = (guided_filter(upscaler(noisy), 3 * k, r) for k in (1, 2, 3, 4) for r in (1, 2, 3))
    assert psnr(enhance(noisy), truth) > max(psnr(each, truth) for each in filtered)

    counts = noisy.round().astype(np.uint16)
    assert np.abs(enhance(counts) - enhance(counts.astype(np.float64))).max() <= 0.501
    assert (enhance(np.full((20, 30), 21.5, np.float32)) == 21.5).all()
