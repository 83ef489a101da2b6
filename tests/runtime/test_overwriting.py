"""No command replaces a file that it cannot tell is irsr's own."""

import os

import cv2
import numpy as np
import pytest
from PIL import Image

from irsr.runtime import DEFAULT_BUNDLE
from irsr.runtime.io import batch
from irsr.runtime.io.images import read_frames, write_frames
from tests.frames import scene
from tests.runtime.test_files import grey, save


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_users_file_of_the_outputs_name_stays(irsr, tmp_path):
    source, theirs = save(tmp_path / "IR.jpg", grey()), save(tmp_path / "IR.png")
    before = contents(tmp_path)
    assert irsr("upscale", source, "-o", tmp_path).refused("IR.png", "--overwrite")
    assert contents(tmp_path) == before
    assert irsr("upscale", source, "-o", tmp_path, "--overwrite").status == 0
    assert read_frames(theirs)[0].shape == (96, 128)
    assert irsr("upscale", source, "-o", source, "--overwrite").refused("the input")


def test_a_folder_of_originals_is_refused_before_any_work(irsr, tmp_path):
    for name in ("day1/a.tiff", "day1/b.tiff", "day1/c.tiff", "day2/b.tiff", "day2/c.tiff"):
        save(tmp_path / name)
    before = contents(tmp_path)
    assert irsr("upscale", tmp_path / "day1", "-o", tmp_path / "day2").refused("b.tiff", "1 more")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("suffix", [".tiff", ".png", ".jpg", ".pgm"])
def test_our_own_output_is_replaced_until_someone_edits_it(irsr, tmp_path, suffix):
    output = tmp_path / f"out{suffix}"
    command = "upscale", save(tmp_path / "a.png", grey()), "-o", output, "--preview"
    assert irsr(*command).status == irsr(*command).status == 0
    with Image.open(output) as image:
        image.load()
        assert np.array_equal(image, cv2.imread(str(output), cv2.IMREAD_UNCHANGED))
        image.rotate(10).save(output)
    assert irsr(*command).refused(output.name, "--overwrite")


@pytest.mark.parametrize("suffix", [".csv", ".npy"])
def test_a_format_with_no_room_for_a_mark_needs_the_option(irsr, tmp_path, suffix):
    command = "upscale", save(tmp_path / "a.png"), "-o", tmp_path / f"out{suffix}"
    assert irsr(*command).status == 0
    assert irsr(*command).refused("--overwrite")
    assert irsr(*command, "--overwrite").status == 0


@pytest.mark.parametrize("name", ["out_preview.png", "out_uncertainty.tiff"])
def test_side_outputs_are_guarded_too(irsr, tmp_path, name):
    source, _ = save(tmp_path / "in/a.png"), save(tmp_path / name)
    command = "upscale", source, "-o", tmp_path / "out.tiff", "--preview", "--model=piunet-opt"
    assert irsr(*command).refused(name)
    assert not (tmp_path / "out.tiff").exists()


def test_a_pipe_or_a_broken_link_is_not_replaced(irsr, tmp_path):
    os.mkfifo(tmp_path / "pipe.png")
    (tmp_path / "link.png").symlink_to(tmp_path / "unplugged/disk.png")
    for name in ("pipe.png", "link.png"):
        assert irsr("upscale", save(tmp_path / "a.png"), "-o", tmp_path / name).refused(name)


def test_bench_leaves_a_users_table_alone(irsr, tmp_path):
    (tmp_path / "table5.md").write_text("my notes")
    command = "bench", DEFAULT_BUNDLE, "--duration=0.01", "-o", tmp_path
    assert irsr(*command).refused("table5.md", "--overwrite")
    assert (tmp_path / "table5.md").read_text() == "my notes"
    assert irsr(*command, "--overwrite").status == 0


def test_an_over_long_name_does_not_stop_a_folder(irsr, tmp_path):
    long = "b" * (os.pathconf(tmp_path, "PC_NAME_MAX") - 4)
    for name in ("a.npy", f"{long}.npy", *(f"c{number}.npy" for number in range(12))):
        write_frames(tmp_path / "in" / name, [scene(32, 24)])
    (tmp_path / "out").mkdir()
    assert irsr("upscale", tmp_path / "in", "-o", tmp_path / "out").refused("too long")
    assert len(list((tmp_path / "out").iterdir())) == 13


def test_a_fault_of_ours_is_not_blamed_on_the_file(irsr, tmp_path, monkeypatch):
    monkeypatch.setattr(batch.Upscaler, "planes", lambda *_: [][0])
    with pytest.raises(IndexError):
        irsr("upscale", save(tmp_path / "a.png"), "-o", tmp_path / "b.png")


def test_a_tag_that_is_damaged_is_named_with_its_file(irsr, tmp_path):
    source = save(tmp_path / "a.tiff", tiffinfo={42113: "none"})
    assert irsr("upscale", source, "-o", tmp_path / "b.tiff").refused("a.tiff", "damaged tag")


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_text_keeps_every_digit(tmp_path, dtype):
    frame = np.random.default_rng(0).uniform(1, 2, (9, 12)) * 10.0 ** np.arange(6, 18)
    write_frames(tmp_path / "a.csv", [frame.astype(dtype)])
    assert np.array_equal(np.loadtxt(tmp_path / "a.csv", dtype, delimiter=","), frame.astype(dtype))
