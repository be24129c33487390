"""One tile seen from above, with all of its rasters in memory, as the study's notebooks show them."""

from pathlib import Path

import numpy as np

from fec_lib.lidar.classes import GROUND, OTHER
from fec_lib.lidar.io.rasters import Kind, writing_raster
from fec_lib.lidar.io.tile import Tile
from fec_lib.lidar.products.elevation import default_resolution, rasters_of
from fec_lib.lidar.products.pixels import Grid
from fec_lib.lidar.products.points import SurveyPoints, enclosing, park


class TopView:
    """A grid over every real point of a tile. Each pixel shows its highest point.

    Parameters
    ----------
    tile : Tile
    most_pixels : int
        Along a side. A larger tile gets larger pixels.

    Attributes
    ----------
    extent : (west, east, south, north)
        In the file's own coordinates, as matplotlib's `imshow` takes it.

    Examples
    --------
    >>> from fec_lib.lidar.io.las import tile_from_arrays
    >>> tile = tile_from_arrays([[1, 1, 5], [1, 1, 9], [2, 1, 3]], None, None)
    >>> TopView(tile).of(np.array([10, 20, 30])).tolist()
    [[20.0]]
    """

    def __init__(self, tile: Tile, most_pixels: int = 5000) -> None:
        self.units, real = tile.units, tile.real()
        shown = np.flatnonzero(real if real.any() else tile.inside(tile.bounds()))
        x, y, z = tile.xyz[shown].T
        bounds = enclosing([tile.xyz[shown, :2]])
        pixel = max(default_resolution(tile.spacing()), np.ceil(np.ptp(bounds, axis=0).max() / most_pixels * 2) / 2)
        self.grid = Grid.covering(bounds, float(pixel))
        top = self.grid.top_points(self.grid.index(x, y), z)
        self._point = np.where(top >= 0, shown[top], -1)
        self.extent = tuple((self.grid.bounds / self.units.to_metres[:2]).T.ravel())

    def of(self, values: np.ndarray) -> np.ndarray:
        """One value per point as a raster, NaN where a pixel is empty."""
        return np.where(self._point >= 0, values[self._point], np.nan).astype(np.float32)

    def terrain(self, tile: Tile, height: np.ndarray, ground: np.ndarray) -> np.ndarray:
        """The terrain in metres as `fec-study map` makes it, from the points that the mask `ground` marks."""
        raster = np.full(self.grid.shape, np.nan, np.float32)
        if parked := park(tile, np.where(ground, GROUND, OTHER), height):
            for block in rasters_of(SurveyPoints([parked]), self.grid):
                raster[self.grid.window(block.grid)] = block.dtm
        return raster

    def write(self, path: Path, raster: np.ndarray, kind: Kind) -> None:
        """Save a raster of metres or of classes as a GeoTIFF, as `writing_raster` does."""
        with writing_raster(path, self.grid, self.units, kind) as file:
            file.put(self.grid, raster)
