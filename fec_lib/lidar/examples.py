"""A user's examples: polygons whose points have a known class."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import shapely
from pyproj.exceptions import ProjError

from fec_lib.errors import InputError
from fec_lib.lidar.classes import GROUND, LOW_VEGETATION, MEDIUM_VEGETATION, NAMES, VEGETATION, WIRE
from fec_lib.lidar.io.units import Units
from fec_lib.lidar.recipes import LidarRecipe

_FIELD = "class"
_CODES = {name: code for code, name in NAMES.items()} | {"wire": WIRE}
_HIGHEST_CLASS = 31  # that every LAS point format can hold


@dataclass(frozen=True)
class Examples:
    """Polygons and their classes.

    Attributes
    ----------
    path : Path
        The file that they came from.
    layers : tuple of GeoDataFrame
        Each with a column `class` of LAS codes, in its own CRS.
    notes : tuple of str
        What a user should know about how they were read.
    """

    path: Path
    layers: tuple[geopandas.GeoDataFrame, ...]
    notes: tuple[str, ...] = ()

    def classes_at(self, plan: np.ndarray, units: Units) -> np.ndarray:
        """The class of the smallest polygon around each place, and 0 outside them all.

        Parameters
        ----------
        plan : (n, 2) ndarray
            Places in a tile's metres.
        units : Units
            The tile's. If it or a layer has no CRS, the two are taken to share their coordinates.
        """
        x, y = (plan / units.to_metres[:2]).T
        classes = np.zeros(len(plan), np.uint8)
        shapes = [pair for layer in self.layers for pair in zip(self._placed(layer, units), layer[_FIELD], strict=True)]
        order = np.argsort(x)
        eastings = x[order]
        for shape, code in sorted(shapes, key=lambda pair: -pair[0].area):
            west, south, east, north = shape.bounds
            rows = order[slice(*np.searchsorted(eastings, [west, east]))]
            rows = rows[(y[rows] >= south) & (y[rows] <= north)]
            classes[rows[shapely.contains_xy(shape, x[rows], y[rows])]] = code
        return classes

    def missed(self) -> InputError:
        """The error for examples that mark no point."""
        return InputError(
            f"{self.path}: no point above the ground lies in its polygons; check that they are in the right place, "
            "and that both they and the tiles have the right CRS"
        )

    def _placed(self, layer: geopandas.GeoDataFrame, units: Units) -> geopandas.GeoSeries:
        if layer.crs is None or units.crs is None:
            return layer.geometry
        if layer.crs.is_geographic and np.abs(layer.total_bounds).max() > 360:
            return layer.geometry  # GeoJSON without a CRS claims degrees, whatever its numbers are
        try:
            placed = layer.geometry.to_crs(units.crs)
        except ProjError:
            raise InputError(f"{self.path}: its CRS cannot be converted to the tiles', {units.crs.name}") from None
        return placed.scale(*[units.crs.axis_info[0].unit_conversion_factor / units.xy] * 2, origin=(0, 0))


def read_examples(path: str | PathLike[str], recipe: LidarRecipe) -> Examples:
    """Read every layer with a `class` field from a GeoPackage, a GeoJSON file, a shapefile or the like.

    A class is a LAS code from 1 to 31, or one of building, vegetation, wire and other. Polygons of ground are passed
    over, as ground is found by the terrain filter and not by the vote.

    Parameters
    ----------
    path : path
    recipe : LidarRecipe
        The paper's features cannot learn from examples.

    Examples
    --------
    >>> read_examples("nowhere.gpkg", LidarRecipe("mine", lidar_features="geometry"))
    Traceback (most recent call last):
    fec_lib.errors.InputError: nowhere.gpkg: there is no such file of examples
    """
    path = Path(path)
    if recipe.lidar_features != "geometry":
        raise InputError("examples need the improved recipe's features: the paper names its clusters by a fixed rule")
    if not path.exists():
        raise InputError(f"{path}: there is no such file of examples")
    try:
        tables = [
            geopandas.read_file(path.absolute(), layer=name) for name in geopandas.list_layers(path.absolute()).name
        ]
    except RuntimeError, ValueError, OSError, shapely.errors.ShapelyError:
        raise InputError(f"{path}: it cannot be read as polygons; save it as a GeoPackage or as GeoJSON") from None

    tables = [table for table in tables if isinstance(table, geopandas.GeoDataFrame) and len(table)]
    if not tables:
        raise InputError(f"{path}: it holds no polygons")
    layers = [_layer(table, path) for table in tables if _FIELD in map(str.lower, table.columns)]
    if not layers:
        found = ", ".join(dict.fromkeys(name for table in tables for name in table if name != "geometry")) or "none"
        raise InputError(f"{path}: its polygons need a field named {_FIELD}; their fields are: {found}")
    notes: tuple[str, ...] = ()
    if any((layer[_FIELD] == GROUND).any() for layer in layers):
        notes = ("examples of ground were passed over, as the terrain filter finds it",)
        layers = [layer[layer[_FIELD] != GROUND] for layer in layers]
    if not any(map(len, layers)):
        raise InputError(f"{path}: it marks only ground, which examples do not teach; to trust a ground, keep class 2")
    return Examples(path, tuple(layer for layer in layers if len(layer)), notes)


def _layer(table: geopandas.GeoDataFrame, path: Path) -> geopandas.GeoDataFrame:
    table = table[table.geometry.notna().to_numpy() & ~table.geometry.is_empty]
    for kind in table.geom_type.unique():
        if kind not in ("Polygon", "MultiPolygon"):
            raise InputError(f"{path}: examples must be polygons, and it holds a {kind}")
    field = next(name for name in table.columns if name.lower() == _FIELD)
    codes = [_code(value, path) for value in table[field]]
    return geopandas.GeoDataFrame({_FIELD: codes}, geometry=table.geometry.to_numpy(), crs=table.crs)


def _code(value: object, path: Path) -> int:
    text = str(value).strip().lower()
    code = _CODES.get(text) or pd.to_numeric(text, errors="coerce")
    if code not in range(1, _HIGHEST_CLASS + 1):
        wanted = f"a LAS class from 1 to {_HIGHEST_CLASS}, or one of {', '.join(sorted(_CODES))}"
        raise InputError(f"{path}: each polygon's {_FIELD} must be {wanted}, not {str(value)!r}")
    return VEGETATION if code in (LOW_VEGETATION, MEDIUM_VEGETATION) else int(code)  # heights part them again
