"""Maps: bands, masks, placement and windows. GDAL makes the inputs and judges the outputs."""

import json
import subprocess
import tracemalloc

import numpy as np
import pytest
import tifffile

from irsr.runtime import IrsrError, limits
from irsr.runtime.contract import Size
from irsr.runtime.io import batch, tiff_writer, windows
from irsr.runtime.io.images import read_frames, read_pages, write_frames, write_pages
from irsr.runtime.io.jobs import Job
from irsr.runtime.io.ownership import is_ours
from irsr.runtime.stages.local_range import LocalRange
from tests.conftest import needs
from tests.frames import block_means, scene
from tests.runtime.test_formats import tagged_jpeg
from tests.runtime.test_missing_data import doubled

GROUND = scene(61, 45, level=20, span=200, dtype=np.float32).round()
OUTSIDE = np.add.outer(np.arange(45), np.arange(61)) > 60
TILES = "-co TILED=YES -co BLOCKXSIZE=16 -co BLOCKYSIZE=16"
ALPHA = "-b 1 -b mask -co ALPHA=YES -a_nodata none"
MASK = "-mask mask -a_nodata none --config GDAL_TIFF_INTERNAL_MASK"


def gdal(*words):
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True, check=True)
    return done.stdout


def as_gdal_reads(path, scratch, band=1):
    """The values, the valid pixels, and all that must not change."""
    info = json.loads(gdal("gdalinfo", "-json", "-proj4", path))
    bands = "-b", band, "-b", f"mask,{band}", "-co", "INTERLEAVE=BAND"
    gdal("gdal_translate", "-of", "ENVI", "-ot", "Float64", *bands, path, scratch / "read.bin")
    values, mask = np.fromfile(scratch / "read.bin").reshape(2, *info["size"][::-1])
    form = info["bands"][band - 1].get("mask", {}).get("flags")
    system = info.get("coordinateSystem", {}).get("proj4")
    return values, mask > 0, (info["cornerCoordinates"], system, form)


def check_with_gdal(irsr, source, target, band=None):
    options = ["--band", band] if band else []
    assert irsr("upscale", source, "-o", target, "--model=faithful", *options).status == 0
    before, valid, place = as_gdal_reads(source, target.parent, band or 1)
    after, still_valid, new_place = as_gdal_reads(target, target.parent)
    assert new_place == place
    assert np.array_equal(still_valid, doubled(valid))
    after = np.where(still_valid, after, 0)
    assert np.abs(block_means(after) - before)[valid].max() <= 0.5
    assert before[valid].min() <= after[still_valid].min() < after.max() <= before[valid].max()
    return valid


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    needs("gdal_translate", "gdalinfo")
    folder = tmp_path_factory.mktemp("survey")
    write_frames(folder / "bare.tif", [np.where(OUTSIDE, np.float32("nan"), GROUND)])
    place = "-a_nodata nan -a_srs EPSG:32633 -a_ullr 500000 4000000 500006.1 3999995.5"
    gdal("gdal_translate", *place.split(), folder / "bare.tif", folder / "a.tif")
    gdal("gdalwarp", "-dstnodata", 0, folder / "a.tif", folder / "zero.tif")
    return folder


