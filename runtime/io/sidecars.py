"""The small files beside a map that place it: world files, ESRI's .prj and GDAL's .aux.xml."""

from __future__ import annotations

import html
import logging
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from irsr.runtime.arrays import Frame
from irsr.runtime.errors import FrameError
from irsr.runtime.io import placement
from irsr.runtime.io.files import as_lines, write_atomically
from irsr.runtime.io.tags import Tags, blaming_tags

_GDAL_NOTES, _MASK, _OVERVIEWS = ".aux.xml", ".msk", ".ovr"
_PICTURES, _GRIDS = (".png", ".jpg", ".jpeg", ".pgm"), (".asc", ".txt")
_READ_BYTES = 1 << 22
_log = logging.getLogger(__name__)


def _world_files(path: Path) -> list[str]:
    """a.tif may have a.tfw, a.tifw or a.wld. These are strings, since pathlib is slow."""
    suffix = path.suffix.lower()
    return _spellings(path, f"{suffix[:2]}{suffix[-1:]}w", f"{suffix}w", ".wld")


def _spellings(path: Path, *suffixes: str) -> list[str]:
    stem = str(path).removesuffix(path.suffix)
    return [stem + spelling for suffix in suffixes for spelling in (suffix, suffix.upper())]


def _existing(names: list[str]) -> Path | None:
    return next((Path(name) for name in names if os.access(name, os.F_OK)), None)


def _text(path: Path) -> str:
    with path.open("rb") as file:
        return "\n".join(as_lines(file.read(_READ_BYTES)))


def sidecars_of(path: Path) -> list[str]:
    """List the names of the files that would belong to this one."""
    added = [f"{path}{suffix}" for suffix in (_GDAL_NOTES, _MASK, _OVERVIEWS)]
    return [*_world_files(path), *_spellings(path, ".prj"), *added]


def mask_file(path: Path) -> Path | None:
    """Return the TIFF in which GDAL keeps a map's mask, if it has put that outside the map."""
    return _existing([f"{path}{_MASK}"])


def with_sidecars(tags: Tags, path: Path) -> Tags:
    """Add what lies beside a file. As in GDAL, .aux.xml overrules tags, and they a world file."""
    main = tags.main
    if not placement.is_placed(main) and (world := _existing(_world_files(path))):
        (a, c, b, d, x, y) = _six_numbers(_text(world).replace(",", ".").split()[:6], world)
        main = placement.with_transform(
            main, placement.shifted(np.array([[a, b, x], [c, d, y]]), -0.5)
        )
    if notes := _existing([f"{path}{_GDAL_NOTES}"]):
        text = _text(notes)
        if numbers := _element(text, "GeoTransform"):
            (x, a, b, y, c, d) = _six_numbers(numbers.split(","), notes)
            main = placement.with_transform(main, np.array([[a, b, x], [c, d, y]]))
        if "[" in (system := _element(text, "SRS")):
            main = placement.with_system(main, system)
        if marker := _element(text, "NoDataValue"):
            main = Tags(main).with_no_data(float(marker)).main
    lacks_system = placement.is_placed(main) and not placement.has_system(main)
    if lacks_system and (projection := _existing(_spellings(path, ".prj"))):
        if "[" not in (system := _text(projection)):
            raise FrameError(
                f"{projection.name} is not well-known text: "
                "convert it with `gdalsrsinfo -o wkt_esri`, or move it away"
            )
        main = placement.with_system(main, system)
    return tags if main is tags.main else replace(tags, main=main)


def _element(xml: str, name: str) -> str:
    found = re.search(f"<{name}(?: [^<>]*)?>([^<]*)<", xml)
    return html.unescape(found[1]).strip() if found else ""


def _six_numbers(words: list[str], source: Path) -> Frame:
    try:
        return np.array(words, float).reshape(6)
    except ValueError:
        raise FrameError(
            f"{source.name} does not place it with six numbers: correct that file, or move it away"
        ) from None


def written_sidecars(path: Path) -> list[Path]:
    """List what a placed output of this name may get: its placement, then its reference system."""
    if path.suffix.lower() in _PICTURES:
        return [Path(_world_files(path)[0]), Path(f"{path}{_GDAL_NOTES}")]
    return [path.with_suffix(".prj")] if path.suffix.lower() in _GRIDS else []


def write_world_file(path: Path, tags: Tags) -> None:
    """Place a picture whose format has no tags that GIS programs read, if its input was placed."""
    with blaming_tags():
        transform, system = placement.transform_of(tags.main), placement.system_of(tags.main)
    if transform is None:
        return
    world, notes = written_sidecars(path)
    numbers = placement.shifted(transform, 0.5).T.ravel().tolist()
    write_atomically(world, "".join(f"{number!r}\n" for number in numbers).encode())
    if system:
        xml = f"<PAMDataset><SRS>{html.escape(system, quote=False)}</SRS></PAMDataset>\n"
        write_atomically(notes, xml.encode())
    else:
        _warn_of_lost_system(path, tags)


def write_projection(path: Path, tags: Tags) -> None:
    """Give an ESRI ASCII grid its .prj, if the reference system is known as text."""
    with blaming_tags():
        system = placement.system_of(tags.main)
    if system and "[" in system:
        write_atomically(written_sidecars(path)[0], system.encode())
    else:
        _warn_of_lost_system(path, tags)


def _warn_of_lost_system(path: Path, tags: Tags) -> None:
    if placement.has_system(tags.main):
        _log.warning("irsr: %s is placed, but only a .tiff can keep its reference system", path)
