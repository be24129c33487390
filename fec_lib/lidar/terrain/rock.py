"""Crags and sea cliffs, which stand out of the land as buildings do, and which an opening therefore removes."""

import numpy as np
from numpy import ndarray

from fec_lib.lidar.terrain.cells import Cells, highest_within, lowest_within, sum_within
from fec_lib.lidar.terrain.regions import ROOF_RELIEF, Regions, links_of
from fec_lib.lidar.terrain.surface import neighbourhood

_OPAQUE = 0.2  # share of a cell's returns that may be early: rock splits only the pulses that graze it
_STEEPEST = 2.0  # metres from one cell to the next; more is a cliff's face, or a wall
_CRAG_AREA = 200  # cells, which are square metres: in sparser data a roof's faces cannot be told from rock
_FLAT_MISFIT = 0.04  # metres; tiles and slabs fit a plane this well, and weathered rock does not
_FLAT_SHARE = 0.05  # of a region's cells; even an ornate roof has more that are flat
_BARREN = 0.12  # share of early returns around a crag; with more, it is a dense crown in a forest
_SURROUNDINGS = 24  # cells
_FOOT = 1.5  # metres; a boulder comes down at least this near to the ground, and eaves do not


def bare_rock(cells: Cells, ground: ndarray, foliage: ndarray) -> ndarray:
    """Which cells outside `ground` are rock: opaque, without flat faces, and of more relief than a roof has.

    `foliage` is each cell's share of early returns. Without any, rock cannot be told from a crown, and none is found.
    """
    rock = np.zeros_like(ground)
    opaque = cells.filled & ~ground & (foliage < _OPAQUE)
    if cells.size > 1 or not foliage.any() or not opaque.any():
        return rock
    z, links = cells.z[opaque], links_of(opaque)
    regions = Regions.of(len(z), links, (links.gap == 1) & (np.abs(links.fall(z)) < _STEEPEST))
    crag = (regions.sizes >= _CRAG_AREA) & (regions.spread(z) > ROOF_RELIEF)
    if not crag.any():
        return rock

    i, j = np.nonzero(opaque)
    misfit = neighbourhood(cells, opaque, i, j, reach=2).misfit
    weathered = regions.mean(misfit < _FLAT_MISFIT) < _FLAT_SHARE
    foliage_around = sum_within(foliage, _SURROUNDINGS)[opaque] / sum_within(cells.filled, _SURROUNDINGS)[opaque]
    crag &= weathered & (regions.mean(foliage_around) < _BARREN)
    rock[opaque] = crag[regions.number]

    near_crag = regions.mean(highest_within(rock, _SURROUNDINGS)[opaque]) > 0
    above_ground = z - lowest_within(cells.only(ground).z, 1)[opaque]
    has_foot = regions.mean(np.abs(above_ground) < _FOOT) > 0
    rock[opaque] = (crag | (weathered & near_crag & has_foot))[regions.number]
    return rock