@pytest.mark.parametrize(
    ("source", "options", "name", "output"),
    [
        ("a.tif", "-co COMPRESS=LERC_ZSTD", "a.tif", "b.tif"),
        ("a.tif", f"{TILES} -co SPARSE_OK=YES -co COMPRESS=LZW -co PREDICTOR=3", "a.tif", "b.tif"),
        ("a.tif", "-co NBITS=16 -mo AREA_OR_POINT=Point", "a.tif", "b.tif"),
        (
            "zero.tif",
            "-ot UInt16 -co NBITS=12 -co BLOCKYSIZE=4 -co SPARSE_OK=YES",
            "a.tif",
            "b.tif",
        ),
        ("zero.tif", f"{ALPHA} -ot Byte -co COMPRESS=LERC", "a.tif", "b.tif"),
        ("zero.tif", f"{ALPHA} {TILES} -ot UInt16 -co INTERLEAVE=BAND", "a.tif", "b.tif"),
        ("zero.tif", f"{MASK} YES -co BIGTIFF=YES -co ENDIANNESS=BIG", "a.tif", "b.tif"),
        ("zero.tif", "-a_nodata none -mask mask -of COG -outsize 700 45", "a.tif", "b.tif"),
        ("zero.tif", f"{MASK} NO", "a.tif", "b.tif"),
        ("zero.tif", "-co PROFILE=BASELINE", "a.tif", "b.tif"),
        ("zero.tif", "-of AAIGrid", "a.asc", "b.tif"),
        ("zero.tif", "-of AAIGrid -a_srs EPSG:4326 -a_ullr 10 50 11 49", "a.txt", "b.txt"),
        ("zero.tif", "-ot UInt16 -co WORLDFILE=YES", "a.png", "b.png"),
        ("zero.tif", f"{ALPHA} -ot UInt16", "a.png", "b.png"),
        ("zero.tif", "-ot Byte", "a.tif", "b.png"),
    ],
)
def test_gdal_reads_the_same_map(irsr, survey, tmp_path, source, options, name, output):
    gdal("gdal_translate", *options.split(), survey / source, tmp_path / name)
    assert 0.2 < check_with_gdal(irsr, tmp_path / name, tmp_path / output).mean() < 0.8


def test_gdal_reads_the_reported_maps(irsr, shared, tmp_path):
    needs("gdal_translate", "gdalinfo")
    paths = [path for path in (shared / "data/reported/maps").iterdir() if path.suffix != ".tfw"]
    assert len(paths) == 10
    for path in paths:
        check_with_gdal(irsr, path, tmp_path / f"{path.stem}.tif", 6 * ("altum" in path.name))


def test_a_turned_world_file_with_decimal_commas(irsr, tmp_path):
    write_frames(tmp_path / "a.tif", [GROUND])
    (tmp_path / "a.TFW").write_bytes(b"0,8\r\n0,6\r\n0,6\r\n-0,8\r\n100,7\r\n199,9\r\n")
    assert irsr("upscale", tmp_path / "a.tif", "-o", tmp_path / "b.tif").status == 0
    matrix = np.reshape(next(read_pages(tmp_path / "b.tif")).tags.main[34264], (4, 4))
    assert np.allclose(matrix[:2], [[0.4, 0.3, 0, 100], [0.3, -0.4, 0, 200]])
    assert irsr("upscale", tmp_path / "a.tif", "-o", tmp_path / "b.asc").refused("turned")
    (tmp_path / "a.TFW").write_text("0.8\n")
    assert irsr("upscale", tmp_path / "a.tif", "-o", tmp_path / "b.tif").refused("a.TFW", "six")


def test_an_ascii_grid_may_count_from_centres_and_wrap_its_rows(tmp_path):
    header = "NCOLS 3\nNROWS 2\nXLLCENTER 10,5\nYLLCENTER 21\nDX 1\nDY 2\nNODATA_VALUE -1\n"
    (tmp_path / "a.asc").write_text(f"{header}1,5 2\n3 -1 5\n6\n")
    (page,) = read_pages(tmp_path / "a.asc")
    assert np.array_equal(page.measurements(), [[1.5, 2, 3], [np.nan, 5, 6]], equal_nan=True)
    assert (page.tags.main[33550], page.tags.main[33922][3:5]) == ((1, 2, 0), (10, 24))


def test_someone_elses_world_file_is_not_replaced(irsr, tmp_path):
    write_frames(tmp_path / "a.png", [scene(32, 24)])
    for name in ("a.pgw", "b.pgw"):
        (tmp_path / name).write_text("1 0 0 -1 0 0")
    command = "upscale", tmp_path / "a.png", "-o", tmp_path / "b.png"
    assert irsr(*command).refused("b.pgw", "--overwrite")
    assert irsr(*command, "--overwrite").status == irsr(*command).status == 0


