"""Surfaces through cells: the plane of a cell's neighbours, and a smooth surface that spans every gap."""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from fec_lib.compiled import compiled
from fec_lib.lidar.terrain.cells import Cells

ENOUGH_NEIGHBOURS = 6  # twice what fixes a plane, so that its misfit means something
_LEVEL = 0.2  # metres; about a kerb or a stair
_RIDGE = 0.01  # cells squared, added to the variances so that points in a line give a level plane
_FAR_WEIGHT = 1 / 64  # of each coarser level of the pyramid: far cells count only where near ones are empty
_TERMS = 9  # a plane's least squares need the sums of 1, x, y, z, xx, xy, yy, xz and yz
_NO_SUMS = (0.0,) * _TERMS


class Neighbourhood(NamedTuple):
    """For each cell that was asked about, the least-squares plane of its neighbours."""

    above: ndarray  # metres by which the cell's own point is above the plane
    slope: ndarray
    misfit: ndarray  # metres; the root mean square of the neighbours' heights above the plane
    neighbours: ndarray  # how many there were
    level_neighbours: ndarray  # how many of the eight adjacent ones are level with the cell


def neighbourhood(
    cells: Cells, members: ndarray, i: ndarray, j: ndarray, reach: int, steepest: float = np.inf
) -> Neighbourhood:
    """Fit a plane to the nearest `members` around each cell (i, j), at most `reach` cells away.

    Neighbours that rise or fall from the cell by more than the slope `steepest` are left out.
    """
    result = np.zeros((len(Neighbourhood._fields), len(i)))
    _fit_neighbours(cells.x, cells.y, cells.z, cells.size, members, i, j, reach, steepest, result)
    return Neighbourhood(*result)


@compiled
def _fit_neighbours(
    x: ndarray, y: ndarray, z: ndarray, size: float, members: ndarray, rows: ndarray, columns: ndarray,
    reach: int, steepest: float, result: ndarray,
) -> None:  # fmt: skip
    per_cell = 1 / size
    for k in range(len(rows)):
        i, j = rows[k], columns[k]
        own_x, own_y, own_z = x[i, j], y[i, j], z[i, j]
        sums, squares, count, level = _NO_SUMS, 0.0, 0, 0
        inner, outer = 0, 1
        while outer <= reach and count < ENOUGH_NEIGHBOURS:  # ring by ring
            for a in range(max(i - outer, 0), min(i + outer + 1, z.shape[0])):
                for b in range(max(j - outer, 0), min(j + outer + 1, z.shape[1])):
                    if not members[a, b] or max(abs(a - i), abs(b - j)) <= inner:
                        continue
                    u, v, w = (x[a, b] - own_x) * per_cell, (y[a, b] - own_y) * per_cell, z[a, b] - own_z
                    if steepest < np.inf and abs(w) > _LEVEL + steepest * size * np.sqrt(u * u + v * v):
                        continue
                    weight = 1 / (0.5 + u * u + v * v)
                    sums = _plus(sums, weight, _terms(u, v, w))
                    squares += weight * w * w
                    count += 1
                    level += (outer == 1) & (abs(w) < _LEVEL)
            inner, outer = outer, 2 * outer
        if count:
            height, east, north = _plane(sums, 0.0, 0.0)
            steepness = east * east + north * north
            explained = height * sums[3] + east * sums[7] + north * sums[8]
            variance = (squares - explained) / sums[0] - _RIDGE * steepness
            result[0, k] = -height
            result[1, k] = np.sqrt(steepness) * per_cell
            result[2, k] = np.sqrt(max(variance, 0))
            result[3, k] = count
            result[4, k] = level


