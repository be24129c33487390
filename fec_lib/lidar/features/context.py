"""What lies around, above and beneath each cube: open ground, foliage, and roofs. Lengths are metres."""

import numpy as np
from numpy import ndarray

from fec_lib.lidar.features.grid import cell_keys, number
from fec_lib.lidar.features.neighbours import disc_sums
from fec_lib.lidar.features.segments import Segments
from fec_lib.lidar.features.voxels import SIDE, Voxels

_LOWEST_ROOF = 1.8  # metres: above most cars
_STEEPEST_ROOF = 0.3  # cosine of 73 degrees
_FEWEST_IN_ROOF = 4  # any three points lie in a plane
_STOREY = 3.0  # metres; from here up, height says no more about a roof

# The odds that a segment is a roof, in natural logarithms: a start, and what each sign adds.
_ROOF_START = -17.3
_PER_DOUBLING_OF_SIZE = 0.75  # up to 512 cubes
_FOR_SUPPORT = 10.8  # flat, not merely smooth like a crown in full leaf
_PER_METRE_OF_HEIGHT = 3.0  # a van is lower than a shed
_FOR_EARLY_RETURNS = -7.0  # pulses pass through leaves
_FOR_GROUND_AROUND = -1.8  # a fence or a lorry is narrow
_FOR_BEND = -5.0  # the normals of a crown fan out, where a roof's are parallel
_BENT = 0.08  # the shortening of the mean normal from which that counts in full: a spread of about 23 degrees
_FOR_SPARSENESS = 7.0  # with few points, even a house gives a small and ragged segment


class Plan:
    """A block's cubes seen from above, to sum over the columns around each cube that is not ground.

    Parameters
    ----------
    voxels : Voxels
        Ground and all.
    """

    def __init__(self, voxels: Voxels) -> None:
        _, self._column = number(cell_keys(voxels.xyz, SIDE))
        self._ground = voxels.ground
        count = np.bincount(self._column)
        self._places = np.column_stack([np.bincount(self._column, axis) / count for axis in voxels.xyz.T[:2]])
        self._asked, self._answer = number(self._column[~voxels.ground])
        self._step = (np.bincount(self._column, voxels.step) / count)[self._asked]

    def ground(self) -> ndarray:
        """Per column, 1 if a pulse reached the ground there, and otherwise 0."""
        return np.bincount(self._column, self._ground)

    def total(self, values: ndarray) -> ndarray:
        """Per column, the sum of `values`, which are per cube above the ground."""
        return np.bincount(self._asked[self._answer], values, len(self._places))

    def around(self, steps: float, *columns: ndarray) -> ndarray:
        """Per cube above the ground, the mean of each of `columns` within `steps` times the local spacing."""
        values = np.column_stack([np.ones(len(self._places)), *columns])
        sums = disc_sums(self._places[self._asked], steps * self._step, self._places, values)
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
    height = segments.mean(objects.height)
    odds = _ROOF_START + _PER_DOUBLING_OF_SIZE * np.log2(np.minimum(segments.size, 512))
    odds += _PER_METRE_OF_HEIGHT * np.minimum(height, _STOREY)
    odds += segments.mean(_FOR_SUPPORT * segments.support + _FOR_EARLY_RETURNS * early + _FOR_GROUND_AROUND * ground)
    odds += _FOR_SPARSENESS * sparseness(objects.step)
    east, north, up = (segments.mean(axis * np.sign(segments.normal[:, 2])) for axis in segments.normal.T)
    bend = 1 - np.sqrt(east**2 + north**2 + up**2)
    odds += _FOR_BEND * np.minimum(bend, _BENT) / _BENT
    possible = (up > _STEEPEST_ROOF) & (segments.size >= _FEWEST_IN_ROOF) & (height > _LOWEST_ROOF)
    return possible / (1 + np.exp(-odds))
