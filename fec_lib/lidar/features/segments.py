"""Planes through neighbouring cubes, and the segments that they form: roof faces, walls and bonnets."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from fec_lib.compiled import compiled_fast
from fec_lib.lidar.features.neighbours import linked

_SENSOR_NOISE = 0.07  # metres by which the points of a flat roof may miss its plane
_UNEVENNESS = 0.06  # metres more for each metre between points: tiles, sag and gutters
_WIDEST_TOLERANCE = 0.25  # metres; with more, any crown would hold a plane
_CORNERS = 7  # a plane is tried through the point and each pair of its six nearest neighbours
_SLIVER = 0.1  # squared sine of 18 degrees; a thinner triangle fixes no plane
_FLAT = 0.3  # the support from which a point can join a segment: half of its neighbours lie near the plane
_PARALLEL = 0.97  # cosine of 14 degrees


@dataclass(frozen=True)
class Segments:
    """Per point: its best plane and its segment.

    Attributes
    ----------
    normal : (n, 3) ndarray
        The plane's unit normal.
    support : ndarray
        From 0 to 1, the share of the neighbours that lie in the plane.
    number : ndarray
        The segment. A point that lies in no plane is a segment alone.
    size : ndarray
        The points in that segment.
    """

    normal: ndarray
    support: ndarray
    number: ndarray
    size: ndarray

    def mean(self, values: ndarray) -> ndarray:
        """For each point, the mean of `values` over its segment."""
        return np.bincount(self.number, values)[self.number] / self.size

    def variance(self, values: ndarray) -> ndarray:
        """For each point, the variance of `values` over its segment."""
        return self.mean((values - self.mean(values)) ** 2)


def find_segments(xyz: ndarray, near: ndarray, step: ndarray) -> Segments:
    """Join neighbours that lie in one plane.

    Each point takes the plane that most of its neighbours support, and ignores the rest. So a point on a ridge, at an
    eave or under a branch still finds its roof, where a least-squares plane would be tilted.

    Parameters
    ----------
    xyz : (n, 3) ndarray
    near : (n, k) ndarray
        Rows of each point's nearest points, itself first.
    step : ndarray
        The spacing around each point.

    Examples
    --------
    >>> from fec_lib.lidar.features.neighbours import nearest
    >>> x, y = np.mgrid[:10, :6].reshape(2, -1)
    >>> two_levels, step = np.column_stack([x, y, 2.0 * (x < 5)]), np.ones(60)
    >>> set(find_segments(two_levels, nearest(two_levels, 12, 2.0, 8 * step), step).size.tolist())
    {30}
    """
    tolerance = np.minimum(_SENSOR_NOISE + _UNEVENNESS * step.astype(float), _WIDEST_TOLERANCE)
    normal, support = _best_planes(xyz, near, tolerance)
    number = linked(near, _coplanar(xyz, near, normal, support > _FLAT, tolerance))
    return Segments(normal, support, number, np.bincount(number)[number])


@compiled_fast
def _best_planes(xyz: ndarray, near: ndarray, tolerance: ndarray) -> tuple[ndarray, ndarray]:
    n, k = near.shape
    normal, support = np.zeros((n, 3)), np.zeros(n)
    u, v, w = np.empty(k), np.empty(k), np.empty(k)  # the neighbours, as seen from the point
    for p in range(n):
        found = 0
        for q in near[p]:
            if q != p:
                u[found], v[found], w[found] = xyz[q, 0] - xyz[p, 0], xyz[q, 1] - xyz[p, 1], xyz[q, 2] - xyz[p, 2]
                found += 1
        normal[p, 2] = 1
        for b in range(min(_CORNERS - 1, found)):
            for a in range(b):
                x, y, z = v[a] * w[b] - w[a] * v[b], w[a] * u[b] - u[a] * w[b], u[a] * v[b] - v[a] * u[b]
                squared = x * x + y * y + z * z
                if squared <= _SLIVER * (u[a] ** 2 + v[a] ** 2 + w[a] ** 2) * (u[b] ** 2 + v[b] ** 2 + w[b] ** 2):
                    continue
                scale = 1 / (squared * tolerance[p] ** 2)
                votes = -2.0  # the two corners lie in the plane anyway
                for c in range(found):
                    votes += max(0.0, 1 - (x * u[c] + y * v[c] + z * w[c]) ** 2 * scale)
                if votes > support[p]:
                    length = np.sqrt(squared)
                    support[p], normal[p, 0], normal[p, 1], normal[p, 2] = votes, x / length, y / length, z / length
    return normal, support / (k - 3)


@compiled_fast
def _coplanar(xyz: ndarray, near: ndarray, normal: ndarray, flat: ndarray, tolerance: ndarray) -> ndarray:
    """Which of each point's nearest neighbours share its plane."""
    links = np.zeros((len(xyz), _CORNERS), np.bool_)
    for p in np.flatnonzero(flat):
        for m in range(1, _CORNERS):
            q = near[p, m]
            cosine = off_mine = off_theirs = 0.0
            for axis in range(3):
                cosine += normal[p, axis] * normal[q, axis]
                off_mine += normal[p, axis] * (xyz[q, axis] - xyz[p, axis])
                off_theirs += normal[q, axis] * (xyz[q, axis] - xyz[p, axis])
            links[p, m] = flat[q] and abs(cosine) > _PARALLEL and max(abs(off_mine), abs(off_theirs)) < tolerance[p]
    return links
