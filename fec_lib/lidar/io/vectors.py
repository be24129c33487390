"""Writing shapes with their attributes as a GeoPackage, in the input's CRS."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd
import shapely

from fec_lib.lidar.io.disk import writing_to
from fec_lib.lidar.io.units import Units

_VERSION = "1.2"  # of GeoPackage; older programs warn of newer ones, and nothing newer is needed


def as_layer(rows: Sequence[Mapping[str, Any]], fields: Mapping[str, type], units: Units) -> gpd.GeoDataFrame:
    """Rows with a `geometry` in true metres, as a table in the file's own coordinates.

    Examples
    --------
    >>> rows = [{"geometry": shapely.Point(3.048, 0), "height_m": 12.0}]
    >>> as_layer(rows, {"height_m": float}, Units(xy=0.3048)).geometry.x.tolist()
    [10.0]
    """
    table = pd.DataFrame(rows, columns=[*fields, "geometry"]).astype(dict(fields))
    shapes = shapely.transform(table.pop("geometry").to_numpy(), lambda metres: metres / units.to_metres[:2])
    return gpd.GeoDataFrame(table, geometry=shapes, crs=units.crs)


def write_layer(path: Path, name: str, layer: gpd.GeoDataFrame, geometry_type: str) -> None:
    """Add a layer to the GeoPackage at `path`. Even an empty one has its fields and its `geometry_type`."""
    with writing_to(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'crs' was not provided")  # the run has said so already
        layer.to_file(path, layer=name, driver="GPKG", geometry_type=geometry_type, VERSION=_VERSION)
