"""Where a map lies on the ground. Whatever file says so, it is held as GeoTIFF's tags."""

from __future__ import annotations

from typing import Any

import numpy as np

from irsr.runtime.arrays import Frame

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORM = 33550, 33922, 34264
_GEO_KEYS, _GEO_NUMBERS, _GEO_TEXT = 34735, 34736, 34737
_RPC = 50844  # a satellite's or a drone's camera model, as rational polynomials
_MODEL_KEY, _RASTER_KEY, _GEOGRAPHIC_KEY, _PROJECTED_KEY, _CITATION_KEY = (
    1024,
    1025,
    2048,
    3072,
    3073,
)
_PROJECTED, _PIXEL_IS_POINT, _USER_DEFINED = 1, 2, 32767
# How ArcGIS and GDAL store a reference system that they have only as text.
_AS_TEXT = "ESRI PE String = "


def _keys(tags: dict[int, Any]) -> dict[int, int]:
    numbers = tags.get(_GEO_KEYS, ())  # in fours: a header, then a key, its place, count and value
    return dict(zip(numbers[4::4], numbers[7::4]))


def _origin(tags: dict[int, Any]) -> float:
    """How far from the first pixel's corner the tags count, in pixels."""
    return 0.5 * (_keys(tags).get(_RASTER_KEY) == _PIXEL_IS_POINT)


def shifted(transform: Frame, pixels: float) -> Frame:
    """Return a transform that counts from `pixels` further right and down."""
    return np.column_stack([transform[:, :2], transform @ [pixels, pixels, 1]])


def transform_of(tags: dict[int, Any]) -> Frame | None:
    """Return the 2x3 matrix from (column, row, 1) to (x, y), counted from the outer corner."""
    if _TRANSFORM in tags:
        transform = np.reshape(tags[_TRANSFORM], (4, 4))[:2, [0, 1, 3]]
    elif _PIXEL_SCALE in tags and _TIE_POINTS in tags:
        (across, down, *_), (column, row, _, x, y, *_) = tags[_PIXEL_SCALE], tags[_TIE_POINTS]
        transform = np.array([[across, 0, x - column * across], [0, -down, y + row * down]])
    else:
        return None
    return shifted(transform, -_origin(tags))


def is_placed(tags: dict[int, Any]) -> bool:
    """Return whether the tags tie any pixel to the ground."""
    return _TRANSFORM in tags or _TIE_POINTS in tags


def is_north_up(transform: Frame) -> bool:
    """Return whether columns run east and rows south."""
    return bool(transform[0, 1] == transform[1, 0] == 0 and transform[0, 0] > 0 > transform[1, 1])


def with_transform(tags: dict[int, Any], transform: Frame) -> dict[int, Any]:
    """Return the tags, placed by a matrix like `transform_of`'s."""
    kept = {t: v for t, v in tags.items() if t not in (_PIXEL_SCALE, _TIE_POINTS, _TRANSFORM)}
    (a, b, x), (c, d, y) = shifted(transform, _origin(tags)).tolist()
    if is_north_up(transform):
        return {**kept, _PIXEL_SCALE: (a, -d, 0.0), _TIE_POINTS: (0.0, 0.0, 0.0, x, y, 0.0)}
    return {**kept, _TRANSFORM: (a, b, 0.0, x, c, d, 0.0, y, *[0.0] * 7, 1.0)}


def system_of(tags: dict[int, Any]) -> str | None:
    """Return the reference system as WKT or as `EPSG:n`, if the tags hold it in either form."""
    if text := str(tags.get(_GEO_TEXT, "")).partition(_AS_TEXT)[2]:
        return text.partition("|")[0]
    keys = _keys(tags)
    code = keys.get(_PROJECTED_KEY if keys.get(_MODEL_KEY) == _PROJECTED else _GEOGRAPHIC_KEY, 0)
    return f"EPSG:{code}" if 0 < code < _USER_DEFINED else None


def has_system(tags: dict[int, Any]) -> bool:
    """Return whether the tags name a reference system, in any form."""
    return _MODEL_KEY in _keys(tags)


def with_system(tags: dict[int, Any], wkt: str) -> dict[int, Any]:
    """Return the tags, with the reference system that some well-known text describes."""
    text = f"{_AS_TEXT}{' '.join(wkt.split())}|"
    keys = (1, 1, 0, 3, _MODEL_KEY, 0, 1, _USER_DEFINED)
    raster = (_RASTER_KEY, 0, 1, _PIXEL_IS_POINT if _origin(tags) else 1)
    citation = (_CITATION_KEY, _GEO_TEXT, len(text), 0)
    kept = {tag: value for tag, value in tags.items() if tag != _GEO_NUMBERS}
    return {**kept, _GEO_KEYS: keys + raster + citation, _GEO_TEXT: text}


def resized_placement(tags: dict[int, Any], factor: float) -> dict[int, tuple[float, ...]]:
    """Return the tags that must change for each corner to stay where it is on the ground."""
    shift = (factor - 1) * _origin(tags)
    changed = {}
    if _PIXEL_SCALE in tags:
        changed[_PIXEL_SCALE] = np.divide(tags[_PIXEL_SCALE], [factor, factor, 1])
    if _TIE_POINTS in tags:
        points = changed[_TIE_POINTS] = np.array(tags[_TIE_POINTS], float).reshape(-1, 6)
        points[:, :2] = points[:, :2] * factor + shift
    if _TRANSFORM in tags:
        matrix = changed[_TRANSFORM] = np.array(tags[_TRANSFORM], float).reshape(4, 4)
        matrix[:, :2] /= factor
        matrix[:, 3] -= shift * matrix[:, :2].sum(axis=1)
    if _RPC in tags:  # which counts rows and columns from the first pixel's centre
        model = changed[_RPC] = np.array(tags[_RPC], float)
        offsets, scales = [2, 3], [7, 8]
        model[offsets] = (model[offsets] + 0.5) * factor - 0.5
        model[scales] *= factor
    return {tag: tuple(values.ravel().tolist()) for tag, values in changed.items()}
