"""From a LAS or LAZ file, laspy's `LasData` or plain arrays to a `Tile` in true metres."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import laspy
import numpy as np
from laspy import DecompressionSelection as Layer
from numpy.typing import ArrayLike

from fec_lib.errors import InputError
from fec_lib.lidar.io.reader import OpenFile, opened
from fec_lib.lidar.io.tile import MAX_EXTENT, Tile
from fec_lib.lidar.io.units import Units, read_units, with_true_scale

MAX_POINTS = 200_000_000

_PLACING_POINTS = 25  # their median says where a file lies; its header's bounds may be stale, or stretched by a stray
_USED = Layer.XY_RETURNS_CHANNEL | Layer.Z | Layer.CLASSIFICATION | Layer.FLAGS | Layer.INTENSITY | Layer.RGB


def read_header(path: str | PathLike[str], crs: str | None = "") -> tuple[laspy.LasHeader, Units]:
    """A file's header and units, or an `InputError` if they already show that it cannot be labelled.

    Parameters
    ----------
    path : path
    crs : str
        The CRS of a file that declares none, as in "EPSG:2263".

    Examples
    --------
    >>> header, units = read_header("tile.laz")  # doctest: +SKIP
    """
    with opened(path) as reader:
        return reader.header, _accepted_units(reader, crs)


def read_tile(path: str | PathLike[str], crs: str | None = "", units: Units | None = None) -> Tile:
    """Read a LAS or LAZ file, or raise an `InputError` that names it and the cause.

    Parameters
    ----------
    path : path
    crs : str
        The CRS of a file that declares none, as in "EPSG:2263".
    units : Units, optional
        Those of an earlier `read_header`, perhaps adjusted to the tile's neighbours by `with_shared_scales`.

    Examples
    --------
    >>> read_tile("tile.laz").xyz.shape  # doctest: +SKIP
    (417106, 3)
    """
    with opened(path) as reader:
        units = units or _accepted_units(reader, crs)
        return _tile(reader.chunks(_USED), reader.header.point_count, reader.header.point_format, units)


def tile_from_las(las: laspy.LasData, crs: str | None = "") -> Tile:
    """The same for points that laspy holds.

    >>> las = laspy.create()
    >>> las.xyz = [[100.0, 200.0, 10.0]]
    >>> tile_from_las(las, "EPSG:2222").xyz[:, 2].tolist()  # in feet
    [3.048]
    """
    _check_header(las.header, len(las.points))
    scales, offsets = np.asarray(las.points.scales, float), np.asarray(las.points.offsets, float)
    points = laspy.ScaleAwarePointRecord(las.points.array, las.point_format, scales, offsets)
    return tile_from_chunks([points], _placed(read_units(las.header, crs), points))


def tile_from_chunks(chunks: Sequence[laspy.ScaleAwarePointRecord], units: Units) -> Tile:
    """The same for the decoded chunks of a file whose `units` are known."""
    return _tile(chunks, sum(map(len, chunks)), chunks[0].point_format, units)


def tile_from_arrays(points: ArrayLike, return_number: ArrayLike | None, number_of_returns: ArrayLike | None) -> Tile:
    """The same for (n, 3) `points` in metres, with or without their return numbers.

    >>> tile_from_arrays([[0, 0, 9], [0, 0, 1]], [1, 2], [2, 2]).early.tolist()
    [True, False]
    """
    try:
        xyz = np.ascontiguousarray(points, dtype=float)
    except TypeError, ValueError:
        raise InputError("points must be a LAS or LAZ file, a LasData, or an (n, 3) array of numbers") from None
    if xyz.ndim != 2 or xyz.shape[1] != 3 or not len(xyz) or not np.isfinite(xyz).all():
        raise InputError(f"points must be one or more finite rows of x, y and z; their shape is {xyz.shape}")
    _check_extent(xyz)
    tile = Tile(xyz, np.zeros(len(xyz), bool), np.zeros(len(xyz), np.uint8))
    if return_number is None and number_of_returns is None:
        return tile
    if not np.shape(return_number) == np.shape(number_of_returns) == (len(xyz),):  # type: ignore[arg-type]
        raise InputError("return_number and number_of_returns must both have one value for each point")
    returns = _if_varied(np.asarray(number_of_returns).astype(np.uint8))
    return replace(tile, early=_early(return_number, number_of_returns), returns=returns)


def _accepted_units(reader: OpenFile, crs: str | None) -> Units:
    reader.check_count()
    _check_header(reader.header, reader.header.point_count)
    units = read_units(reader.header, crs)
    return _placed(units, next(reader.chunks(Layer.XY_RETURNS_CHANNEL, _PLACING_POINTS))) if units.crs else units


def _check_header(header: laspy.LasHeader, n_points: int) -> None:
    if not n_points:
        raise InputError("it has no points")
    if n_points > MAX_POINTS:
        raise InputError(
            f"{n_points:,} points are more than the limit of {MAX_POINTS:,}; cut it into a folder of tiles"
        )
    if not (np.isfinite([header.scales, header.offsets]).all() and np.all(header.scales)):
        raise InputError("its header is damaged: a scale is zero, or a scale or offset is not a number")


def _placed(units: Units, points: Any) -> Units:
    x, y = (np.quantile(np.asarray(points[axis][:_PLACING_POINTS]), 0.5, method="nearest") for axis in "xy")
    return with_true_scale(units, x, y)


def _tile(chunks: Iterable[Any], n: int, point_format: laspy.PointFormat, units: Units) -> Tile:
    xyz, early, withheld = np.empty((n, 3)), np.empty(n, bool), np.empty(n, bool)
    classes, returns, intensity = np.empty(n, np.uint8), np.empty(n, np.uint8), np.empty(n, np.uint16)
    channels = [name for name in ("red", "green", "blue") if name in point_format.standard_dimension_names]
    colour = np.empty((n, len(channels)), np.uint16)
    end = 0
    for chunk in chunks:
        rows = slice(end, end + len(chunk))
        end = rows.stop
        for axis, name in enumerate("xyz"):
            xyz[rows, axis] = np.asarray(chunk[name]) * units.to_metres[axis]
        for channel, name in enumerate(channels):
            colour[rows, channel] = chunk[name]
        classes[rows], withheld[rows], intensity[rows] = chunk.classification, chunk.withheld, chunk.intensity
        returns[rows] = chunk.number_of_returns
        early[rows] = _early(chunk.return_number, returns[rows])
        _check_extent(xyz[:end], withheld[:end])
    if colour.max(initial=0) > 255:  # LAS asks for 16 bits, and many files hold 8
        colour >>= 8
    optional = _if_varied(intensity), _if_varied(colour.astype(np.uint8)), _if_varied(returns)
    return Tile(xyz, early, classes, units, withheld if withheld.any() else None, *optional)


def _if_varied(column: np.ndarray) -> np.ndarray | None:
    return column if (column != column[0]).any() else None


def _early(return_number: Any, number_of_returns: Any) -> np.ndarray:
    number = np.asarray(return_number)
    return (number > 0) & (number < np.asarray(number_of_returns))


def _check_extent(xyz: np.ndarray, withheld: np.ndarray | None = None) -> None:
    sample = slice(None, None, len(xyz) // 10_000 + 1)
    plan = xyz[sample, :2] if withheld is None else xyz[sample, :2][~withheld[sample]]
    if not len(plan):
        return
    low, high = np.quantile(plan, [0.01, 0.99], axis=0, method="nearest")
    if (extent := (high - low).max()) > MAX_EXTENT:
        limit = f"the limit of {MAX_EXTENT // 1000} km"
        raise InputError(f"the points span {extent / 1000:,.0f} km, more than {limit}; cut them into a folder of tiles")
