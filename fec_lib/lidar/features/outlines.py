"""Low things that stand alone, and whose outline is a car's or a fence's. Lengths are metres."""

import numpy as np
from numpy import ndarray

from fec_lib.lidar.features.neighbours import linked
from fec_lib.lidar.features.voxels import Voxels

_ABOVE_GRASS = 0.4  # metres; lower cubes would join everything
_TALLEST = 2.4  # metres: a van, or a garden wall
_TOUCHING = 1.7  # steps between cubes of one thing
_ATTACHED = 0.1  # the share of its cubes that may touch something taller; with more it is the skirt of a bush
_FEWEST = 5  # cubes that show an outline
_CAR_TOP = 1.0  # metres, at least
_CAR_LENGTH = 2.8, 6.5
_CAR_WIDTH = 1.1, 2.5
_CAR_SLENDER = 1.6  # length over width; a shrub is round
_FENCE_LENGTH = 4.0  # at least
_FENCE_WIDTH = 0.45  # at most; a hedge is wider


def car_or_fence(objects: Voxels, near: ndarray) -> ndarray:
    """Which cubes belong to a low thing as long and as wide as a car, or as straight and thin as a fence.

    Parameters
    ----------
    objects : Voxels
        The cubes above the ground.
    near : (n, k) ndarray
        Rows of each cube's nearest cubes, itself first.
    """
    low = (objects.height > _ABOVE_GRASS) & (objects.height < _TALLEST)
    rows = np.flatnonzero(low)
    if not len(rows):
        return low
    xyz, others = objects.xyz.take(rows, axis=0), near.take(rows, axis=0)
    squared = sum((axis[others] - axis[rows, None]) ** 2 for axis in objects.xyz.T)
    touching = squared < (_TOUCHING * objects.step[rows, None]) ** 2
    thing = linked((np.cumsum(low) - 1)[others], touching & low[others])
    count = np.bincount(thing)

    def mean(values: ndarray) -> ndarray:
        return np.bincount(thing, values) / count

    # The sides of an even rectangle with the same variances along its two main axes.
    x, y = (axis - mean(axis)[thing] for axis in xyz.T[:2])
    xx, xy, yy = mean(x * x), mean(x * y), mean(y * y)
    middle, difference = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    length, width = np.sqrt(12 * (middle + difference)), np.sqrt(12 * np.maximum(middle - difference, 0))

    car = (length > np.maximum(_CAR_LENGTH[0], _CAR_SLENDER * width)) & (length < _CAR_LENGTH[1])
    car &= (width > _CAR_WIDTH[0]) & (width < _CAR_WIDTH[1]) & (mean(objects.height[rows] > _CAR_TOP) > 0)
    fence = (length > _FENCE_LENGTH) & (width < _FENCE_WIDTH)
    alone = mean((touching & (objects.height[others] >= _TALLEST)).any(axis=1)) < _ATTACHED
    low[rows] = ((car | fence) & alone & (count >= _FEWEST))[thing]
    return low
