"""Searches among nearby points. Lengths are metres.

The searches run through upright columns, which suits airborne data: it is thin in z. They are our own because
SciPy's `KDTree` takes 45 microseconds a point to list the members of a disc, where all of `label` has about 10 for each
cube. For the nearest points, which share the same columns, it takes 2 against our 1.
"""

from typing import NamedTuple

import numpy as np
from numpy import ndarray

from fec_lib.compiled import compiled, compiled_fast
from fec_lib.lidar.features.grid import raster_index

_MOST_COLUMNS = 2048  # along a side of the index, however far the points are spread


class _Columns(NamedTuple):
    """Points sorted into a raster of columns. Column (i, j) holds the rows from `starts[i * width + j]` on."""

    points: ndarray
    order: ndarray
    starts: ndarray
    width: int
    side: float
    corner: ndarray


def _columns(points: ndarray, side: float) -> _Columns:
    low = np.array([points[:, 0].min(), points[:, 1].min()])
    side = max(side, np.ptp(points[:, 0]) / _MOST_COLUMNS, np.ptp(points[:, 1]) / _MOST_COLUMNS)
    i, j = raster_index(points, side)
    width = int(j.max()) + 1
    cell = i * width + j
    order = np.argsort(cell, kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(cell, minlength=(i.max() + 1) * width)))
    return _Columns(points.take(order, axis=0), order, starts, width, float(side), np.floor(low / side) * side)


def nearest(xyz: ndarray, k: int, column: float, reach: ndarray) -> ndarray:
    """Each point's nearest points.

    Parameters
    ----------
    xyz : (n, 3) ndarray
    k : int
        How many to find, the point itself included.
    column : float
        The side of the search's columns. It changes only the speed, which is best near twice the spacing.
    reach : (n,) ndarray
        How far to look from each point. Places that stay empty hold the point's own row.

    Returns
    -------
    (n, k) ndarray
        Row numbers, the nearest first.

    Examples
    --------
    >>> nearest(np.array([[0.0, 0, 0], [1, 0, 0], [9, 0, 0]]), 2, 1.0, np.full(3, 5.0)).tolist()
    [[0, 1], [1, 0], [2, 2]]
    """
    found = np.empty((len(xyz), k), np.int32)
    _nearest(*_columns(xyz, column), reach.astype(float), found)
    return found


@compiled_fast
def _nearest(
    xyz: ndarray, order: ndarray, starts: ndarray, width: int, side: float, corner: ndarray,
    reach: ndarray, out: ndarray,
) -> None:  # fmt: skip
    k, length = out.shape[1], (len(starts) - 1) // width
    best, rows = np.empty(k), np.empty(k, np.int64)
    for p in range(len(xyz)):
        best[:], rows[:] = reach[order[p]] ** 2, p
        x, y = (xyz[p, 0] - corner[0]) / side, (xyz[p, 1] - corner[1]) / side
        i, j = int(x), int(y)
        margin = min(x - i, i + 1 - x, y - j, j + 1 - y)  # to the nearest wall of its own column
        ring = 0
        while ring == 0 or best[k - 1] > ((ring - 1 + margin) * side) ** 2:
            for a in range(max(i - ring, 0), min(i + ring + 1, length)):
                for b in range(j - ring, j + ring + 1, 1 if abs(a - i) == ring else 2 * ring):
                    gap = max(a - x, x - a - 1, 0) ** 2 + max(b - y, y - b - 1, 0) ** 2
                    if b < 0 or b >= width or gap * side * side >= best[k - 1]:
                        continue
                    for q in range(starts[a * width + b], starts[a * width + b + 1]):
                        u, v, w = xyz[q, 0] - xyz[p, 0], xyz[q, 1] - xyz[p, 1], xyz[q, 2] - xyz[p, 2]
                        squared = u * u + v * v + w * w
                        if squared < best[k - 1]:  # insert it, keeping the list sorted
                            m = k - 1
                            while m > 0 and best[m - 1] > squared:
                                best[m], rows[m] = best[m - 1], rows[m - 1]
                                m -= 1
                            best[m], rows[m] = squared, q
            ring += 1
        for m in range(k):
            out[order[p], m] = order[rows[m]]


def disc_sums(centres: ndarray, radius: ndarray, points: ndarray, values: ndarray) -> ndarray:
    """Sums over the points in a disc around each centre, in plan. Their weight falls to 0 at its rim.

    Parameters
    ----------
    centres : (n, 2) ndarray
    radius : (n,) ndarray
    points : (m, 2) ndarray
    values : (m, k) ndarray
        What to sum.

    Returns
    -------
    (n, k) ndarray

    Examples
    --------
    >>> disc_sums(np.zeros((1, 2)), np.full(1, 2.0), np.array([[0.0, 0], [1, 0], [3, 0]]), np.ones((3, 1))).tolist()
    [[1.75]]
    """
    columns = _columns(points, float(np.median(radius)) / 2)
    sums = np.zeros((len(centres), values.shape[1]), np.float32)
    _disc_sums(*columns, values.astype(np.float32).take(columns.order, axis=0), centres, radius.astype(float), sums)
    return sums


