"""Writing rasters as Cloud-Optimised GeoTIFFs, in the input's CRS and units."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import rasterio
import rasterio.shutil
from rasterio.transform import Affine
from rasterio.windows import Window

from fec_lib.lidar.classes import BRIDGE, COLOURS, WATER
from fec_lib.lidar.io.disk import require_room, writing_to
from fec_lib.lidar.io.units import Units, unit_name
from fec_lib.lidar.products.pixels import Grid

# An elevation is measured from the vertical datum, and a height from the ground.
Kind = Literal["elevation", "height", "classes"]

_PALETTE = {WATER: "#74add1", BRIDGE: "#8c8c8c"} | COLOURS
_UNKNOWN_CLASS = "#b0b0b0"
_CACHE = 128  # megabytes; GDAL would take a twentieth of the machine's memory
_SHARING_CACHE = 4  # rasters that are written side by side
_STEP = 1 / 1024  # of the height unit; rounding to it makes a file half as large
_GDAL_UNITS = {"metres": "metre", "feet": "foot", "US survey feet": "US survey foot"}


class RasterFile:
    """A raster that is being written. `writing_raster` makes one."""

    def __init__(self, dataset: Any, grid: Grid, units: Units, kind: Kind) -> None:
        self._dataset, self._grid, self._kind = dataset, grid, kind
        self._written = 0  # bytes, some of which still wait in the cache
        self._metres = units.to_metres[2] if kind == "elevation" else units.z

    def put(self, part: Grid, values: np.ndarray) -> None:
        """Write metres with NaN, or classes with 0, for no data, on a `part` of the grid."""
        if self._kind == "classes":
            stored = np.nan_to_num(values).astype(np.uint8)
        else:
            stored = (np.rint(values / np.float32(self._metres * _STEP)) * np.float32(_STEP)).astype(np.float32)
        self._written += stored.nbytes
        require_room(Path(self._dataset.name).parent, min(_SHARING_CACHE * self._written, _CACHE << 20))
        self._dataset.write(stored, 1, window=Window.from_slices(*self._grid.window(part)))


@contextmanager
def writing_raster(path: Path, grid: Grid, units: Units, kind: Kind, description: str = "") -> Iterator[RasterFile]:
    """Yield a raster to fill part by part. It becomes a Cloud-Optimised GeoTIFF at `path` when the block ends.

    Parameters
    ----------
    path : Path
        In a scratch folder, as a draft is put beside it.
    grid : Grid
        In true metres. The file has the coordinates and the height unit that `units` describe.
    units : Units
    kind : {"elevation", "height", "classes"}
        Only an elevation has the vertical CRS. Classes get a colour table.
    description : str
        Of the band.

    Examples
    --------
    >>> with writing_raster(Path("dtm.tif"), grid, tile.units, "elevation") as file:  # doctest: +SKIP
    ...     file.put(grid, terrain)
    """
    is_classes = kind == "classes"
    crs = units.full_crs if kind == "elevation" else units.crs
    draft = path.with_suffix(".draft.tif")
    x_unit, y_unit, _ = units.to_metres
    profile = {
        "height": grid.shape[0],
        "width": grid.shape[1],
        "count": 1,
        "dtype": "uint8" if is_classes else "float32",
        "nodata": 0 if is_classes else np.nan,
        "crs": crs and crs.to_wkt(),
        "transform": Affine(grid.pixel / x_unit, 0, grid.west / x_unit, 0, -grid.pixel / y_unit, grid.north / y_unit),
    }
    with writing_to(path), rasterio.Env(GDAL_CACHEMAX=_CACHE << 20):
        with rasterio.open(draft, "w", "GTiff", tiled=True, sparse_ok=True, bigtiff="if_safer", **profile) as dataset:
            dataset.descriptions = (description,)
            if is_classes:
                colours = {code: _PALETTE.get(code, _UNKNOWN_CLASS) for code in range(1, 256)}
                dataset.write_colormap(1, {code: (*bytes.fromhex(rgb[1:]), 255) for code, rgb in colours.items()})
            else:
                dataset.units = (_GDAL_UNITS.get(unit_name(units.z), unit_name(units.z)),)
                if kind == "elevation" and units.vertical:
                    dataset.update_tags(VERTICAL_CRS=units.vertical.name)
            yield RasterFile(dataset, grid, units, kind)
        require_room(path.parent, draft.stat().st_size)
        options = {"resampling": "nearest"} if is_classes else {"resampling": "average", "predictor": "yes"}
        rasterio.shutil.copy(
            draft, path, "COG", compress="deflate", level=1, bigtiff="if_safer", num_threads="all_cpus", **options
        )
    draft.unlink()
