"""Each way of storing a frame, with its tags."""

import io
import json
import struct
import subprocess
import sys
import zipfile

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image
from PIL.ExifTags import IFD

from irsr.runtime import DEFAULT_BUNDLE, IrsrError
from irsr.runtime.io.images import find_images, read_frames, read_pages, write_frames
from tests.conftest import needs
from tests.frames import scene
from tests.runtime.flir_files import camera_record, fff

DEGREES = scene(24, 16, level=-5, span=40, dtype=np.float32).round(2)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_tiffs_to_and_from_another_library(tmp_path, dtype, order, compression):
    pages = np.random.default_rng(0).uniform(-100 * (dtype[0] != "u"), 100, (2, 5, 7)).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", pages, byteorder=order, compression=compression)
    frames = read_frames(tmp_path / "a.tif")
    assert frames[0].dtype == dtype
    assert np.array_equal(frames, pages)
    write_frames(tmp_path / "b.tif", frames)
    assert np.array_equal(tifffile.imread(tmp_path / "b.tif"), pages)


@pytest.mark.parametrize(
    ("name", "frame"),
    [("a.pgm", scene()), ("a.npy", DEGREES.astype("f8")), ("a.csv", DEGREES), ("a.tsv", DEGREES)],
)
def test_other_formats_go_in_and_out(irsr, upscaler, tmp_path, name, frame):
    write_frames(tmp_path / "in" / name, [frame])
    assert irsr("upscale", tmp_path / "in" / name, "-o", tmp_path / name).status == 0
    assert np.allclose(read_frames(tmp_path / name), upscaler(frame), rtol=1e-6)
    assert irsr("upscale", tmp_path / "in", "-o", tmp_path / "out").status == 0
    assert np.array_equal(read_frames(tmp_path / "out/a.tiff"), [upscaler(frame)])


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("shape", [(1, 1), (7, 5), (1100, 1000)])
def test_opencv_reads_our_png(tmp_path, dtype, shape):
    frame = np.random.default_rng(0).integers(0, 1 << 16, shape).astype(dtype).T
    write_frames(tmp_path / "a.png", [frame])
    assert np.array_equal(cv2.imread(str(tmp_path / "a.png"), cv2.IMREAD_UNCHANGED), frame)


def test_a_14_bit_pgm_keeps_its_counts(tmp_path):
    (tmp_path / "a.pgm").write_bytes(
        b"P5\n# raw\n160 120\n16383\n" + scene().astype(">u2").tobytes()
    )
    assert np.array_equal(read_frames(tmp_path / "a.pgm"), [scene()])


@pytest.mark.parametrize("array", [np.array([[{}]]), np.zeros((8, 8, 3)), np.zeros(9)])
def test_an_npy_that_is_no_frame_is_refused(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(IrsrError, match=r"a\.npy"):
        read_frames(tmp_path / "a.npy")


def text(delimiter=",", cell="{:.2f}".format, before=lambda row: ""):
    return "".join(
        f"{before(i)}{delimiter.join(map(cell, row))}\n" for i, row in enumerate(DEGREES)
    )


GRIDS = {
    "semicolons": text(";").replace(".", ","),
    "tabs": text("\t").replace(".", ",").replace("\n", "\t\r\n"),
    "spaces": text(" ", "{:7.2f}".format),
    "quoted commas": text(cell=lambda value: f'"{value:.2f}"'.replace(".", ",")),
    "units": text(cell="{:.2f} °C".format).replace("-", "\u2212"),
    "titles": f"File:,a 1.jpg\nEmissivity,0.95{',' * 22}\n\n{text()}\nExported 2025-01-02\n",
    "a frame's label": text(before=lambda row: "," if row else "Frame 1,"),
    "pandas": f",{','.join(map(str, range(24)))}\n" + text(before="{},".format),
    "named columns": ",".join(f"Column {i}" for i in range(24)) + "\n" + text(),
    "optris": f"24,16\n{text()}",
    "optris, with decimal commas": "24;16\n" + text(";").replace(".", ","),
    "optris, saved by a spreadsheet": f"16,24{',' * 22}\n{text()}",
    "double spacing": text().replace("\n", "\r\r\n"),
}


@pytest.mark.parametrize("style", GRIDS)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_grids_as_they_are_exported(tmp_path, style, encoding):
    (tmp_path / "a.csv").write_bytes(GRIDS[style].encode(encoding))
    assert np.array_equal(read_frames(*find_images(tmp_path)), [DEGREES])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (text()[:-30], "line 16 has"),
        (f"{text()}\n{text()}", "line 17 is blank"),
        (text().replace(f"{DEGREES[0, 3]:.2f}", "hot", 1), "line 1 has 'hot'"),
        ("7,123\t7,124\n7,125\t7,126\n", "thousands"),
        (f"24,17\n{text()}", "states a size of 24x17, and holds 24x16"),
        ("ncols 2\nnrows 2\nxllcorner 0\nyllcorner 0\ncellsize 1\n1 2 3\n", "states 2x2 values"),
        ("words\nonly\n", "no grid"),
    ],
)
def test_a_doubtful_grid_is_refused(tmp_path, content, words):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(IrsrError, match=words):
        read_frames(tmp_path / "a.csv")