@pytest.mark.parametrize("layout", ["contig", "separate"])
@pytest.mark.parametrize("storage", [{}, {"tile": (16, 16), "compression": "zlib"}])
def test_a_band_must_be_chosen(irsr, upscaler, tmp_path, layout, storage):
    bands = np.array([scene(61, 45, seed=seed) for seed in range(5)])
    items = "".join(
        f'<Item name="{role.upper()}" sample="{band}" role="{role}">{text}</Item>'
        for band, role, text in [(0, "scale", 9), (4, "description", "LWIR"), (4, "scale", 0.01)]
    )
    options = {"photometric": "minisblack", "planarconfig": layout, **storage}
    notes = [(42112, "s", 0, f"<GDALMetadata>{items}</GDALMetadata>")]
    stored = bands if layout == "separate" else np.moveaxis(bands, 0, -1)
    tifffile.imwrite(tmp_path / "a.tif", stored, extratags=notes, **options)
    command = "upscale", tmp_path / "a.tif", "-o", tmp_path / "b.tif"
    assert irsr(*command).refused("5 bands", "(1, 2, 3, 4, 5 LWIR)", "--band")
    assert irsr(*command, "--band=6").refused("5 bands")
    assert irsr(*command, "--band=5").status == 0
    (page,) = read_pages(tmp_path / "b.tif")
    assert np.abs(page.frame.astype(int) - upscaler(bands[4])).max() <= 1
    assert 'sample="0" role="scale">0.01<' in page.tags.main[42112]
    assert ">9<" not in page.tags.main[42112]


def test_an_output_with_no_room_for_a_mask_has_nan_or_is_refused(irsr, tmp_path):
    options = {"photometric": "minisblack", "extrasamples": ["unassalpha"]}
    command = "upscale", tmp_path / "a.tif", "-o", tmp_path / "b.npy"
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([GROUND, ~OUTSIDE]).astype("u2"), **options)
    assert irsr(*command).refused("mask", ".tiff")
    tifffile.imwrite(tmp_path / "a.tif", np.dstack([GROUND, ~OUTSIDE]), **options)
    assert irsr(*command).status == 0
    assert np.array_equal(np.isnan(np.load(tmp_path / "b.npy")), doubled(OUTSIDE))


@pytest.mark.parametrize(
    ("values", "options", "words"),
    [
        (np.zeros((4, 4), "c8"), {}, "complex"),
        (np.zeros((2, 16, 16), "u2"), {"volumetric": True, "tile": (16, 16)}, "volume"),
        (np.zeros((8, 8, 4), "u1"), {"photometric": "separated"}, "colour"),
    ],
)
def test_a_valid_tiff_that_is_no_frame_is_named(tmp_path, values, options, words):
    tifffile.imwrite(tmp_path / "a.tif", values, **options)
    with pytest.raises(IrsrError, match=words):
        read_frames(tmp_path / "a.tif")


def test_a_tiff_that_has_lost_its_last_pages_is_refused(tmp_path):
    write_frames(path := tmp_path / "a.tif", [GROUND] * 3)
    with tifffile.TiffFile(path) as tiff:
        path.write_bytes(path.read_bytes()[: tiff.pages[2].offset])
    with pytest.raises(IrsrError, match="cut short"):
        read_frames(path)


def test_a_large_output_is_a_bigtiff_with_its_tags_and_our_mark(tmp_path, monkeypatch):
    (tmp_path / "a.jpg").write_bytes(tagged_jpeg())
    (page,) = read_pages(tmp_path / "a.jpg")
    monkeypatch.setattr(tiff_writer, "_LARGEST_CLASSIC", 20_000)
    for count in (2, 9):
        write_pages(tmp_path / "b.tif", [page._replace(file_pages=count)] * count)
        with tifffile.TiffFile(tmp_path / "b.tif") as tiff:
            assert (tiff.is_bigtiff, is_ours(tmp_path / "b.tif")) == (count == 9, True)
        assert [each.tags for each in read_pages(tmp_path / "b.tif")] == [page.tags] * count


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(windows, "STEP", Size(96, 64))
    monkeypatch.setattr(windows, "_TILE", Size(48, 32))


