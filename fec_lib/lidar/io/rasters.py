"""A tile seen from above: values per pixel, for maps and for GeoTIFFs."""

from pathlib import Path

import numpy as np
import rasterio
from rasterio.fill import fillnodata
from rasterio.transform import Affine

from fec_lib.lidar.features.grid import highest
from fec_lib.lidar.io.las import Tile
from fec_lib.lidar.terrain.ground import cell_size


class TopView:
    """A north-up grid over a tile, in the file's own units. Each pixel shows its highest point that is not noise."""

    def __init__(self, tile: Tile, most_pixels: int = 5000) -> None:
        self.units, bounds = tile.units, tile.bounds()
        spacing = tile.spacing()
        metres = max(0.5 if spacing < 0.3 else cell_size(1.5 * spacing), np.ptp(bounds, axis=0).max() / most_pixels)
        self.pixel = metres / self.units.xy
        shown = np.flatnonzero(tile.inside(bounds) & (~tile.noise | tile.noise.all()))
        column, row = np.floor(tile.xyz[shown, :2] / metres).astype(int).T
        west, north = column.min(), row.max() + 1
        column, row, z = column - west, north - 1 - row, tile.xyz[shown, 2]
        tops = highest(row, column, z)
        on_top = z == tops[row, column]
        self._point = np.full(tops.shape, -1)
        self._point[row[on_top], column[on_top]] = shown[on_top]
        self.extent = tuple(self.pixel * np.array([west, west + tops.shape[1], north - tops.shape[0], north]))

    def of(self, values: np.ndarray) -> np.ndarray:
        """One value per point as a raster, NaN where a pixel is empty."""
        return np.where(self._point >= 0, values[self._point], np.nan).astype(np.float32)

    def terrain(self, tile: Tile, height: np.ndarray) -> np.ndarray:
        """The terrain in metres, with gaps of a few pixels closed."""
        raster = self.of(tile.xyz[:, 2] - height)
        return fillnodata(raster, np.isfinite(raster), max_search_distance=5)

    def write(self, path: Path, raster: np.ndarray, colours: dict[int, tuple[int, ...]] | None = None) -> None:
        """Save a raster as a GeoTIFF: with `colours` as classes, otherwise as metres turned into the file's z unit."""
        raster = np.nan_to_num(raster).astype(np.uint8) if colours else (raster / self.units.z).astype(np.float32)
        with rasterio.open(
            path,
            "w",
            driver="GTiff",
            height=raster.shape[0],
            width=raster.shape[1],
            count=1,
            dtype=raster.dtype,
            nodata=0 if colours else np.nan,
            crs=self.units.crs and self.units.crs.to_wkt(),
            transform=Affine(self.pixel, 0, self.extent[0], 0, -self.pixel, self.extent[3]),
            compress="deflate",
        ) as file:
            if colours:
                file.write_colormap(1, colours)
            file.write(raster, 1)
