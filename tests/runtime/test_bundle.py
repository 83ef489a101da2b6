import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from msgspec import structs

from irsr.runtime import DEFAULT_BUNDLE, Bundle, IrsrError, Upscaler
from irsr.runtime.contract import StageSpec
from irsr.runtime.io.images import write_frames
from tests.frames import scene


def rezip(path, change):
    with zipfile.ZipFile(DEFAULT_BUNDLE) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    change(entries)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)


def from_the_future(entries):
    manifest = json.loads(entries["manifest.json"])
    entries["manifest.json"] = json.dumps({**manifest, "format_version": 99})


SPOILERS = {
    "No such file": lambda path: None,
    "Is a directory": lambda path: path.mkdir(),
    "not a bundle": lambda path: path.touch(),
    "cut short": lambda path: path.write_bytes(DEFAULT_BUNDLE.read_bytes()[:50_000]),
    "manifest.json": lambda path: rezip(path, lambda entries: entries.pop("manifest.json")),
    "model.rknn": lambda path: rezip(path, lambda entries: entries.pop("model.rknn")),
    "256x192/model.rknn": lambda path: rezip(
        path, lambda entries: entries.pop("sizes/256x192/model.rknn")
    ),
    "not a whole": lambda path: rezip(
        path, lambda entries: entries.update({"manifest.json": "[]"})
    ),
    "checksum": lambda path: rezip(path, lambda entries: entries.update({"model.onnx": "x"})),
    "upgrade irsr": lambda path: rezip(path, from_the_future),
}


@pytest.mark.parametrize("words", SPOILERS)
def test_a_bad_bundle_gets_one_message(irsr, tmp_path, words):
    bundle, source, target = tmp_path / "bad.irsr", tmp_path / "a.png", tmp_path / "b.png"
    SPOILERS[words](bundle)
    write_frames(source, [scene()])
    assert irsr("upscale", source, "-o", target, "--model", bundle).refused("bad.irsr", words)
    assert irsr("verify", bundle).refused("bad.irsr", words)
    assert not target.exists()


def test_damage_anywhere_is_refused_or_harmless(shipped, tmp_path):
    rng, whole = np.random.default_rng(0), Bundle.joined(shipped.by_size()[1:3])
    whole.save(tmp_path / "a.irsr")
    content = (tmp_path / "a.irsr").read_bytes()
    for position in [*rng.integers(len(content), size=20), *rng.integers(-400, 100, 80)]:
        damaged = bytearray(content)
        damaged[position] ^= 1 << rng.integers(8)
        (tmp_path / "a.irsr").write_bytes(damaged)
        try:
            loaded = Bundle.load(tmp_path / "a.irsr")
        except IrsrError:
            continue
        assert loaded == whole


def test_a_bundle_survives_saving(tmp_path):
    Bundle.load().save(tmp_path / "copy.irsr")
    assert Bundle.load(tmp_path / "copy.irsr") == Bundle.load()


def test_host_stages_from_a_later_release_are_refused():
    bundle = Bundle.load()
    contract = structs.replace(bundle.manifest.contract, stages=StageSpec("packed-detail", 99))
    with pytest.raises(IrsrError, match="upgrade"):
        Upscaler(replace(bundle, manifest=structs.replace(bundle.manifest, contract=contract)))


def test_the_self_test_needs_no_compiler(irsr):
    outcome = irsr("verify", "--backend", "onnx", "--json")
    assert outcome.status == 0
    assert 0 < json.loads(outcome.out)["checks"][0]["error"] < 1e-4


def with_manifest(change, path):
    """Save a stored bundle after `change` has edited its manifest's JSON."""
    stored = Path(__file__).parents[1] / "stored/bundles/unit-range-1.irsr"
    with zipfile.ZipFile(stored) as old, zipfile.ZipFile(path, "w") as new:
        change(fields := json.loads(old.read("manifest.json")))
        for name in old.namelist():
            new.writestr(name, json.dumps(fields) if name == "manifest.json" else old.read(name))
    return path


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda fields: fields["parity"].pop("limits"), "limits"),
        (lambda fields: fields["estimate"].pop("npu_ms"), "npu_ms"),
        (lambda fields: fields["tools"].clear(), "rknn-toolkit2"),
        (lambda fields: fields.update(precision="fp8"), "fp8"),
        (lambda fields: fields["contract"].update(scale="2"), "contract.scale"),
        (lambda fields: fields["contract"].update(size_multiple=[0, 0]), "size_multiple"),
        (lambda fields: fields["contract"].update(colour=True), "colour"),
        (lambda fields: fields["contract"]["stages"]["settings"].update(gamma=2), "gamma"),
        (lambda fields: fields["contract"]["stages"]["settings"].update(skip="area"), "area"),
    ],
)
def test_a_wrong_field_is_named_on_load(irsr, tmp_path, change, words):
    path = with_manifest(change, tmp_path / "a.irsr")
    assert irsr("verify", path, "--backend=onnx").refused("a.irsr", words)