@pytest.mark.usefixtures("small_windows")
@pytest.mark.parametrize(("size", "scale"), [((300, 200), 2), ((217, 152), 3), ((3, 153), 2)])
@pytest.mark.parametrize("dtype", ["f4", "u2"])
def test_windows_keep_the_range_the_means_and_the_gaps(irsr, tmp_path, size, scale, dtype):
    rng = np.random.default_rng(0)
    frame = (scene(320, 240)[: size[1], : size[0]] + rng.normal(0, 4, size[::-1])).astype(dtype)
    missing = rng.random(frame.shape) < 0.01
    missing[:100, :130] = True
    frame[missing] = 0
    tifffile.imwrite(tmp_path / "a.tif", frame, tile=(32, 32))
    command = "upscale", tmp_path / "a.tif", "-o", tmp_path / "b.tif", "--no-data=0", "--preview"
    for model in ("enhance", "faithful"):
        assert irsr(*command, "--model", model, "--scale", scale).status == 0
        (result,) = read_frames(tmp_path / "b.tif")
        low, high = (
            np.kron(each, np.ones((scale, scale))) for each in LocalRange.of(frame, missing)
        )
        gaps = np.kron(missing, np.ones((scale, scale), bool))
        assert (result.dtype, np.array_equal(result == 0, gaps)) == (dtype, True)
        assert ((low <= result) & (result <= high))[~gaps].all()
    assert np.abs(block_means(result, scale) - frame).max() <= (0.5 if dtype == "u2" else 0.002)


@pytest.mark.usefixtures("small_windows")
def test_windows_that_disagree_fade_into_each_other(irsr, tmp_path, monkeypatch):
    levels = iter([0, 16, 16] * 6)
    monkeypatch.setattr(batch.Upscaler, "__call__", lambda _, f: doubled(f) + next(levels))
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((250, 380), "f4"), tile=(32, 32))
    assert irsr("upscale", tmp_path / "a.tif", "-o", tmp_path / "b.tif").status == 0
    (result,) = read_frames(tmp_path / "b.tif")
    assert np.ptp(result) == 16
    assert [np.abs(np.diff(result, axis=axis)).max() for axis in (0, 1)] == [1, 1]


def test_windows_leave_no_seam(irsr, upscaler, tmp_path):
    rng, (width, height) = np.random.default_rng(0), windows.STEP
    frame = scene(width + 200, height + 120, dtype=np.float32)
    # Stripes and noise that differ across the map, so that each window measures its own.
    frame += rng.normal(0, 1, frame.shape) * np.linspace(1, 6, frame.shape[1])
    frame[:, :width] += rng.normal(0, 3, (len(frame), 1))
    frame[:height] += rng.normal(0, 3, frame.shape[1])
    tifffile.imwrite(tmp_path / "a.tif", frame, tile=(256, 256))
    assert irsr("upscale", tmp_path / "a.tif", "-o", tmp_path / "b.tif").status == 0
    difference = read_frames(tmp_path / "b.tif")[0] - upscaler(frame)
    for lines, seam in ((difference, 2 * height), (difference.T, 2 * width)):
        steps = np.diff(lines, axis=0).std(axis=1)
        near, elsewhere = np.s_[seam - 16 : seam + 48], np.r_[: seam - 16, seam + 48 : len(steps)]
        assert steps[near].max() < 1.2 * np.quantile(steps[elsewhere], 0.99)


@pytest.mark.usefixtures("small_windows")
def test_a_map_past_the_frame_limit_is_never_held_whole(irsr, faithful, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SIDE", 1000)
    frame = np.full((12_000, 100), np.nan, np.float32)
    frame[:45, :61] = frame[-45:, :61] = GROUND
    tifffile.imwrite(tmp_path / "a.tif", frame)
    assert irsr("upscale", tmp_path / "a.tif", "-o", tmp_path / "b.npy").refused("limit", "tiled")
    job = Job(tmp_path / "a.tif", [tmp_path / "b.tif"])
    tracemalloc.start()
    assert list(batch.run(faithful, [job], batch.ReadOptions())) == [None]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frame.nbytes
    result = block_means(tifffile.imread(tmp_path / "b.tif"))
    assert np.allclose(result, frame, atol=1e-3, equal_nan=True)
    assert (tmp_path / "b.tif").stat().st_size < frame.nbytes / 10


@pytest.mark.parametrize(("side", "tile"), [(200_000, 8192), (60_000, 4096), (100, 20_000)])
def test_a_tiled_bomb_is_refused(irsr, tmp_path, side, tile):
    empty = (b"" for _ in range((-(-side // tile)) ** 2))
    options = {"tile": (tile, tile), "compression": "zlib"}
    tifffile.imwrite(tmp_path / "a.tif", empty, shape=(side, side), dtype="f4", **options)
    assert irsr("upscale", tmp_path / "a.tif", "-o", tmp_path / "b.tif").refused("limit")
