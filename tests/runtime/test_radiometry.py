"""Degrees, FLIR's sequences, and other makers' JPEGs."""

import io
import json
import struct
import subprocess
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from irsr.runtime import IrsrError, Upscaler
from irsr.runtime.io.degrees import read_degrees
from irsr.runtime.io.images import read_frames, read_pages
from tests.conftest import needs
from tests.frames import block_means, scene
from tests.runtime.flir_files import camera_record, fff
from tests.runtime.test_formats import flir_segments, tagged_jpeg

PLANE = scene(64, 48, level=17000, span=3000)
E60 = "data/files/flir_e60_radiometric.jpg"


def flir_jpeg(path, **settings):
    path.write_bytes(
        tagged_jpeg(flir_segments(PLANE, None, camera_record(**settings)), make="FLIR")
    )
    return path


def test_a_real_flir_jpeg_in_celsius(irsr, shared, tmp_path):
    command = "upscale", shared / E60, "-o", tmp_path / "a.tiff", "--units=celsius"
    assert irsr(*command, "--model=faithful") == (0, "", "")
    (page,), (degrees,) = read_pages(tmp_path / "a.tiff"), read_degrees(shared / E60)
    assert page.frame.dtype == np.float32
    assert page.frame.mean() == pytest.approx(4.123, abs=0.005)
    assert np.allclose(block_means(page.frame), degrees, atol=1e-4)
    assert 'role="unittype">celsius<' in page.tags.main[42112]


@pytest.mark.parametrize("units", ["celsius", "kelvin", "fahrenheit"])
def test_every_pixel_agrees_with_an_independent_reader(shared, units):
    theirs = pytest.importorskip("flyr").unpack(str(shared / E60))
    assert np.abs(next(read_degrees(shared / E60, units)) - getattr(theirs, units)).max() < 0.001
    reflected = {"celsius": -10, "kelvin": 263.15, "fahrenheit": 14}[units]
    (ours,) = read_degrees(shared / E60, units, emissivity=0.7, reflected=reflected)
    theirs = theirs.adjust_metadata(emissivity=0.7, reflected_apparent_temperature=263.15)
    assert np.abs(ours - getattr(theirs, units)).max() < 0.001


def test_a_window_and_much_humid_air_agree_with_it_too(shared, tmp_path):
    theirs = pytest.importorskip("flyr").unpack(str(shared / E60))
    stated = [theirs.metadata[name] for name in ("emissivity", "object_distance")]
    content = bytearray((shared / E60).read_bytes())
    place = content.index(struct.pack("<2f", *stated))
    struct.pack_into("<6f4xf", content, place, 0.9, 120, 280, 305, 290, 0.8, 0.85)
    (tmp_path / "a.jpg").write_bytes(content)
    changed = pytest.importorskip("flyr").unpack(str(tmp_path / "a.jpg")).celsius
    assert np.abs(changed - theirs.celsius).mean() > 5
    assert np.abs(next(read_degrees(tmp_path / "a.jpg")) - changed).max() < 0.01


def test_counts_and_degrees_are_inverses_in_either_byte_order(tmp_path):
    settings = {"window": 0.8, "metres": 50}
    (page,) = read_pages(flir_jpeg(tmp_path / "a.jpg", **settings))
    (degrees,) = read_degrees(flir_jpeg(tmp_path / "b.jpg", order=">", humidity=50, **settings))
    assert np.allclose(page.calibration.counts(degrees, "celsius"), PLANE, atol=0.01, rtol=0)
    assert np.isnan(page.calibration.degrees(np.array(0), "kelvin"))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--emissivity=0.9", "give --units too"),
        ("--units=celsius --emissivity=95", "at most 1"),
        ("--units=kelvin --reflected=-5", "above 0 K"),
        ("--band=2", "leave out --band"),
    ],
)
def test_options_that_cannot_work_are_refused(irsr, tmp_path, options, words):
    command = "upscale", flir_jpeg(tmp_path / "a.jpg"), "-o", tmp_path / "b.tiff"
    assert irsr(*command, *options.split()).refused(words)


def test_files_with_no_conversion_are_refused_and_the_rest_go_on(irsr, tmp_path):
    flir_jpeg(tmp_path / "flir.rjpg")
    raw = PLANE.tobytes()
    (tmp_path / "dji.jpg").write_bytes(tagged_jpeg([(3, raw[:4000]), (3, raw[4000:])]))
    outcome = irsr("upscale", tmp_path, "-o", tmp_path / "out", "--units=celsius")
    assert outcome.refused("dji.jpg", "leave out --units", "Thermal SDK")
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["flir.tiff"]
    with pytest.raises(IrsrError, match="no usable calibration"):
        next(read_degrees(flir_jpeg(tmp_path / "blank.jpg", r1=0)))


@pytest.mark.parametrize("name", ["a.seq", "a.csq", "a.fff"])
@pytest.mark.parametrize("order", "<>")
def test_each_frame_of_a_sequence_becomes_a_page(irsr, upscaler, tmp_path, name, order):
    frames = [scene(64, 48, seed=seed) for seed in range(1 if name == "a.fff" else 3)]
    frames[0][5, :2] = 0x4646, 0x0046  # which spells the signature
    encode = imagecodecs.jpegls_encode if name == "a.csq" else np.ndarray.tobytes
    parts = [fff(frame, bytes(encode(frame)), camera_record(), order=order) for frame in frames]
    (tmp_path / name).write_bytes(bytes(12).join(parts))
    assert irsr("upscale", tmp_path, "-o", tmp_path / "out") == (0, "", "")
    assert np.array_equal(read_frames(tmp_path / "out/a.tiff"), list(map(upscaler, frames)))


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/upscaling.md").read_text()
    monkeypatch.chdir(tmp_path)
    Path("flight.csq").write_bytes(fff(PLANE, camera=camera_record()) * 2)
    exec(manual.split("```py\n")[1].split("```")[0], names := {"Upscaler": Upscaler})
    hottest = next(read_degrees("flight.csq", emissivity=0.9, reflected=15)).max()
    assert names["hottest"] == pytest.approx([hottest] * 2, abs=0.1)


