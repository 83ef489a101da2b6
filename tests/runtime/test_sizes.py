"""Bundles of several sizes: the shipped default, and the format before it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from irsr.runtime import DEFAULT_BUNDLE, Bundle, IrsrError, Upscaler
from irsr.runtime.bundle.archive import ANY_SIZE_ENTRY
from irsr.runtime.contract import Size
from irsr.runtime.tiling import cheapest_graph, tile_count
from tests.frames import scene

SIZES = ["160x120", "256x192", "320x256", "384x288", "640x512", "1280x1024"]


def npu_ms(bundle, size):
    graph = cheapest_graph([each.manifest for each in bundle.by_size()], Size(*size))
    return tile_count(graph, Size(*size)) * graph.estimate.npu_ms


def test_the_default_has_a_graph_for_each_common_camera(npu, shipped):
    assert str(shipped.manifest.size) == "640x512"
    with Upscaler(npu.register(shipped)) as on_npu:
        assert [str(on_npu.graph_for(Size.parse(size)).size) for size in SIZES] == SIZES
        assert str(on_npu.graph_for(Size(640, 480)).size) == "640x512"
    assert npu_ms(shipped, (256, 192)) <= 0.3 * npu_ms(shipped, (640, 512))
    assert npu_ms(shipped, (400, 100)) < 0.3 * npu_ms(shipped, (640, 512))  # in small tiles


def test_a_size_is_opened_only_when_a_frame_needs_it(npu, shipped, upscaler):
    with Upscaler(npu.register(shipped)) as on_npu:
        assert npu.counter("contexts") == 0
        for size, contexts in [((256, 192), 3), ((250, 190), 3), ((160, 120), 6)]:
            frame = scene(*size, dtype=np.float32)
            assert np.abs(on_npu(frame) - upscaler(frame)).max() < 1e-3 * np.ptp(frame)
            assert npu.counter("contexts") == contexts
    assert npu.counter("contexts") == npu.counter("buffers") == 0
    with pytest.raises(IrsrError, match="closed"):
        on_npu(scene(320, 256))


def test_a_cpu_runs_each_static_graph_if_there_is_none_for_any_size(shipped, upscaler):
    entries = {name: data for name, data in shipped.entries.items() if name != ANY_SIZE_ENTRY}
    frames = [scene(*size, dtype=np.float32) for size in [(160, 120), (256, 192)] * 2]
    with Upscaler(replace(shipped, entries=entries), "onnx") as static:
        assert np.allclose(list(static.map(frames))[3], upscaler(frames[3]), atol=0.01, rtol=0)
        assert len(static.backend.opened) == 2


def test_the_self_test_covers_every_size(irsr, shipped, tmp_path):
    main, small, other, *_ = shipped.by_size()
    answer = "selftest/output_0.npy"
    content = other.entries[answer]
    wrong = replace(
        other, entries={**other.entries, answer: content[:-8] + bytes(4) + content[-4:]}
    )
    Bundle.joined([small, wrong]).save(tmp_path / "a.irsr")
    outcome = irsr("verify", tmp_path / "a.irsr", "--backend=onnx")
    assert outcome.status == 1
    assert [line.split(", ")[-1] for line in outcome.out.splitlines()[1:3]] == ["ok", "FAILED"]
    assert f"onnx at {other.manifest.size}" in outcome.out
    assert irsr("verify", "--backend=onnx", "--size=99x99").refused("built for 160x120, 256x192")
    assert Bundle.joined(shipped.by_size()) == shipped != main


def test_bench_has_a_row_for_each_size(irsr, shipped, tmp_path):
    Bundle.joined(shipped.by_size([Size(256, 192), Size(160, 120)])).save(tmp_path / "a.irsr")

    def rows(*arguments):
        outcome = irsr("bench", *arguments, "--duration=0.01", "--json")
        return [(row["size"], row["npu_ms"]) for row in json.loads(outcome.out)["rows"]]

    due = [(size, npu_ms(shipped, Size.parse(size))) for size in SIZES[:2]]
    assert rows(tmp_path / "a.irsr") == due
    assert rows(DEFAULT_BUNDLE, "--size=256x192") == due[1:]


@pytest.mark.parametrize(("size", "is_advised"), [((256, 192), False), ((80, 60), True)])
def test_stream_advises_a_size_only_if_the_bundle_lacks_it(
    irsr, npu, shipped, tmp_path, size, is_advised
):
    npu.register(shipped)
    np.save(tmp_path / "a.npy", scene(*size))
    outcome = irsr("stream", tmp_path / "a.npy", "-o", tmp_path / "a.mkv")
    assert outcome.status == 0
    assert ("--size {}x{}".format(*size) in outcome.err) == is_advised


def test_a_format_1_bundle_opens_as_before(irsr, npu):
    path = Path(__file__).parents[1] / "stored/bundles/packed-detail-3.irsr"
    bundle = npu.register(Bundle.load(path))
    assert bundle.by_size() == [bundle]
    for backend in ("onnx", "npu"):
        outcome = irsr("verify", path, "--backend", backend)
        assert (outcome.status, f"\n{backend}: error" in outcome.out) == (0, True)
