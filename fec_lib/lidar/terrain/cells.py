"""One low point for each square cell, and the rasters in which the terrain's steps work on them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy import ndarray
from scipy import ndimage

from fec_lib.compiled import compiled
from fec_lib.lidar.features.grid import number

_ALIGNMENT = 64  # cells; rasters start at a multiple of this, so that neighbouring blocks pool the same cells
_SPARSEST_RASTER = 8  # cells per point; a stray point far away must not cost a raster that reaches it


@dataclass(frozen=True)
class Cells:
    """Rasters of one point per cell, in metres from the raster's corner. `z` is infinite where there is none."""

    x: ndarray
    y: ndarray
    z: ndarray
    size: float

    @classmethod
    def of(cls, xyz: ndarray, usable: ndarray, size: float) -> tuple[Self, tuple[ndarray, ndarray]]:
        """Lay out points that each have a cell of their own, and say where each went. Unusable ones get no height."""
        index = np.floor(xyz[:, :2] / size).astype(np.int64)
        corner = np.array([column.min() for column in index.T]) // _ALIGNMENT * _ALIGNMENT
        i, j = index[:, 0] - corner[0], index[:, 1] - corner[1]
        x, y, z = np.full((3, i.max() + 1, j.max() + 1), np.inf)
        x[i, j] = xyz[:, 0] - corner[0] * size
        y[i, j] = xyz[:, 1] - corner[1] * size
        z[i, j] = np.where(usable, xyz[:, 2], np.inf)
        return cls(x, y, z, size), (i, j)

    @property
    def filled(self) -> ndarray:
        """Which cells have a height."""
        return np.isfinite(self.z)

    def only(self, kept: ndarray) -> Self:
        """The same cells, with heights only where `kept` is true."""
        return replace(self, z=np.where(kept, self.z, np.inf))


def lowest_rows(xyz: ndarray, usable: ndarray, cell: ndarray, rank: ndarray) -> tuple[ndarray, ndarray]:
    """For each cell, the row of its lowest usable point, and of the one with `rank` others beneath it; -1 if none.

    `cell` numbers each point's cell. Ties go by position, so that the order of the points does not matter.

    >>> column = np.array([[0.0, 0, 5], [0, 0, 1], [0, 0, 3]])
    >>> [rows.tolist() for rows in lowest_rows(column, np.ones(3, bool), np.zeros(3, int), np.array([1]))]
    [[1], [2]]
    """
    bounds = np.append(0, np.cumsum(rank + 1))
    shortlists = np.full(bounds[-1], -1)
    _fill_shortlists(xyz, usable, cell, bounds, shortlists, np.full(bounds[-1], np.inf))
    return shortlists[bounds[:-1]], shortlists[bounds[1:] - 1]


@compiled
def _fill_shortlists(
    xyz: ndarray, usable: ndarray, cell: ndarray, bounds: ndarray, rows: ndarray, heights: ndarray
) -> None:
    """Keep each cell's lowest few points in order, by insertion."""
    for row in range(len(xyz)):
        if not usable[row]:
            continue
        z, last = xyz[row, 2], bounds[cell[row] + 1] - 1
        for place in range(last, bounds[cell[row]] - 1, -1):
            other = rows[place]
            if z > heights[place]:
                break
            if z == heights[place] and (xyz[row, 0], xyz[row, 1]) >= (xyz[other, 0], xyz[other, 1]):
                break
            if place < last:
                rows[place + 1], heights[place + 1] = other, heights[place]
            rows[place], heights[place] = row, z


def numbered_cells(xyz: ndarray, size: float) -> tuple[ndarray, ndarray]:
    """The number of each point's cell, and the middle of each cell that holds any, (cells, 3).

    >>> cell, middles = numbered_cells(np.array([[3.0, 0, 9], [0, 0, 9], [2, 1, 9]]), 2)
    >>> cell.tolist(), middles.tolist()
    ([1, 0, 1], [[1.0, 1.0, 0.0], [3.0, 1.0, 0.0]])
    """
    extremes = np.array([[xyz[:, 0].min(), xyz[:, 1].min()], [xyz[:, 0].max(), xyz[:, 1].max()]])
    corner, far_corner = np.floor(extremes / size)
    rows, columns = (far_corner - corner + 1).astype(int).tolist()
    cell = np.empty(len(xyz), np.int64)
    _place_in_raster(xyz, size, corner, columns, cell)
    if rows * columns > _SPARSEST_RASTER * len(xyz):
        places, cell = number(cell)
    else:  # a look-up in the whole raster is quicker than sorting
        occupied = np.zeros(rows * columns, bool)
        occupied[cell] = True
        places, cell = np.flatnonzero(occupied), (np.cumsum(occupied) - 1)[cell]
    i, j = np.divmod(places, columns)
    return cell, size * np.column_stack([corner[0] + i + 0.5, corner[1] + j + 0.5, np.zeros(len(i))])


@compiled
def _place_in_raster(xyz: ndarray, size: float, corner: ndarray, columns: int, place: ndarray) -> None:
    for row in range(len(xyz)):
        i, j = np.floor(xyz[row, 0] / size) - corner[0], np.floor(xyz[row, 1] / size) - corner[1]
        place[row] = int(i) * columns + int(j)


def lowest_within(raster: ndarray, radius: int) -> ndarray:
    """Erosion: the least value in the square that reaches `radius` cells each way."""
    return ndimage.minimum_filter(raster, 2 * radius + 1, mode="nearest")


def highest_within(raster: ndarray, radius: int) -> ndarray:
    """Dilation: the greatest value in the same square."""
    return ndimage.maximum_filter(raster, 2 * radius + 1, mode="nearest")


def sum_within(raster: ndarray, radius: int) -> ndarray:
    """The sum over the same square."""
    side = 2 * radius + 1
    return side**2 * ndimage.uniform_filter(raster, side, output=np.float32, mode="constant")


def pooled(raster: ndarray, side: int, combine: np.ufunc, padding: float) -> ndarray:
    """A coarser raster, each of whose cells combines `side` x `side` cells."""
    rows, columns = raster.shape
    padded = np.pad(raster, ((0, -rows % side), (0, -columns % side)), constant_values=padding)
    strips = combine.reduce([padded[start::side] for start in range(side)])
    return combine.reduce([strips[:, start::side] for start in range(side)])


def unpooled(raster: ndarray, side: int, shape: tuple[int, ...]) -> ndarray:
    """A pooled raster at its first resolution again."""
    return raster.repeat(side, axis=0).repeat(side, axis=1)[: shape[0], : shape[1]]
