"""A bundle of two sizes, through the real compiler and its simulator."""

import json

import numpy as np
import pytest
from msgspec import structs

from irsr.export import simulate, verify
from irsr.export.source import graph_sizes
from irsr.runtime import Bundle, Upscaler
from tests.export.graphs import export, small_upscaler
from tests.frames import scene


def test_each_size_is_built_verified_audited_and_simulated(irsr, tmp_path):
    axes, path = {"x": {2: "h", 3: "w"}}, tmp_path / "a.irsr"
    graph = export(small_upscaler(), (1, 1, 16, 16), tmp_path / "a.onnx", dynamic_axes=axes)
    sizes = "--size=96x64", "--size=40x30", "--size=96x64"
    outcome = irsr("build", graph, "-o", path, "--precision=int8", *sizes)
    assert outcome.status == 0, outcome.err
    assert "40x30: " in outcome.out
    bundle = Bundle.load(path)
    assert [each.manifest.size for each in bundle.by_size()] == [(96, 64), (40, 30)]
    assert bundle.manifest.compiler_options["single_core_mode"]

    result = verify(path)
    assert result.passed
    assert [check.size for check in result.checks] == ["96x64"] * 2 + ["40x30"] * 2

    report = json.loads(irsr("audit", path, "--json").out)
    assert report["estimate"] == structs.asdict(bundle.manifest.estimate)
    assert report["other_sizes"]["40x30"]["estimate"] == structs.asdict(
        bundle.manifest.other_sizes[0].estimate
    )

    frame = scene(40, 30, dtype=np.float32)
    with Upscaler(bundle, simulate) as simulated:
        assert 0 < np.abs(simulated(frame) - Upscaler(bundle)(frame)).max() < 0.01 * np.ptp(frame)
        assert len(simulated.backend.opened) == 1


@pytest.mark.parametrize("given", ["64x48", (64, 48), [64, 48], ["64x48", (64, 48)]])
def test_one_size_may_be_given_in_any_form(given):
    assert graph_sizes(given) == [(64, 48)]
