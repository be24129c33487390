"""Points averaged in small cubes, so that one set of lengths serves sparse and dense data alike."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from fec_lib.compiled import compiled
from fec_lib.lidar.features.grid import AROUND, cell_keys, number

SIDE = 0.5  # metres: finer than a chimney, coarser than a roof tile
_DENSITY_CELL = 8.0  # metres: holds a few pulses even in the sparsest surveys
_SEEN_PAST = 1.0  # metres; a wall's cubes follow each other more closely
_ACROSS = 1 << 23  # columns along a side: 4,000 km
_LAYERS = 1 << 16  # cubes in a column: 16 km up and down


@dataclass(frozen=True)
class Voxels:
    """Each occupied cube's means over its points. Ground has cubes of its own, one in a column.

    Attributes
    ----------
    xyz : ndarray of shape (n, 3)
        Position in metres.
    height : ndarray
        Metres above the terrain.
    ground : ndarray of bool
        Whether its points are ground.
    early : ndarray
        The share of its returns that were not their pulse's last.
    split : ndarray
        The share of its returns whose pulse gave several.
    step : ndarray
        Metres between occupied columns around it, and at least `SIDE`.
    looks : ndarray of shape (n, 2)
        Intensity and greenness, in any unit; 0 where the file has none.
    """

    xyz: np.ndarray
    height: np.ndarray
    ground: np.ndarray
    early: np.ndarray
    split: np.ndarray
    step: np.ndarray
    looks: np.ndarray

    def arrays(self) -> list[np.ndarray]:
        """The attributes, in order."""
        return [getattr(self, field.name) for field in fields(self)]

    def select(self, rows: np.ndarray) -> Self:
        """The cubes with these row numbers."""
        return type(self)(*(array.take(rows, axis=0) for array in self.arrays()))


def voxelise(
    xyz: np.ndarray,
    centre: np.ndarray,
    height: np.ndarray,
    ground: np.ndarray,
    early: np.ndarray,
    split: np.ndarray,
    looks: Sequence[np.ndarray | None],
) -> tuple[Voxels, np.ndarray]:
    """Average points in cubes.

    Parameters
    ----------
    xyz : (n, 3) ndarray
    centre : (3,) ndarray
        A corner of the cubes, and the origin of their positions.
    height, ground, early, split : (n,) ndarray
        As in `Voxels`, but per point.
    looks : sequence of (n,) ndarray or None

    Returns
    -------
    voxels : Voxels
        Ordered by position, whatever the order of the points.
    place : ndarray
        Each point's row in `voxels`.
    """
    keys, place = number(_cube_keys(xyz, centre, height, ground))
    count = np.bincount(place)

    def mean(values: np.ndarray | None) -> np.ndarray:
        return np.zeros(len(count)) if values is None else _sums(place, values, len(count)) / count

    centres = np.column_stack([mean(axis) for axis in xyz.T]) - centre
    column, heights = keys // _LAYERS, mean(height).astype(np.float32)
    if early.any():
        early, split = mean(early), mean(split)
    else:  # without return numbers, a gap down to the next cube of a column shows that pulses got past
        early = split = (np.diff(column, prepend=-1) == 0) & (np.diff(heights, prepend=0) > _SEEN_PAST)
    voxels = Voxels(
        xyz=centres,
        height=heights,
        ground=keys % _LAYERS == 0,
        early=early.astype(np.float32),
        split=split.astype(np.float32),
        step=_local_step(centres, column, early < 1),
        looks=np.stack([mean(values) for values in looks], axis=1, dtype=np.float32),
    )
    return voxels, place


@compiled
def _cube_keys(xyz: np.ndarray, centre: np.ndarray, height: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """One integer per point for its cube, in the order east, north, up. The ground has layer 0 to itself."""
    keys = np.empty(len(xyz), np.int64)
    for p in range(len(xyz)):
        east = (int(np.floor((xyz[p, 0] - centre[0]) / SIDE)) + _ACROSS // 2) % _ACROSS
        north = (int(np.floor((xyz[p, 1] - centre[1]) / SIDE)) + _ACROSS // 2) % _ACROSS
        layer = min(max(int(np.floor(height[p] / SIDE)) + _LAYERS // 2, 1), _LAYERS - 1)
        keys[p] = (east * _ACROSS + north) * _LAYERS + (0 if ground[p] else layer)
    return keys


@compiled
def _sums(place: np.ndarray, values: np.ndarray, n: int) -> np.ndarray:
    """`np.bincount(place, values, n)`, without its copy of the values."""
    sums = np.zeros(n)
    for p in range(len(place)):
        sums[place[p]] += values[p]
    return sums


def _local_step(xyz: np.ndarray, column: np.ndarray, ends_pulse: np.ndarray) -> np.ndarray:
    """Metres between the columns in which a pulse ends. A cell half in a lake takes its neighbours' median."""
    cells, cell = number(cell_keys(xyz, _DENSITY_CELL))
    ends = np.flatnonzero(ends_pulse)
    first_in_column = ends[np.diff(column[ends], prepend=-1) > 0]
    counts = np.maximum(np.bincount(cell[first_in_column], minlength=len(cells)), 1)

    wanted = cells[:, None] + AROUND
    found = np.searchsorted(cells, wanted).clip(max=len(cells) - 1)
    occupied = cells[found] == wanted
    ranked = np.sort(np.where(occupied, counts[found], np.inf), axis=1)
    median = ranked[np.arange(len(cells)), occupied.sum(axis=1) // 2]
    return (_DENSITY_CELL / np.sqrt(np.maximum(counts, median))).astype(np.float32)[cell]