def test_gaps_in_a_grid_are_missing_data(tmp_path):
    (tmp_path / "a.csv").write_text("1.5,,3\nNaN,5,6\n7,8,#N/A\n")
    assert np.flatnonzero(np.isnan(read_frames(tmp_path / "a.csv"))).tolist() == [1, 3, 8]


def test_logs_and_labels_in_a_folder_are_not_frames(tmp_path):
    write_frames(tmp_path / "a.png", [scene()])
    (tmp_path / "a.txt").write_text("0 0.5 0.5 0.1 0.1\n" * 20)
    names = "time,lat,lon,alt,roll,pitch,yaw,speed\n"
    (tmp_path / "flight.csv").write_text(names + "1,2,3,4,5,6,7,8\n" * 20)
    assert find_images(tmp_path) == [tmp_path / "a.png"]


XMP = (
    b'<rdf:Description drone-dji:RelativeAltitude="+30.50" drone-dji:CalibratedFocalLength="760.25"'
    b' drone-dji:DewarpData="2022-01-01;760.0,761.0,-2.5,1.5,0.10,0.20">'
    b"<drone-dji:CalibratedOpticalCenterX>32</drone-dji:CalibratedOpticalCenterX></rdf:Description>"
)


def tagged_jpeg(segments=(), size=(64, 48), make="DJI"):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[271] = make
    exif[IFD.Exif] = {37386: 13.0, 41486: 588.25, 40962: size[0], 36867: "2024:05:06 07:08:09"}
    exif[IFD.GPSInfo] = {1: "N", 2: (53.0, 26.0, 51.37)}
    Image.new("L", size).save(buffer, "JPEG", exif=exif, xmp=XMP)
    extra = b"".join(
        struct.pack(">BBH", 0xFF, 0xE0 + n, len(data) + 2) + data for n, data in segments
    )
    return buffer.getvalue()[:2] + extra + buffer.getvalue()[2:]


@pytest.mark.parametrize("name", ["b.tiff", "b.png", "b.jpg"])
def test_tags_are_carried_and_those_in_pixels_grow(irsr, tmp_path, name):
    (tmp_path / "a.jpg").write_bytes(tagged_jpeg())
    assert irsr("upscale", tmp_path / "a.jpg", "-o", tmp_path / name).status == 0
    tags = next(read_pages(tmp_path / name)).tags
    assert tags.exif == {37386: 13, 41486: 1176.5, 40962: 128, 36867: "2024:05:06 07:08:09"}
    assert (tags.main[271], tags.gps) == ("DJI", {1: "N", 2: (53, 26, pytest.approx(51.37))})
    for kept in (b'"+30.50"', b'"1520.50"', b";1520.0,1522.0,-5.0,3.0,0.10,0.20", b"X>64<"):
        assert kept in tags.xmp


def test_a_map_keeps_its_place_and_its_no_data_marker(irsr, tmp_path):
    frame = scene(64, 48)
    frame[:10] = 0
    place = {33550: (0.5, 0.5, 0.0), 33922: (0.0, 0.0, 0.0, 500e3, 6e6, 0.0), 42113: "0"}
    Image.fromarray(frame).save(tmp_path / "a.tif", tiffinfo=place)
    assert irsr("upscale", tmp_path / "a.tif", "-o", tmp_path / "b.tif").status == 0
    result, tags, *_ = next(read_pages(tmp_path / "b.tif"))
    assert tags.main == {**place, 33550: (0.25, 0.25, 0.0)}
    assert (result.dtype, result[:20].max()) == (np.uint16, 0)
    assert 6950 < result[20:].min() < result.max() < 7350


def flir_segments(plane, pixels, camera=b""):
    data = fff(plane, pixels, camera)
    return [(1, b"FLIR\0\1\0\0" + data[i : i + 3000]) for i in range(0, len(data), 3000)]


@pytest.mark.parametrize("kind", ["flir", "flir png", "flir swapped png", "dji"])
def test_a_radiometric_jpeg_gives_its_counts(irsr, upscaler, tmp_path, kind):
    plane = scene(64, 48)
    raw = plane.tobytes()
    png = cv2.imencode(".png", plane.byteswap() if "swapped" in kind else plane)[1].tobytes()
    segments = flir_segments(plane, png if "png" in kind else raw)
    if kind == "dji":
        segments = [(3, raw[:4000]), (3, raw[4000:]), (4, b"settings")]
    (tmp_path / "a.JPG").write_bytes(tagged_jpeg(segments, (128, 96)))
    assert irsr("upscale", tmp_path, "-o", tmp_path / "out").status == 0
    result, tags, *_ = next(read_pages(tmp_path / "out/a.tiff"))
    assert np.array_equal(result, upscaler(plane))
    assert tags.exif[41486] == 588.25  # it was stated for the picture, which was enlarged already

    (tmp_path / "a.JPG").write_bytes(tagged_jpeg([(n, data[:-60]) for n, data in segments]))
    assert irsr("upscale", tmp_path / "a.JPG", "-o", tmp_path / "b.tiff").refused("a.JPG")


