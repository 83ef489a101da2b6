import struct
import subprocess
import sys
import time
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image

from irsr.runtime import DEFAULT_BUNDLE
from irsr.runtime.io.images import read_frames, read_pages, write_frames
from tests.frames import scene


def save(path, frame=None, **options):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(scene(64, 48) if frame is None else frame).save(path, **options)
    return path


def grey():
    return scene(64, 48, level=20, span=200, dtype=np.uint8)


@pytest.mark.parametrize(
    ("name", "dtype", "level"),
    [
        ("a.png", "uint8", 20),
        ("a.png", "uint16", 7000),
        ("a.TIF", "uint16", 7000),
        ("a.tiff", "int16", -100),
        ("a.tiff", "int32", 100_000),
        ("é 'a'.tiff", "float32", -20.5),
    ],
)
def test_a_file_keeps_its_type_and_units(irsr, upscaler, tmp_path, name, dtype, level):
    frame = scene(64, 48, level=level, span=200, dtype=dtype)
    write_frames(tmp_path / name, [frame])
    assert irsr("upscale", tmp_path / name, "-o", tmp_path / "new" / name) == (0, "", "")
    (result,) = read_frames(tmp_path / "new" / name)
    assert result.dtype == dtype
    assert np.array_equal(result, upscaler(frame))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P"])
def test_grey_stored_as_colour_reads_as_grey(tmp_path, mode):
    Image.fromarray(grey()).convert(mode).save(tmp_path / "a.png")
    assert np.array_equal(read_frames(tmp_path / "a.png"), [grey()])


@pytest.mark.parametrize("name", ["a.jpg", "a.tiff"])
def test_a_turned_picture_is_read_as_it_is_shown(tmp_path, name):
    exif = Image.Exif()
    exif[0x0112] = 6
    (frame,) = read_frames(save(tmp_path / name, grey(), exif=exif))
    assert np.abs(frame - np.rot90(grey(), -1).astype(int)).mean() < 3


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_as_a_png_is(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    pictures = (save(tmp_path / name, exif=exif) for name in ("a.tiff", "a.png"))
    assert np.array_equal(*map(read_frames, pictures))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "LA", "P", "1"])
def test_a_tiff_picture_reads_as_it_is_shown(tmp_path, mode):
    (picture := Image.fromarray(grey()).convert(mode)).save(tmp_path / "a.tiff")
    (page,) = read_pages(tmp_path / "a.tiff")
    assert np.array_equal(page.frame, picture.convert("L"))
    assert page.mask is None


def test_every_page_of_a_tiff_is_kept(irsr, upscaler, tmp_path):
    pages = [scene(64, 48, seed=seed) for seed in range(3)]
    more = [Image.fromarray(page) for page in pages[1:]]
    source = save(tmp_path / "a.tiff", pages[0], save_all=True, append_images=more)
    assert irsr("upscale", source, "-o", tmp_path / "b.png").refused("several pages")
    assert irsr("upscale", source, "-o", tmp_path / "b.tiff").status == 0
    assert np.array_equal(read_frames(tmp_path / "b.tiff"), [upscaler(page) for page in pages])


def test_a_folder_goes_on_past_a_bad_file_and_no_two_share_an_output(irsr, tmp_path):
    for name in ("a.jpg", "a.png", "b.jpeg", "c.tif"):
        save(tmp_path / "in" / name, grey())
    for name in ("bad.png", "._a.png", "notes.txt"):
        (tmp_path / "in" / name).write_text("text")
    for name in ("flight.log", "more notes.txt", "a.png.aux.xml"):
        (tmp_path / "in" / name).write_text("text")
    outcome = irsr("upscale", tmp_path / "in", "-o", tmp_path / "out")
    assert outcome.refused("bad.png")
    assert outcome.err.endswith("3 files that irsr does not read as frames: 2 .txt, 1 .log\n")
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert written == {"a.jpg.png", "a.png", "b.png", "c.tif"}