def smooth_surface(cells: Cells, members: ndarray, pooling: int = 1) -> ndarray:
    """Moving least squares through the `members`, at a resolution of `pooling` cells.

    Returns the height, and the slopes to the east and north, at each cell's point: (rows, columns, 3).
    """
    side = pooling * cells.size
    rows, columns = cells.z.shape
    sums = np.zeros((-(-rows // pooling), -(-columns // pooling), _TERMS))
    _sum_terms(cells.x, cells.y, cells.z, cells.size, members, pooling, sums)
    planes = np.full((rows, columns, 3), np.nan)
    _fit_cells(cells.x, cells.y, cells.size, _diffused(sums), side, pooling > 1, planes)
    return planes


def _diffused(sums: ndarray) -> ndarray:
    """Replace each cell by a weighted sum of all cells, through an image pyramid."""
    rows, columns, _ = sums.shape
    if rows == columns == 1:
        return sums
    coarse = np.zeros(((rows + 1) // 2, (columns + 1) // 2, _TERMS))
    _halve(sums, coarse)
    _blur_with(sums, _diffused(coarse))
    return sums


@compiled
def _halve(fine: ndarray, coarse: ndarray) -> None:
    for i in range(fine.shape[0]):
        for j in range(fine.shape[1]):
            for term in range(_TERMS):
                coarse[i // 2, j // 2, term] += fine[i, j, term]


@compiled
def _blur_with(fine: ndarray, coarse: ndarray) -> None:
    """Add a little of the coarser level to the finer, and blur that in place by 1:4:1 each way."""
    rows, columns, _ = fine.shape
    for i in range(rows):
        for j in range(columns):
            for term in range(_TERMS):
                fine[i, j, term] += _FAR_WEIGHT * coarse[i // 2, j // 2, term]
    lines, width = fine.reshape(rows, -1), columns * _TERMS
    previous, blurred = np.zeros(width), np.zeros(width + 2 * _TERMS)
    inside, east = blurred[_TERMS:], blurred[2 * _TERMS :]
    for i in range(rows):
        line, following = lines[i], lines[i + 1] if i + 1 < rows else np.zeros(width)
        for k in range(width):
            inside[k] = previous[k] + 4 * line[k] + following[k]
            previous[k] = line[k]
        for k in range(width):
            line[k] = (blurred[k] + 4 * inside[k] + east[k]) * (1 / 36)


@compiled
def _sum_terms(x: ndarray, y: ndarray, z: ndarray, size: float, members: ndarray, pooling: int, sums: ndarray) -> None:
    for i in range(z.shape[0]):
        for j in range(z.shape[1]):
            if members[i, j]:
                terms = _terms(x[i, j] / size, y[i, j] / size, z[i, j])
                a, b = i // pooling, j // pooling
                for term in range(_TERMS):
                    sums[a, b, term] += terms[term]


@compiled
def _fit_cells(x: ndarray, y: ndarray, size: float, sums: ndarray, side: float, blend: bool, planes: ndarray) -> None:
    """Solve each cell's plane. Coarse sums are blended between the four nearest, so that a trend has no steps."""
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            if x[i, j] == np.inf:
                continue
            if blend:
                u, v = max(x[i, j] / side - 0.5, 0), max(y[i, j] / side - 0.5, 0)
                west, south = int(u), int(v)
                east, north = min(west + 1, sums.shape[0] - 1), min(south + 1, sums.shape[1] - 1)
                u, v = u - west, v - south
                near = _plus(_NO_SUMS, (1 - u) * (1 - v), sums[west, south])
                near = _plus(near, (1 - u) * v, sums[west, north])
                near = _plus(near, u * (1 - v), sums[east, south])
                near = _plus(near, u * v, sums[east, north])
            else:
                near = _plus(_NO_SUMS, 1.0, sums[i, j])
            height, east_rise, north_rise = _plane(near, x[i, j] / size, y[i, j] / size)
            planes[i, j, 0], planes[i, j, 1], planes[i, j, 2] = height, east_rise / size, north_rise / size


@compiled
def _terms(x: float, y: float, z: float) -> tuple[float, ...]:
    return 1.0, x, y, z, x * x, x * y, y * y, x * z, y * z


@compiled
def _plus(a: tuple[float, ...], weight: float, b: tuple[float, ...] | ndarray) -> tuple[float, ...]:
    """a + weight * b. A tuple stays in the processor's registers, where an array would not."""
    return (
        a[0] + weight * b[0], a[1] + weight * b[1], a[2] + weight * b[2],
        a[3] + weight * b[3], a[4] + weight * b[4], a[5] + weight * b[5],
        a[6] + weight * b[6], a[7] + weight * b[7], a[8] + weight * b[8],
    )  # fmt: skip


@compiled
def _plane(sums: tuple[float, ...], x: float, y: float) -> tuple[float, float, float]:
    """The height at (x, y) and the two slopes of the least-squares plane, from the sums of `_terms`."""
    share = 1 / sums[0]
    mean_x, mean_y, mean_z = share * sums[1], share * sums[2], share * sums[3]
    xx = share * sums[4] - mean_x * mean_x + _RIDGE
    xy = share * sums[5] - mean_x * mean_y
    yy = share * sums[6] - mean_y * mean_y + _RIDGE
    xz = share * sums[7] - mean_x * mean_z
    yz = share * sums[8] - mean_y * mean_z
    determinant = xx * yy - xy * xy
    east = (xz * yy - yz * xy) / determinant
    north = (yz * xx - xz * xy) / determinant
    return mean_z + east * (x - mean_x) + north * (y - mean_y), east, north
