"""Each point's height above the terrain, and whether it is ground: the chain of the terrain's steps.

Lengths are metres. `docs/method-terrain.md` describes the steps.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy import ndarray

from fec_lib.compiled import compiled
from fec_lib.lidar.features.grid import by_blocks, cell_keys
from fec_lib.lidar.terrain.bare_earth import bare_earth
from fec_lib.lidar.terrain.cells import Cells, highest_within, lowest_rows, lowest_within, numbered_cells
from fec_lib.lidar.terrain.density import DISTRICT, district_sizes, district_spacings
from fec_lib.lidar.terrain.noise import firm_rank, noise_ceiling, sensor_scatter
from fec_lib.lidar.terrain.rock import bare_rock
from fec_lib.lidar.terrain.surface import neighbourhood, smooth_surface

BUFFER = 96.0  # how far around a block the filter looks: to the far wall of a large hall
_BLOCK_CELLS = 512
_MOST_SHAVED = 0.05  # the smooth surface may pass this far under a ground cell's point, so that brinks stay sharp
_MOST_FILLED = 0.3  # and this far over it, so that ditches stay open
_FACE = 3  # cells from the rock over which its face may lean or overhang
_LEAFY = 0.3  # with this share of early returns, a cell beside the rock holds a bush

# A point is ground up to a tolerance above the terrain, which is the sum of these:
_TOLERANCE = 0.13  # the noise of a common sensor, and short grass
_PER_SPACING = 0.12  # relief that falls between pulses
_WIDEST_SPACING = 2.0  # beyond this, more would take in cars and hedges
_PER_RISE = 0.25  # of the terrain's rise across a cell: on a slope, an error in plan is an error in height
_PER_BARE_RISE = 0.2  # more of the same where nothing grows
_PER_MISFIT = 0.5  # of the roughness of the ground around, where nothing grows
_SCATTERS = 3.0  # or, if it is more, this many standard deviations of a noisy sensor
_DEPTH = 1.0  # a point that is this much further beneath the terrain is noise


def height_above_terrain(xyz: ndarray, early: ndarray, known: ndarray | None = None) -> tuple[ndarray, ndarray]:
    """Find the ground, and measure every point from the terrain through it.

    Parameters
    ----------
    xyz : (n, 3) array
        The points, in metres. Cells have a corner at the origin, which should be near the points.
    early : (n,) bool array
        Returns that were not their pulse's last, and so cannot be ground.
    known : (n,) bool array, optional
        Points that are known to be ground. If there are any, they alone are the ground.

    Returns
    -------
    height : (n,) float32 array
        Metres above the terrain: negative for low noise, and NaN where no terrain is near.
    ground : (n,) bool array

    Examples
    --------
    >>> xyz = np.mgrid[:20, :20, :1].reshape(3, -1).T.astype(float)
    >>> xyz[210, 2] = 4  # a lamp post on a lawn
    >>> height, ground = height_above_terrain(xyz, np.zeros(400, bool))
    >>> round(float(height[210])), int(ground.sum())
    (4, 399)
    """
    if known is not None and not known.any():
        known = None
    metre, places = numbered_cells(xyz, 1.0)
    spacings, district = district_spacings(places, np.bincount(metre, ~early))
    sizes = district_sizes(spacings, np.bincount(district))[district]
    if (sizes == 1).all():
        return _measure(xyz, early, known, metre, places, spacings[district], 1.0)

    height, ground = np.empty(len(xyz), np.float32), np.empty(len(xyz), bool)
    for size in np.unique(sizes):
        near = _within_buffer(places, district, sizes == size)
        cell, coarse_places = numbered_cells(places[near], size)
        spacing = np.bincount(cell, spacings[district[near]]) / np.bincount(cell)
        rows = np.flatnonzero(near[metre])
        cell = cell[np.cumsum(near)[metre[rows]] - 1]
        found = _measure(
            xyz[rows], early[rows], None if known is None else known[rows], cell, coarse_places, spacing, size
        )
        own = sizes[metre[rows]] == size
        height[rows[own]], ground[rows[own]] = found[0][own], found[1][own]
    return height, ground


def _within_buffer(places: ndarray, district: ndarray, chosen: ndarray) -> ndarray:
    """Which places lie in or around the districts of the `chosen` places."""
    if chosen.all():
        return chosen
    samples = places[np.unique(district, return_index=True)[1]]
    inner = samples[np.unique(district[chosen]), :2]
    steps = np.arange(-BUFFER, BUFFER + 1, DISTRICT)
    reached = [cell_keys(inner + np.array([east, north]), DISTRICT) for east in steps for north in steps]
    return np.isin(cell_keys(samples, DISTRICT), reached)[district]


def _measure(
    xyz: ndarray, early: ndarray, known: ndarray | None, cell: ndarray, places: ndarray, spacing: ndarray, size: float
) -> tuple[ndarray, ndarray]:
    """`height_above_terrain` with one size of cell. `places` and `spacing` have a row for each cell."""

    def points_at(rows: ndarray) -> ndarray:
        points, empty = xyz.take(rows, axis=0), rows < 0
        points[empty] = places[empty]
        return points

    def in_blocks(step: Callable[..., ndarray], *columns: ndarray) -> ndarray:
        side = _BLOCK_CELLS * size  # shifted, so that a small tile around the origin is one block
        return by_blocks(partial(step, size=size), *columns, size=side, buffer=BUFFER, shift=side / 2)

    counts = np.bincount(cell)
    pulses = counts - np.bincount(cell[early], minlength=len(counts))
    if known is None:
        rows, firm = lowest_rows(xyz, ~early, cell, firm_rank(pulses))
        ceiling = in_blocks(_ceiling, points_at(firm), firm >= 0, xyz[rows, 2])
        noisy = (rows >= 0) & (xyz[rows, 2] <= ceiling)
        clean = ~early & noisy[cell]  # only those cells need another look
        clean[clean] = xyz[clean, 2] > ceiling[cell[clean]]
        rows[noisy] = lowest_rows(xyz, clean, cell, np.zeros_like(counts))[0][noisy]
        anchors = points_at(rows)
        terrain = in_blocks(_found_terrain, anchors, rows >= 0, 1 - pulses / counts)
    else:
        _, rows = lowest_rows(xyz, known, cell, np.bincount(cell[known], minlength=len(counts)) // 2)
        anchors = points_at(rows)
        terrain = in_blocks(_known_terrain, anchors, rows >= 0)

    height = np.empty(len(xyz), np.float32)
    _subtract_planes(xyz, cell, anchors, terrain, height)
    if known is not None:
        return height, known

    middle, scatter = sensor_scatter(height, cell, places, pulses == counts)
    tolerance = terrain[:, 3] + _PER_SPACING * np.minimum(spacing, _WIDEST_SPACING)
    tolerance = np.maximum(tolerance, middle + _SCATTERS * scatter).astype(np.float32)[cell]
    ground = (height < tolerance) & (height > -_DEPTH - tolerance) & ~early
    height -= middle.astype(np.float32)[cell]
    return height, ground


def _ceiling(firm: ndarray, usable: ndarray, bottom: ndarray, size: float) -> ndarray:
    cells, at = Cells.of(firm, usable, size)
    lowest = cells.z.copy()
    lowest[at] = bottom
    return noise_ceiling(cells, lowest)[at]


def _found_terrain(lowest: ndarray, usable: ndarray, early_share: ndarray, size: float) -> ndarray:
    """For each of a block's cells: the terrain's height at its point, its two slopes, and the ground's tolerance."""
    cells, at = Cells.of(lowest, usable, size)
    foliage = np.zeros(cells.z.shape)
    foliage[at] = early_share
    ground = bare_earth(cells, foliage)
    rock = bare_rock(cells, ground, foliage)
    ground |= rock
    planes = _planes(cells, ground)

    bare = ground & (foliage == 0)
    rise = size * np.hypot(planes[..., 1], planes[..., 2])
    i, j = np.nonzero(bare)
    misfit = neighbourhood(cells, ground, i, j, reach=2).misfit
    tolerance = _TOLERANCE + _PER_RISE * rise
    tolerance[bare] += _PER_BARE_RISE * rise[bare] + _PER_MISFIT * misfit
    if rock.any():  # a cliff's face is many heights in one cell: all that lies between its foot and its top
        top = highest_within(np.where(ground, cells.z, -np.inf), _FACE)
        foot = lowest_within(cells.only(ground).z, _FACE)
        face = highest_within(rock, _FACE) & (foliage < _LEAFY)
        tolerance[face] = np.maximum(tolerance, top - foot)[face]
    return np.column_stack([planes[at], tolerance[at]])


def _known_terrain(median: ndarray, known: ndarray, size: float) -> ndarray:
    cells, at = Cells.of(median, known, size)
    return _planes(cells, cells.filled)[at]


def _planes(cells: Cells, ground: ndarray) -> ndarray:
    """The smooth surface through the ground, held close to each ground cell's own point."""
    planes = smooth_surface(cells, ground)
    held = np.clip(planes[..., 0], cells.z - _MOST_SHAVED, cells.z + _MOST_FILLED)
    planes[..., 0] = np.where(ground, held, planes[..., 0])
    return planes


@compiled
def _subtract_planes(xyz: ndarray, cell: ndarray, anchors: ndarray, planes: ndarray, height: ndarray) -> None:
    for row in range(len(xyz)):
        own = cell[row]
        east, north = xyz[row, 0] - anchors[own, 0], xyz[row, 1] - anchors[own, 1]
        height[row] = xyz[row, 2] - (planes[own, 0] + planes[own, 1] * east + planes[own, 2] * north)