def test_several_inputs_go_into_one_folder(irsr, tmp_path):
    inputs = [save(tmp_path / name) for name in ("a.png", "day1/b.tif", "day2/c.tif")]
    (tmp_path / "a.pgw").write_text("1 0 0 -1 0 0")
    given = inputs[0], tmp_path / "a.pgw", inputs[1], inputs[1], tmp_path / "day2"
    assert irsr("upscale", *given, "-o", tmp_path / "out") == (0, "", "")
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert names == {"a.png", "a.pgw", "b.tif", "c.tif"}
    assert irsr("upscale", *inputs, "-o", tmp_path / "one.tif").refused("must be a folder")
    assert irsr("upscale", *inputs, tmp_path / "z.png", "-o", tmp_path / "no").refused("missing")
    assert not (tmp_path / "no").exists()


def test_inputs_of_one_name_keep_their_folders(irsr, upscaler, tmp_path):
    frames = {name: scene(64, 48, seed=seed) for seed, name in enumerate(["1/a.png", "2/a.png"])}
    inputs = [save(tmp_path / name, frame) for name, frame in frames.items()]
    assert irsr("upscale", *inputs, "-o", tmp_path / "out").status == 0
    for name, frame in frames.items():
        assert np.array_equal(read_frames(tmp_path / "out" / name), [upscaler(frame)])


@pytest.mark.parametrize(
    ("name", "words"),
    [("a.is2", "Fluke"), ("a.vrt", "gdal_translate"), ("a.seq", "FLIR"), ("a.bmp", "(.bmp)")],
)
def test_a_format_that_irsr_does_not_read_is_named(irsr, tmp_path, name, words):
    save(tmp_path / name, grey(), format="BMP")
    assert irsr("upscale", tmp_path / name, "-o", tmp_path / "b.tiff").refused(words, "TIFF")