@compiled_fast
def _disc_sums(
    points: ndarray, order: ndarray, starts: ndarray, width: int, side: float, corner: ndarray,
    values: ndarray, centres: ndarray, radius: ndarray, out: ndarray,
) -> None:  # fmt: skip
    for p in range(len(centres)):
        x, y = centres[p, 0], centres[p, 1]
        west, east, south, north = _box(x - corner[0], y - corner[1], radius[p], side, width, len(starts))
        scale = 1 / radius[p] ** 2
        for a in range(west, east):
            for q in range(starts[a * width + south], starts[a * width + north]):
                weight = np.float32(1 - ((points[q, 0] - x) ** 2 + (points[q, 1] - y) ** 2) * scale)
                if weight > 0:
                    for column in range(values.shape[1]):
                        out[p, column] += weight * values[q, column]


def cover(xyz: ndarray, full: ndarray, reach: ndarray, roofs: ndarray, strength: ndarray) -> ndarray:
    """How well each point is covered: the greatest strength of a roof point above it, fading with distance.

    The distance is to the plumb line that hangs from the roof point.

    Parameters
    ----------
    xyz : (n, 3) ndarray
    full, reach : (n,) ndarray
        The distance at which a roof begins to fade, and at which it has faded away.
    roofs : (m, 3) ndarray
    strength : (m,) ndarray

    Returns
    -------
    (n,) ndarray

    Examples
    --------
    >>> under, beside, above = [0.0, 0, 1], [1, 0, 1], [0, 0, 9]
    >>> cover(np.array([under, beside, above]), np.zeros(3), np.full(3, 2), np.array([[0.0, 0, 5]]), np.ones(1))
    array([1. , 0.5, 0. ], dtype=float32)
    """
    covered = np.zeros(len(xyz), np.float32)
    if len(roofs) and len(xyz):
        columns = _columns(roofs, float(np.median(reach)) / 2)
        _cover(*columns, strength.astype(float)[columns.order], xyz, full.astype(float), reach.astype(float), covered)
    return covered


@compiled_fast
def _cover(
    roofs: ndarray, order: ndarray, starts: ndarray, width: int, side: float, corner: ndarray,
    strength: ndarray, xyz: ndarray, full: ndarray, reach: ndarray, out: ndarray,
) -> None:  # fmt: skip
    for p in range(len(xyz)):
        x, y, z = xyz[p, 0], xyz[p, 1], xyz[p, 2]
        west, east, south, north = _box(x - corner[0], y - corner[1], reach[p], side, width, len(starts))
        best, fading = 0.0, 1 / (reach[p] - full[p])
        for a in range(west, east):
            for q in range(starts[a * width + south], starts[a * width + north]):
                distance = np.sqrt((roofs[q, 0] - x) ** 2 + (roofs[q, 1] - y) ** 2 + max(z - roofs[q, 2], 0) ** 2)
                best = max(best, strength[q] * min((reach[p] - distance) * fading, 1))
        out[p] = best


@compiled
def _box(x: float, y: float, radius: float, side: float, width: int, n_starts: int) -> tuple[int, int, int, int]:
    """The ranges of the columns that a disc can touch."""
    length = (n_starts - 1) // width
    west, east = max(int((x - radius) / side), 0), min(int((x + radius) / side) + 1, length)
    south, north = max(int((y - radius) / side), 0), min(int((y + radius) / side) + 1, width)
    return west, east if south < north else west, south, north


@compiled_fast
def closeness(xyz: ndarray, near: ndarray, step: ndarray) -> ndarray:
    """Weights for `average`, (n, k): they add up to 1 for each point, and halve at 1.4 of its `step`."""
    weights = np.empty(near.shape, np.float32)
    for p in range(len(xyz)):
        for m, q in enumerate(near[p]):
            squared = (xyz[q, 0] - xyz[p, 0]) ** 2 + (xyz[q, 1] - xyz[p, 1]) ** 2 + (xyz[q, 2] - xyz[p, 2]) ** 2
            weights[p, m] = 1 / (2 + squared / step[p] ** 2)
        weights[p] /= weights[p].sum()
    return weights


@compiled_fast
def average(values: ndarray, near: ndarray, weights: ndarray) -> ndarray:
    """`values`, (n,), averaged over each point's neighbours `near`, (n, k), with `weights`, (n, k)."""
    mean = np.empty(len(values), np.float32)
    for p in range(len(values)):
        total = 0.0
        for m in range(near.shape[1]):
            total += weights[p, m] * values[near[p, m]]
        mean[p] = total
    return mean


@compiled
def components(n: int, first: ndarray, second: ndarray) -> ndarray:
    """Number `n` nodes so that those which the edges from `first` to `second` connect share a number.

    This is union-find. SciPy's `connected_components` gives the same, but holds up the other threads as it sorts.

    >>> components(4, np.array([3, 1]), np.array([1, 2])).tolist()
    [0, 1, 1, 1]
    """
    earlier = np.arange(n)  # a node of the same component that comes no later; its first node names itself
    for edge in range(len(first)):
        one, other = first[edge], second[edge]
        while earlier[one] != earlier[other]:
            if earlier[one] < earlier[other]:
                one, other = other, one
            next_one = earlier[one]
            earlier[one] = earlier[other]
            one = next_one
    number, count = np.empty(n, np.int32), 0
    for node in range(n):
        is_first = earlier[node] == node
        number[node] = count if is_first else number[earlier[node]]
        count += is_first
    return number


def linked(near: ndarray, links: ndarray) -> ndarray:
    """The `components` of points, where the mask `links`, (n, k), says which of their neighbours `near` they join."""
    rows, places = np.nonzero(links)
    return components(len(near), rows, near[rows, places])
