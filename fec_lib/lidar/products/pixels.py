"""North-up grids of square pixels, and what points amount to in each pixel."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np
from rasterio.transform import Affine

from fec_lib.errors import InputError

MAX_PIXELS = 1_000_000_000  # in one raster: 250 square kilometres at half a metre
_ROUNDING = 1e-6  # of a pixel; a tile that ends on a grid line must not gain a row by an error of rounding


@dataclass(frozen=True)
class Grid:
    """Pixels of `pixel` metres, whose north-west corner is at (`west`, `north`) metres.

    Examples
    --------
    >>> grid = Grid.covering(np.array([[10.2, 20.2], [12.9, 21.4]]), pixel=0.5)
    >>> grid.west, grid.north, grid.shape
    (10.0, 21.5, (3, 6))
    >>> grid.index(np.array([10.7]), np.array([20.7])).tolist()  # row 1, column 1
    [7]
    """

    west: float
    north: float
    pixel: float
    shape: tuple[int, int]

    @staticmethod
    def covering(bounds: np.ndarray, pixel: float, limit: float = MAX_PIXELS) -> Grid:
        """The grid over [[west, south], [east, north]] whose lines are multiples of `pixel`."""
        (left, bottom), (right, top) = bounds
        west, north = float(np.floor(left / pixel + _ROUNDING) * pixel), float(np.ceil(top / pixel - _ROUNDING) * pixel)
        rows, columns = (max(1, int(np.ceil(side / pixel - _ROUNDING))) for side in (north - bottom, right - west))
        if rows * columns > limit:
            raise InputError(
                f"{right - left:,.0f} x {top - bottom:,.0f} m at a resolution of {pixel:g} m are {rows * columns:,} "
                f"pixels, more than the limit of {limit:,}; choose a larger resolution, or map fewer tiles at a time"
            )
        return Grid(west, north, pixel, (rows, columns))

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def bounds(self) -> np.ndarray:
        """[[west, south], [east, north]]"""
        height, width = np.multiply(self.shape, self.pixel)
        return np.array([[self.west, self.north - height], [self.west + width, self.north]])

    @property
    def transform(self) -> Affine:
        """From (column, row) to metres."""
        return Affine(self.pixel, 0, self.west, 0, -self.pixel, self.north)

    def place(self, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows and columns with their fractions. A pixel's centre is at a half."""
        return (self.north - y) / self.pixel, (x - self.west) / self.pixel

    def index(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The pixel of each point in the flattened raster. A point outside gets the nearest."""
        rows, columns = (place.astype(np.intp) for place in self.place(x, y))
        return rows.clip(0, self.shape[0] - 1) * self.shape[1] + columns.clip(0, self.shape[1] - 1)

    def centres(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The x and y of pixels."""
        return self.west + (columns + 0.5) * self.pixel, self.north - (rows + 0.5) * self.pixel

    def part(self, row: int, column: int, shape: tuple[int, int]) -> Grid:
        """The pixels from (`row`, `column`) on, which may lie outside."""
        return Grid(self.west + column * self.pixel, self.north - row * self.pixel, self.pixel, shape)

    def padded(self, margin: int) -> Grid:
        """With `margin` more pixels on every side."""
        return self.part(-margin, -margin, (self.shape[0] + 2 * margin, self.shape[1] + 2 * margin))

    def coarser(self, factor: int) -> Grid:
        """The grid whose pixels join `factor` x `factor` of these."""
        rows, columns = (-(-length // factor) for length in self.shape)
        return Grid(self.west, self.north, self.pixel * factor, (rows, columns))

    def corner_of(self, part: Grid) -> tuple[int, int]:
        """The row and column at which `part` starts."""
        return round((self.north - part.north) / self.pixel), round((part.west - self.west) / self.pixel)

    def window(self, part: Grid) -> tuple[slice, slice]:
        """Where a `part` that lies inside is found in a raster."""
        row, column = self.corner_of(part)
        return np.s_[row : row + part.shape[0], column : column + part.shape[1]]

    def cut(self, raster: np.ndarray, part: Grid, outside: float | None = None) -> np.ndarray:
        """The values of `raster` on `part`. Beyond the grid they are `outside`, or else those of its edge."""
        row, column = self.corner_of(part)
        rows, columns = row + np.arange(part.shape[0]), column + np.arange(part.shape[1])
        nearest_rows, nearest_columns = rows.clip(0, self.shape[0] - 1), columns.clip(0, self.shape[1] - 1)
        values = raster[np.ix_(nearest_rows, nearest_columns)]
        if outside is not None:
            values[rows != nearest_rows] = values[:, columns != nearest_columns] = outside
        return values

    def blocks(self, side: int, boxes: Iterable[np.ndarray]) -> list[Grid]:
        """The grid in squares of `side` pixels, row by row: those that touch any of `boxes`, which are bounds."""
        height, width = self.shape
        corners: set[tuple[int, int]] = set()
        for box in boxes:
            (bottom, top), (left, right) = (place.clip(0).astype(int).tolist() for place in self.place(*box.T))
            rows = range(top // side * side, min(bottom + 1, height), side)
            corners.update(product(rows, range(left // side * side, min(right + 1, width), side)))
        return [self.part(r, c, (min(side, height - r), min(side, width - c))) for r, c in sorted(corners)]

    def total(self, index: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """A raster of the sum of `values`, or of the number of points, from each point's `index`."""
        return np.bincount(index, values, self.size).astype(np.float32).reshape(self.shape)

    def mean(self, index: np.ndarray, values: np.ndarray) -> np.ndarray:
        """A raster of the mean of `values`; NaN where there is no point."""
        with np.errstate(invalid="ignore"):
            return self.total(index, values) / self.total(index)

    def highest(self, index: np.ndarray, values: np.ndarray, empty: float = -np.inf) -> np.ndarray:
        """A raster of the greatest of `empty` and `values`."""
        raster = np.full(self.size, empty, np.float32)
        np.maximum.at(raster, index, np.ascontiguousarray(values, np.float32))
        return raster.reshape(self.shape)

    def top_points(self, index: np.ndarray, z: np.ndarray) -> np.ndarray:
        """A raster of the number of each pixel's highest point; -1 where there is none."""
        on_top = np.flatnonzero(z.astype(np.float32) == self.highest(index, z).ravel()[index])
        raster = np.full(self.size, -1)
        raster[index[on_top]] = on_top
        return raster.reshape(self.shape)


def unpadded(raster: np.ndarray, margin: int) -> np.ndarray:
    """The core of a raster on a grid that was `padded` by `margin`."""
    return raster[margin : raster.shape[0] - margin, margin : raster.shape[1] - margin]