def spoil(path, kind):
    if kind == "empty":
        path.touch()
    elif kind == "text":
        path.write_text("1,2,3")
    elif kind == "colour":
        save(path, np.dstack([grey(), grey()[::-1], grey()]))
    elif kind == "deep colour":
        path.write_bytes(cv2.imencode(path.suffix, np.dstack([scene(64, 48)] * 3))[1])
    elif kind == "truncated":
        content = save(path, grey()).read_bytes()
        path.write_bytes(content[: len(content) // 2])
    elif kind == "huge":
        content = bytearray(save(path).read_bytes())
        content[16:24] = struct.pack(">II", 12_000, 12_000)
        content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
        path.write_bytes(content)


@pytest.mark.parametrize(
    ("kind", "suffix", "words"),
    [
        ("missing", ".png", "missing"),
        ("empty", ".png", "empty"),
        ("text", ".tiff", "not a whole PNG, TIFF or JPEG"),
        ("colour", ".png", "colours are not temperatures"),
        ("deep colour", ".png", "16-bit"),
        ("deep colour", ".tiff", "16-bit"),
        ("truncated", ".png", "cut short"),
        ("truncated", ".tiff", "cut short"),
        ("truncated", ".jpg", "cut short"),
        ("huge", ".png", "limit"),
    ],
)
def test_a_bad_input_gets_one_message_and_no_output(irsr, tmp_path, kind, suffix, words):
    source = tmp_path / f"frame{suffix}"
    spoil(source, kind)
    outcome = irsr("upscale", source, "-o", tmp_path / "new" / "out.tiff")
    assert outcome.refused(source.name, words)
    assert outcome.err.count("\n") == 1
    assert not (tmp_path / "new").exists()


def test_an_output_that_ends_in_a_slash_is_a_folder(irsr, tmp_path):
    assert irsr("upscale", save(tmp_path / "a.png"), "-o", f"{tmp_path}/new/").status == 0
    assert read_frames(tmp_path / "new/a.png")[0].shape == (96, 128)


def test_a_video_is_pointed_to_stream(irsr, tmp_path):
    (tmp_path / "a.MP4").touch()
    assert irsr("upscale", tmp_path / "a.MP4", "-o", tmp_path / "b.mp4").refused("irsr stream")


def test_an_empty_folder_is_refused(irsr, tmp_path):
    assert irsr("upscale", tmp_path, "-o", tmp_path / "out").refused("holds no")


@pytest.mark.parametrize("name", ["out.png", "out.jpg", "out.bmp"])
def test_a_format_that_would_lose_degrees_is_refused(irsr, tmp_path, name):
    source = save(tmp_path / "a.tiff", scene(dtype=np.float32))
    assert irsr("upscale", source, "-o", tmp_path / name).refused(".tiff")


def test_no_input_is_overwritten(irsr, tmp_path):
    source = save(tmp_path / "in" / "a.png")
    before = source.read_bytes()
    (tmp_path / "link").symlink_to(source.parent)
    bundle = tmp_path / "bundle.png"
    bundle.write_bytes(DEFAULT_BUNDLE.read_bytes())
    for target in (source, source.parent, tmp_path / "link" / "a.png"):
        assert irsr("upscale", source, "-o", target).refused("overwrite")
    assert irsr("upscale", source.parent, "-o", tmp_path / "link").refused("input folder")
    assert irsr("upscale", source, "-o", bundle, "--model", bundle).refused("overwrite")
    assert source.read_bytes() == before


def test_a_write_that_fails_midway_leaves_the_old_file(tmp_path):
    source, target = save(tmp_path / "a.tiff"), tmp_path / "b.tiff"
    target.write_text("old")
    limited = (
        "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (999, 999)); import irsr.cli.__main__"
    )
    command = [sys.executable, "-Bc", limited, "upscale", source, "-o", target, "--overwrite"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, f"irsr: cannot write {target}: File too large\n")
    assert target.read_text() == "old"
    assert sorted(tmp_path.iterdir()) == [source, target]


def test_upscale_imports_no_heavy_package(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "irsr.cli", "upscale"]
    command += [save(tmp_path / "a.png"), "-o", tmp_path / "b.png"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "onnxruntime" in imported
    assert not imported & {"torch", "onnx", "onnxsim", "rknn", "tifffile", "imagecodecs"}


LIBRARIES_STATE = """
import importlib, logging, pkgutil, sys
import av, cv2, imagecodecs, numpy, onnxruntime, PIL.Image, tifffile, tqdm
PIL.Image.init()
plain = dict, list, set, tuple, int, float, str, type(None)
libraries = "PIL", "tifffile", "imagecodecs", "av", "tqdm"
modules = [module for name, module in sys.modules.items() if name.split(".")[0] in libraries]

def state():
    found = {(m.__name__, k): repr(v) for m in modules for k, v in vars(m).items() if isinstance(v, plain) and k[:2] != "__"}
    loggers = [logging.getLogger(name) for name in (None, *libraries)]
    logs = [(each.level, each.handlers[:], each.filters[:], each.disabled) for each in loggers]
    return {**found, "others": (logs, numpy.geterr(), cv2.getNumThreads(), av.logging.get_level())}

before = state()
import irsr.runtime
for module in pkgutil.walk_packages(irsr.runtime.__path__, "irsr.runtime."):
    importlib.import_module(module.name)
after = state()
assert "irsr.runtime.io.tiff" in sys.modules and ("PIL.TiffImagePlugin", "OPEN_INFO") in before
print([name for name in before if before[name] != after[name]])
"""


def test_importing_irsr_changes_no_librarys_globals():
    assert subprocess.check_output([sys.executable, "-c", LIBRARIES_STATE], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [
        ("workswell_no_photometric_tag.tiff", "uint16", (512, 640)),
        ("png16_named_tiff.tiff", "uint16", (512, 640)),
        ("flirpy_uint16_lzw.tiff", "uint16", (512, 640)),
        ("grey_stored_as_rgb.jpg", "uint8", (512, 640)),
        ("float32_celsius_bigendian.tif", "float32", (120, 160)),
        ("temperature_export.csv", "float32", (120, 160)),
    ],
)
def test_real_files(shared, name, dtype, shape):
    (frame,) = read_frames(shared / "data/files" / name)
    assert (frame.dtype, frame.shape) == (dtype, shape)
    assert 0 < frame.min() < frame.max() < 8000


def test_ctrl_c_stops_a_long_file_and_leaves_nothing(tmp_path):
    write_frames(tmp_path / "in/a.tiff", [scene(64, 48)] * 2000)
    write_frames(tmp_path / "in/b.tiff", [scene(64, 48)] * 2000)
    command = [sys.executable, "-m", "irsr.cli", "upscale", tmp_path / "in", "-o", tmp_path / "out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not list(tmp_path.glob("out/.*")):
            time.sleep(0.01)
        process.terminate()  # as Ctrl-C, which a background job ignores
        assert (process.wait(20), process.stderr.read()) == (130, "irsr: interrupted\n")
    assert not list((tmp_path / "out").iterdir())
