"""What lies around, above and beneath each cube: open ground, foliage, and roofs. Lengths are metres."""

import numpy as np
from numpy import ndarray

from fec_lib.lidar.features.grid import cell_keys, number
from fec_lib.lidar.features.neighbours import disc_sums
from fec_lib.lidar.features.segments import Segments
from fec_lib.lidar.features.voxels import SIDE, Voxels

_CELL = 2 * SIDE  # metres; surroundings change more slowly than shapes
_LOWEST_ROOF = 1.8  # metres: above most cars
_STEEPEST_ROOF = 0.3  # cosine of 73 degrees
_FEWEST_IN_ROOF = 4  # any three points lie in a plane
_STOREY = 3.0  # metres; from here up, height says no more about a roof

# The odds that a segment is a roof, in natural logarithms: a start, and what each sign adds.
_ROOF_START = -17.7
_PER_DOUBLING_OF_SIZE = 0.75  # up to 512 cubes
_FOR_SUPPORT = 10.8  # flat, not merely smooth like a crown in full leaf
_PER_METRE_OF_HEIGHT = 3.0  # a van is lower than a shed
_FOR_EARLY_RETURNS = -6.0  # pulses pass through leaves
_FOR_GROUND_AROUND = -1.8  # a fence or a lorry is narrow
_FOR_CROWN = -5.0  # bent, leafy and uneven at once; a dome is only bent
_FOR_CLIFF = -6.0  # an overhang that the terrain could not follow
_FOR_SPARSENESS = 7.0  # with few points, even a house gives a small and ragged segment

# Where each of these signs begins, and where it counts in full.
_BENT = 0.0, 0.08  # the shortening of a segment's mean normal; 0.08 is a spread of 23 degrees
_LEAFY = 0.0, 0.15  # the share of early returns
_UNEVEN = 0.8, 0.6  # the support of its planes
_CLIFF = 0.8, 1.4  # the slope of the terrain beneath it


class Plan:
    """A block's cubes seen from above, to sum over what lies around each cube that is not ground.

    Parameters
    ----------
    voxels : Voxels
        Ground and all, with the cubes of each column in a run.
    """

    def __init__(self, voxels: Voxels) -> None:
        cell = number(cell_keys(voxels.xyz, _CELL))[1]
        count = np.bincount(cell)
        self._places = np.column_stack([np.bincount(cell, axis) / count for axis in voxels.xyz.T[:2]])
        self._cell = cell[~voxels.ground]
        self._asked, self._answer = number(self._cell)
        self._step = (np.bincount(cell, voxels.step) / count)[self._asked]
        self._columns = np.bincount(cell, np.diff(cell_keys(voxels.xyz, SIDE), append=0) != 0).clip(min=1)
        self._ground = np.bincount(cell, voxels.ground)

    def around(self, steps: float, *values: ndarray) -> ndarray:
        """Means over the columns within `steps` times the local spacing of each cube above the ground.

        Returns
        -------
        (1 + len(values), cubes) ndarray
            The share of columns that reach the ground, then the sum per column of each of `values`.
        """
        totals = [np.bincount(self._cell, cubes, len(self._places)) for cubes in values]
        table = np.column_stack([self._columns, self._ground, *totals])
        sums = disc_sums(self._places[self._asked], steps * self._step, self._places, table)
        return (sums[:, 1:] / sums[:, :1]).T.take(self._answer, axis=1)


def sparseness(step: ndarray) -> ndarray:
    """0 where every column of cubes holds a pulse, rising to 1 where pulses are 2 m apart.

    >>> sparseness(np.array([0.5, 1, 2, 5])).tolist()
    [0.0, 0.5, 1.0, 1.0]
    """
    return np.clip(np.log2(step / SIDE) / 2, 0, 1)


def roof_chance(objects: Voxels, segments: Segments, early: ndarray, ground: ndarray) -> ndarray:
    """From 0 to 1, how surely each cube's segment is a roof: large, flat, high and opaque.

    Parameters
    ----------
    objects : Voxels
        The cubes above the ground.
    segments : Segments
    early, ground : ndarray
        The shares of early returns and of open ground around each cube.
    """
    height, support, early = segments.mean(objects.height), segments.mean(segments.support), segments.mean(early)
    east, north, up = (segments.mean(axis * np.sign(segments.normal[:, 2])) for axis in segments.normal.T)
    bend = 1 - np.sqrt(east**2 + north**2 + up**2)
    crown = _ramp(bend, _BENT) * _ramp(early, _LEAFY) * _ramp(support, _UNEVEN)

    x, y, z = objects.xyz.T
    plan_spread = (segments.variance(x) + segments.variance(y)) / 2
    slope_beneath = np.sqrt(segments.variance(z - objects.height) / np.maximum(plan_spread, SIDE**2))

    odds = _ROOF_START + _PER_DOUBLING_OF_SIZE * np.log2(np.minimum(segments.size, 512))
    odds += _PER_METRE_OF_HEIGHT * np.minimum(height, _STOREY)
    odds += _FOR_SUPPORT * support + _FOR_EARLY_RETURNS * early + _FOR_GROUND_AROUND * segments.mean(ground)
    odds += _FOR_CROWN * crown + _FOR_CLIFF * _ramp(slope_beneath, _CLIFF)
    odds += _FOR_SPARSENESS * sparseness(objects.step)
    possible = (up > _STEEPEST_ROOF) & (segments.size >= _FEWEST_IN_ROOF) & (height > _LOWEST_ROOF)
    return possible / (1 + np.exp(-odds.clip(-30, 30)))


def _ramp(values: ndarray, ends: tuple[float, float]) -> ndarray:
    """0 at the first of `ends`, 1 at the second, and level beyond them."""
    return np.clip((values - ends[0]) / (ends[1] - ends[0]), 0, 1)
