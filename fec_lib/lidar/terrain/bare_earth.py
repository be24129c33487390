"""The ground filter: which cells' lowest points are bare earth.

Openings find ground that is certain, as in the SMRF filter of Pingel, Clarke and McBride (2013). Roofs that are too
wide for them are known by their walls. Then the ground grows back over the ridges and brinks that they wore away.
"""

from itertools import pairwise

import numpy as np
from numpy import ndarray

from fec_lib.lidar.terrain.cells import Cells, highest_within, lowest_within
from fec_lib.lidar.terrain.regions import walled_in
from fec_lib.lidar.terrain.surface import neighbourhood, smooth_surface

# Openings
_RADII = (1, 2, 3, 4, 6, 8, 10, 14)  # cells
_WIDEST_OPENING = 18.0  # metres of radius; wider roofs are found by their walls
_BUMP = 0.15  # metres that ground may fall from one opening to the next
_WEAR = 0.12  # and this much more for each metre of radius, as wide windows wear hilltops down
_STOREY = 2.0  # metres; what falls by more at once is a building or a tree
_HILL_SLOPE = 0.7  # where radii are passed over, a hill of this slope has worn down meanwhile
_TREND_CELL = 16.0  # metres; the lie of the land is taken at about the size of a house plot
_TERRACE = 1.4  # metres by which the brink of a terrace may stand out of the lie of the land

# Following the surface
_REACH = 4  # cells within which neighbours are sought
_FEWEST_NEIGHBOURS = 4  # one more than any plane fits
_SPIKE = 0.5  # metres above the neighbours' plane
_LEVEL_NEIGHBOURS = 3  # a cell that is level with this many is the rim of a terrace, not a spike
_ABOVE = 0.25  # metres that a cell may lie above the plane of the ground beside it, and join that ground
_BELOW = 1.0  # and below it
_SLACK_PER_RISE = 0.4  # both limits widen by this share of the plane's rise across a cell
_MOST_MISFIT = 2.0  # metres; where nothing grows they also widen by the plane's misfit, up to this
_STEEPEST = 4.0  # growing up a steeper slope would be climbing a wall
_BRINK_SLOPE = 0.6  # ground that falls away more steeply from a cell is the foot of its cliff
_BRINK_MISFIT = 0.3  # metres per metre of cell; rougher ground behind a brink predicts nothing
_SWEEPS = 24  # each wins a cell or two more
_TOWERING_SWEEPS = 6  # what fell by a storey is won back only this far: a cliff's rim, but not a bridge or a roof


def bare_earth(cells: Cells, foliage: ndarray) -> ndarray:
    """Which cells are ground. `foliage` is each cell's share of early returns."""
    z, size = cells.z, cells.size
    first_guess, _, first_sudden_fall = _open(z, size)
    halls = walled_in(z, z, cells.filled, size)
    first_guess &= ~halls  # or the trend would climb onto them

    # Without its trend a hillside is level, so that houses stand out of it and hilltops do not.
    trend = smooth_surface(cells, first_guess, pooling=max(1, int(_TREND_CELL / size)))[..., 0]
    relief = np.where(cells.filled, z - trend, np.inf)
    ground, fall, sudden_fall = _open(relief, size)
    ground |= first_guess & (fall < _TERRACE)
    ground &= ~halls
    ground &= ~walled_in(z, relief, ground, size)

    towering = np.minimum(sudden_fall, first_sudden_fall) > _STOREY + size
    _drop_spikes(cells, ground)
    _grow(cells, ground, towering, bare=foliage == 0)
    # A low roof may show only now: the higher one beside it has gone, and it has grown out to its walls.
    return ground & ~walled_in(z, relief, ground, size)