@pytest.mark.parametrize(
    ("name", "plane"),
    [
        ("flir_e60_radiometric.jpg", "wikimedia-flir/wikimedia-flir-11.png"),
        (
            "dji_m30t_rjpeg_1280_preview_640_raw.JPG",
            "thermal-parser/thermal-parser-M30T_DJI_0001_R.png",
        ),
    ],
)
def test_real_radiometric_jpegs(shared, name, plane):
    assert np.array_equal(
        *(read_frames(shared / "data" / p) for p in (f"files/{name}", f"val/{plane}"))
    )


def test_real_files_as_a_folder_keep_what_exiftool_reads(irsr, shared, tmp_path):
    needs("exiftool")
    files = shared / "data/files"
    assert irsr("upscale", files, "-o", tmp_path, "--preview").refused("false_colour.png", "colour")
    assert len(list(tmp_path.glob("previews/*"))) == len(list(tmp_path.glob("*.*"))) == 8
    names = "-GPSPosition", "-GPSAltitude", "-DateTimeOriginal", "-CameraModel", "-FocalLength"
    for name in ("flirpy_uint16_lzw.tiff", "workswell_no_photometric_tag.tiff"):
        report = subprocess.check_output(["exiftool", "-j", *names, files / name, tmp_path / name])
        before, after = ({**each, "SourceFile": ""} for each in json.loads(report))
        assert before == after
        assert len(after) > 2


def test_the_preview_shows_two_pictures_and_overwrites_no_output(irsr, tmp_path):
    holed = DEGREES.copy()
    holed[3, 3] = np.nan
    write_frames(tmp_path / "a.tiff", [holed])
    command = "upscale", tmp_path / "a.tiff", "-o", tmp_path / "b.tiff"
    assert irsr(*command, "--preview").status == 0
    picture = cv2.imread(str(tmp_path / "b_preview.png"))[34:].astype(int)
    assert 0 < np.abs(picture[:, :960] - picture[:, -960:]).mean() < 20
    assert irsr(*command[:3], tmp_path / "c.png", "--preview", tmp_path / "c.png").refused("both")


@pytest.mark.parametrize("kind", ["a.png", "a.tiff", "pages.tiff", "a.npy", "a.pgm", "a.irsr"])
def test_a_bomb_is_refused_under_a_memory_cap(tmp_path, kind):
    path, arguments = tmp_path / kind, ["--model=faithful"]  # the default has six sizes to hold
    if kind == "a.irsr":
        with zipfile.ZipFile(DEFAULT_BUNDLE) as old, zipfile.ZipFile(path, "w", 8, True, 1) as new:
            for name in old.namelist():
                new.writestr(
                    name, bytes(200 << 20) if name == "model.onnx" else old.read(name), 8, 6
                )
        arguments = ["--model", path]
    elif kind == "a.npy":
        np.lib.format.open_memmap(path, "w+", "u1", (9000, 9000)).flush()
    elif kind == "a.pgm":
        path.write_bytes(b"P5\n12000 12000\n65535\n" + bytes(99))
    elif kind == "pages.tiff":
        page = Image.new("1", (8000, 8000))
        page.save(path, save_all=True, append_images=[page] * 9, compression="packbits")
    else:
        Image.new("1", (12_000, 12_000)).save(path, compression="packbits")
    script = (
        "import resource as r, irsr.runtime.io.batch, irsr.runtime.io.tiff; r.setrlimit(r.RLIMIT_DATA, [1024 * int(line.split()[1])"
        " + (60 << 20) for line in open('/proc/self/status') if 'VmData' in line] * 2); import irsr.cli.__main__"
    )
    command = [sys.executable, "-c", script, "upscale", path, "-o", tmp_path / "b.tiff", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "limit" in done.stderr


def test_any_damage_gives_a_frame_or_a_message(tmp_path):
    rng, originals = (
        np.random.default_rng(0),
        {".jpg": tagged_jpeg(flir_segments(scene(8, 8), bytes(128)))},
    )
    for suffix in (".tiff", ".png", ".npy", ".pgm", ".csv"):
        write_frames(tmp_path / f"a{suffix}", [scene(12, 9)])
        originals[suffix] = (tmp_path / f"a{suffix}").read_bytes()
    originals[".seq"] = fff(scene(8, 8), camera=camera_record()) * 2
    tifffile.imwrite(tmp_path / "a.tif", scene(20, 20), tile=(16, 16), compression="lzw")
    originals[".tif"] = (tmp_path / "a.tif").read_bytes()
    refused = 0
    for suffix, content in [*originals.items()] * 60:
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[rng.integers(min(len(damaged), 300), size=3)] = rng.integers(256, size=3)
        (tmp_path / f"b{suffix}").write_bytes(damaged.tobytes())
        try:
            assert read_frames(tmp_path / f"b{suffix}")[0].ndim == 2
        except IrsrError:
            refused += 1
    assert 60 < refused < 350