def test_a_sequence_that_was_cut_short_keeps_its_whole_frames(irsr, tmp_path):
    (tmp_path / "a.seq").write_bytes((fff(PLANE) * 3)[:-100])
    outcome = irsr("upscale", tmp_path / "a.seq", "-o", tmp_path / "a.tiff")
    assert (outcome.status, len(read_frames(tmp_path / "a.tiff"))) == (0, 2)
    assert "only 2 frames are whole" in outcome.err


def test_a_sequence_that_is_a_bomb_is_refused_undecoded(tmp_path):
    (tmp_path / "a.csq").write_bytes(fff(np.empty((8000, 8000), "u2"), b"\xff\xd8\xff") * 9)
    with pytest.raises(IrsrError, match="limit"):
        read_frames(tmp_path / "a.csq")


def test_a_frames_time_and_position_are_what_exiftool_reads(irsr, tmp_path):
    needs("exiftool")
    position = struct.pack("<I4xcxc5xddf148x", 1, b"S", b"W", -33.5125, -70.25, 520.5)
    (tmp_path / "a.fff").write_bytes(fff(PLANE, None, camera_record(), position, "<"))
    assert irsr("upscale", tmp_path / "a.fff", "-o", tmp_path / "a.tiff").status == 0
    names = "-Composite:GPSPosition", "-GPSAltitude", "-*DateTimeOriginal"
    command = ["exiftool", "-j", "-n", *names, tmp_path / "a.fff", tmp_path / "a.tiff"]
    before, after = json.loads(subprocess.check_output(command))
    assert before["GPSPosition"] == after["GPSPosition"] == "-33.5125 -70.25"
    assert before["GPSAltitude"] == after["GPSAltitude"]
    assert before["DateTimeOriginal"] == f"{after['SubSecDateTimeOriginal']}-05:00"


@pytest.mark.parametrize(
    ("size", "stated"),
    [((256, 192), (256, 384, 8)), ((192, 256), (384, 256, 8)), ((256, 192), (256, 192, 16))],
)
def test_a_p2_pro_jpeg_gives_its_degrees(tmp_path, size, stated):
    plane = scene(*size, level=19000)
    header = b"\0\2\0\1IJPEG\0" + bytes(22) + struct.pack("<Q2xHHBx", plane.nbytes, *stated) * 3
    data = bytes(plane.nbytes) + plane.tobytes() + bytes(plane.nbytes)
    segments = [(2, header), *((3, data[i : i + 65000]) for i in range(0, len(data), 65000))]
    (tmp_path / "a.jpg").write_bytes(tagged_jpeg(segments, make="Infisense"))
    assert np.allclose(next(read_degrees(tmp_path / "a.jpg")), plane / 64 - 273.15)


RAW = scene().tobytes()


@pytest.mark.parametrize(
    ("content", "maker"),
    [
        (tagged_jpeg(make="") + b"HDRI" + bytes(40) + RAW, "HIKMICRO"),
        (tagged_jpeg(make="") + tagged_jpeg() + b"HDRI" + RAW + tagged_jpeg(), "HIKMICRO"),
        (tagged_jpeg(make="Guide") + RAW, "Guide"),
        (tagged_jpeg([(7, RAW)], make="Acme"), "Acme"),
        (tagged_jpeg([(3, RAW), (3, RAW)], make=""), "unknown maker"),
    ],
    ids=range(5),
)
def test_a_preview_is_never_enlarged_in_place_of_measurements(irsr, tmp_path, content, maker):
    (tmp_path / "a.jpg").write_bytes(content)
    assert irsr("upscale", tmp_path, "-o", tmp_path / "out").refused(maker, "maker's tool")


def test_an_ordinary_jpegs_extras_are_not_measurements(tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 255, (200, 200), np.uint8))
    noise.save(two := io.BytesIO(), "MPO", save_all=True, append_images=[noise], icc_profile=RAW)
    thumbnail = 0, b"JFXX\0\x10" + tagged_jpeg() + RAW
    for content in (two.getvalue(), tagged_jpeg([thumbnail]), tagged_jpeg() + bytes(50_000)):
        (tmp_path / "a.jpg").write_bytes(content)
        assert read_frames(tmp_path / "a.jpg")[0].dtype == np.uint8


@pytest.mark.parametrize(
    ("name", "shape", "mean"),
    [
        ("flir_sequence.seq", (2, 480, 640), 17870.48),
        ("flir_sequence.csq", (8, 768, 1024), 14504.61),
        ("p2pro_like.jpg", (1, 192, 256), 18895.83),
        ("optris_header.csv", (1, 48, 64), 22.105),
    ],
)
def test_reported_files(shared, name, shape, mean):
    frames = np.array(read_frames(shared / "data/reported/cameras" / name))
    assert (frames.shape, frames[0].mean()) == (shape, pytest.approx(mean, abs=0.005))