def _open(z: ndarray, size: float) -> tuple[ndarray, ndarray, ndarray]:
    """Open `z` with ever wider windows. A hill wears down little by little; an object falls at once.

    Returns which cells survive, their largest fall, and the largest that no hill's wear explains.
    """
    ground = np.isfinite(z)
    near_data = highest_within(ground, 1)  # a window that stood beyond the data would keep any roof at the edge
    largest_fall, sudden_fall = np.zeros((2, *z.shape), np.float32)
    surface = heights = z.astype(np.float32)
    widest = max(2, int(_WIDEST_OPENING / size))
    radii = [0, *(radius for radius in _RADII if radius < widest), widest]
    for previous, radius in pairwise(radii):
        eroded = np.where(near_data, lowest_within(heights, radius), -np.inf)
        opened = highest_within(eroded, radius)
        with np.errstate(invalid="ignore"):  # empty cells are infinite in both
            fall = surface - opened
        ground &= fall < min(_BUMP + _WEAR * radius * size, max(_STOREY, size / 2))
        largest_fall = np.maximum(largest_fall, fall)
        sudden_fall = np.maximum(sudden_fall, fall - _HILL_SLOPE * size * (radius - previous - 1))
        surface = opened
    return ground, largest_fall, sudden_fall


def _drop_spikes(cells: Cells, ground: ndarray) -> None:
    """Take out of `ground` the cells that stick out of their neighbours' plane."""
    pending = ground
    for _ in range(2):
        i, j = np.nonzero(pending & ground)
        around = neighbourhood(cells, ground, i, j, _REACH)
        sticks_out = around.above > _SPIKE + _slack(around.slope, cells.size) + around.misfit
        spike = sticks_out & (around.neighbours >= _FEWEST_NEIGHBOURS) & (around.level_neighbours < _LEVEL_NEIGHBOURS)
        ground[i[spike], j[spike]] = False
        pending = _beside(i[spike], j[spike], ground.shape)


def _grow(cells: Cells, ground: ndarray, towering: ndarray, bare: ndarray) -> None:
    """Add to `ground` the cells that continue it: ridges, banks, and the faces and brinks of cliffs."""
    candidates = cells.filled
    pending = highest_within(ground, _REACH)
    for sweep in range(_SWEEPS):
        if sweep == _TOWERING_SWEEPS:
            candidates &= ~towering
        i, j = np.nonzero(pending & candidates & ~ground)
        won = _in_plane(cells, ground, i, j, bare[i, j])
        doubtful = bare[i, j] & ~won
        won[doubtful] = _on_brink(cells, ground, i[doubtful], j[doubtful])
        if not won.any():
            break
        ground[i[won], j[won]] = True
        pending = _beside(i[won], j[won], ground.shape)


def _in_plane(cells: Cells, ground: ndarray, i: ndarray, j: ndarray, bare: ndarray) -> ndarray:
    """Which of the cells (i, j) lie in the plane of all the ground around them."""
    around = neighbourhood(cells, ground, i, j, _REACH)
    slack = _slack(around.slope, cells.size) + np.where(bare, np.minimum(around.misfit, _MOST_MISFIT), 0)
    fits = (around.above < _ABOVE + slack) & (around.above > -_BELOW - slack)
    return fits & (around.neighbours >= _FEWEST_NEIGHBOURS) & (around.slope < _STEEPEST)


def _on_brink(cells: Cells, ground: ndarray, i: ndarray, j: ndarray) -> ndarray:
    """Which lie in the plane of the ground on their own side of a step."""
    side = neighbourhood(cells, ground, i, j, reach=2, steepest=_BRINK_SLOPE)
    fits = (side.above < _ABOVE + _slack(side.slope, cells.size)) & (side.above > -_BELOW)
    return fits & (side.neighbours >= _FEWEST_NEIGHBOURS) & (side.misfit < _BRINK_MISFIT * cells.size)


def _slack(slope: ndarray, size: float) -> ndarray:
    return _SLACK_PER_RISE * size * np.minimum(slope, 1)


def _beside(i: ndarray, j: ndarray, shape: tuple[int, ...]) -> ndarray:
    """The cells within two of any (i, j). As those are few, marking them is quicker than a dilation."""
    padded = np.zeros((shape[0] + 4, shape[1] + 4), bool)
    for down, across in np.ndindex(5, 5):
        padded[i + down, j + across] = True
    return padded[2:-2, 2:-2]
