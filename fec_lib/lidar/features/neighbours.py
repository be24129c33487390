"""Compiled kernels over a point's nearest neighbours. Lengths are metres."""

import numpy as np
from numpy import ndarray

from fec_lib.compiled import compiled
from fec_lib.lidar.features.grid import raster_index


def nearest(xyz: ndarray, k: int, column: float, reach: float) -> ndarray:
    """Rows of each point's `k` nearest points, itself first. Those further off than `reach` give way to its own.

    The search runs through upright columns of side `column`, which suits airborne data: it is thin in z.
    """
    i, j = raster_index(xyz, column)
    width = j.max() + 1
    cell = i * width + j
    order = np.argsort(cell, kind="stable")
    starts = np.append(0, np.cumsum(np.bincount(cell, minlength=(i.max() + 1) * width)))
    found = np.empty((len(xyz), k), np.int64)
    _search(xyz[order], order, starts, cell[order], width, column, reach, found)
    return found


@compiled
def _search(
    xyz: ndarray, order: ndarray, starts: ndarray, cell: ndarray, width: int, column: float, reach: float, out: ndarray
) -> None:
    k, length = out.shape[1], (len(starts) - 1) // width
    best, rows = np.empty(k), np.empty(k, np.int64)
    for p in range(len(xyz)):
        for m in range(k):
            best[m], rows[m] = reach * reach, p
        i, j, ring = cell[p] // width, cell[p] % width, 0
        while ring < 2 or np.sqrt(best[k - 1]) > (ring - 1) * column:
            for a in range(max(i - ring, 0), min(i + ring + 1, length)):
                for b in range(j - ring, j + ring + 1, 1 if abs(a - i) == ring else 2 * ring):
                    if b < 0 or b >= width:
                        continue
                    for q in range(starts[a * width + b], starts[a * width + b + 1]):
                        u, v, w = xyz[q, 0] - xyz[p, 0], xyz[q, 1] - xyz[p, 1], xyz[q, 2] - xyz[p, 2]
                        d = u * u + v * v + w * w
                        if d < best[k - 1]:
                            m = k - 1
                            while m > 0 and best[m - 1] > d:
                                best[m], rows[m] = best[m - 1], rows[m - 1]
                                m -= 1
                            best[m], rows[m] = d, q
            ring += 1
        for m in range(k):
            out[order[p], m] = order[rows[m]]


@compiled
def fit_planes(xyz: ndarray, near: ndarray, k: int) -> ndarray:
    """Per point, the plane through its first `k` neighbours: unit normal (3), offset, and their RMS distance."""
    planes = np.empty((len(xyz), 5))
    for p in range(len(xyz)):
        x = y = z = xx = xy = xz = yy = yz = zz = 0.0
        for m in range(k):
            q = near[p, m]
            u, v, w = xyz[q, 0] - xyz[p, 0], xyz[q, 1] - xyz[p, 1], xyz[q, 2] - xyz[p, 2]
            x, y, z = x + u, y + v, z + w
            xx, xy, xz, yy, yz, zz = xx + u * u, xy + u * v, xz + u * w, yy + v * v, yz + v * w, zz + w * w
        x, y, z = x / k, y / k, z / k
        xx, xy, xz = xx / k - x * x, xy / k - x * y, xz / k - x * z
        yy, yz, zz = yy / k - y * y, yz / k - y * z, zz / k - z * z
        # The covariance's adjugate has the normal as its leading eigenvector; squaring brings that out.
        a, b, c = yy * zz - yz * yz, xz * yz - xy * zz, xy * yz - xz * yy
        d, e, f = xx * zz - xz * xz, xy * xz - xx * yz, xx * yy - xy * xy
        for _ in range(4):
            s = 1 / (a + d + f + 1e-12) / (a + d + f + 1e-12)
            a, b, c, d, e, f = (
                s * (a * a + b * b + c * c), s * (a * b + b * d + c * e), s * (a * c + b * e + c * f),
                s * (b * b + d * d + e * e), s * (b * c + d * e + e * f), s * (c * c + e * e + f * f),
            )  # fmt: skip
        u, v, w = (c, e, f + 1e-12) if f >= max(a, d) else (a, b, c) if a >= d else (b, d, e)
        norm = np.sqrt(u * u + v * v + w * w)
        u, v, w = u / norm, v / norm, w / norm
        variance = u * u * xx + v * v * yy + w * w * zz + 2 * (u * v * xy + u * w * xz + v * w * yz)
        planes[p, 0], planes[p, 1], planes[p, 2] = u, v, w
        planes[p, 3] = u * (x + xyz[p, 0]) + v * (y + xyz[p, 1]) + w * (z + xyz[p, 2])
        planes[p, 4] = np.sqrt(max(variance, 0.0)) if near[p, k - 1] != p else 1.0
    return planes


@compiled
def best_planes(xyz: ndarray, near: ndarray, planes: ndarray) -> tuple[ndarray, ndarray]:
    """Per point, the neighbour whose plane suits it best, and the misfit. Ridges and eaves borrow their roof's."""
    owner, misfit = np.empty(len(xyz), np.int64), np.empty(len(xyz))
    for p in range(len(xyz)):
        misfit[p] = np.inf
        for q in near[p]:
            off = planes[q, 0] * xyz[p, 0] + planes[q, 1] * xyz[p, 1] + planes[q, 2] * xyz[p, 2] - planes[q, 3]
            fit = np.sqrt(planes[q, 4] * planes[q, 4] + 0.5 * off * off)
            if fit < misfit[p]:
                owner[p], misfit[p] = q, fit
    return owner, misfit


def average(values: ndarray, near: ndarray) -> ndarray:
    """Each row of `values`, averaged over the point's neighbours."""
    total = np.zeros_like(values)
    for rows in near.T:
        total += values.take(rows, axis=0)
    return total / near.shape[1]


def components(n: int, first: ndarray, second: ndarray) -> ndarray:
    """For each of `n` nodes, the lowest node that the edges from `first` to `second` connect it to.

    >>> components(4, np.array([3, 1]), np.array([1, 2])).tolist()
    [0, 1, 1, 1]
    """
    parent = np.arange(n)
    _join(parent, first, second)
    return parent


@compiled
def _join(parent: ndarray, first: ndarray, second: ndarray) -> None:
    for edge in range(len(first)):
        p, q = first[edge], second[edge]
        while parent[p] != parent[q]:  # Rem's union-find
            if parent[p] < parent[q]:
                p, q = q, p
            above, parent[p] = parent[p], parent[q]
            p = above
    for p in range(len(parent)):
        parent[p] = parent[parent[p]]
