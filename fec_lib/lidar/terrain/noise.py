"""Noise that would mislead a filter which trusts the lowest points: echoes from under the ground, and scatter.

Low noise is known by what covers it. No pulse passes through a street or a roof, so a few points beneath such a
*sheet* are false. A canopy is no sheet, so the rare ground returns beneath it stay.
"""

import numpy as np
from numpy import ndarray

from fec_lib.compiled import compiled
from fec_lib.lidar.terrain.cells import (
    Cells,
    highest_within,
    lowest_within,
    numbered_cells,
    pooled,
    sum_within,
    unpooled,
)
from fec_lib.lidar.terrain.regions import Regions, links_of
from fec_lib.lidar.terrain.surface import ENOUGH_NEIGHBOURS, neighbourhood

# Low noise
_NOISE_SHARE = 0.08  # of a cell's pulses that may be noise without moving its firm point
_SHEET_MISFIT = 0.3  # metres; a forest's floor fits a plane this well, and its canopy does not
_SHEET_SLOPE = 1.5  # steeper is a wall
_THICKNESS = 0.3  # metres under a perfectly smooth sheet at which noise begins
_THICKNESS_PER_MISFIT = 10  # a rougher sheet may be a crop or a thicket, with true ground beneath
_LANE_STEP = 0.3  # metres; level cells in a chain are a lane or a yard, too narrow for a sheet but no noise
_LANE_GAP = 3  # cells
_LANE_CELLS = 6
_POOLING = 4  # cells; the windows below are laid out in squares of this side
# Each window's radius in squares, the share of it that must be hard sheet, and the depth of noise under it in cells.
_WINDOWS = ((1, 0.25, 1.0), (4, 0.15, 2.0))
_BY_CHANCE = 2.5  # so many cells in a window mean nothing
_UNDERSIDE_RADIUS = 4  # squares; wider than most roofs and crowns
_UNDER_FLOORS = 1.0  # cells; the depth of noise under the floors, once it is proven
_HARD_MISFIT = 0.15  # metres; only what lies under so smooth a sheet is proof
_PROOF_DEPTH = 1.0  # metres further down than that
_PROOF_RADIUS = 24  # squares
_FEWEST_HARD = 0.025  # share of a window; fewer hard cells are crowns that are smooth by chance
_PROOF_SHARE = 0.002  # of the hard cells in that window
_STRAY_RADIUS = 5  # cells
_STRAY_COMPANY = 3  # with fewer cells than this around, itself included, a point is a stray

# Scatter
_SKIN = (-0.3, 1.0)  # metres about the lowest points within which a noisy sensor scatters bare ground
_FEWEST_POINTS = 16  # in a cell, to measure their scatter
_FEWEST_CELLS = 30  # in a region
_REGION = 128.0  # metres; the side of a square that has one scatter
_SMOOTHEST = 0.2  # grass is in some cells and the sensor's scatter in all, so this low quantile of them is taken
_MOST_SCATTER = 0.2  # metres; more is undergrowth


def firm_rank(pulses: ndarray) -> ndarray:
    """How many of each cell's lowest pulses to pass over, to reach a *firm* point that noise does not move.

    >>> firm_rank(np.array([1, 3, 4, 200])).tolist()
    [0, 0, 1, 16]
    """
    return (_NOISE_SHARE * pulses + 0.7).astype(int)  # rounded up, but for cells of three pulses or fewer


def noise_ceiling(cells: Cells, lowest: ndarray) -> ndarray:
    """For `cells` of firm points, the height under which a point is noise. `lowest` is their lowest points' z."""
    sheet, under_sheet, misfit = _sheets(cells)
    floors = pooled(cells.only(sheet | _lanes(cells)).z, _POOLING, np.minimum, np.inf)
    ceiling = np.full(floors.shape, -np.inf)

    # Where hard sheets are common, the true ground is never far beneath the lowest floor nearby.
    hard, filled = _count_in_squares(misfit < _HARD_MISFIT), _count_in_squares(cells.filled)
    for radius, share, depth in _WINDOWS:
        covered = sum_within(hard, radius) > share * sum_within(filled, radius) + _BY_CHANCE
        ceiling[covered] = np.maximum(ceiling, lowest_within(floors, radius) - depth * cells.size)[covered]

    # Following the floors up slopes and through forests cuts off some gullies too, so it needs proof of noise.
    under_floors = _underside(floors) - _UNDER_FLOORS * cells.size
    deep = lowest < np.minimum(under_sheet, unpooled(under_floors, _POOLING, sheet.shape) - _PROOF_DEPTH)
    proofs = _count_in_squares(deep & (misfit < _HARD_MISFIT))
    noisy = sum_within(proofs, _PROOF_RADIUS) > _PROOF_SHARE * sum_within(hard, _PROOF_RADIUS) + _BY_CHANCE
    noisy &= sum_within(hard, _PROOF_RADIUS) > _FEWEST_HARD * sum_within(filled, _PROOF_RADIUS)
    ceiling[noisy] = np.maximum(ceiling, under_floors)[noisy]

    ceiling = np.maximum(unpooled(ceiling, _POOLING, sheet.shape), under_sheet)
    return np.where(sum_within(cells.filled, _STRAY_RADIUS).round() < _STRAY_COMPANY, np.inf, ceiling)


def _sheets(cells: Cells) -> tuple[ndarray, ndarray, ndarray]:
    """Which cells are part of a sheet; and for each cell amid one, the height of its underside, and its misfit."""
    i, j = np.nonzero(cells.filled)
    around = neighbourhood(cells, cells.filled, i, j, reach=2)
    amid = (around.neighbours >= ENOUGH_NEIGHBOURS) & (around.misfit < _SHEET_MISFIT) & (around.slope < _SHEET_SLOPE)
    level = cells.z[i, j] - around.above  # from the neighbours, as the cell's own point may be the noise
    thickness = _THICKNESS + _THICKNESS_PER_MISFIT * around.misfit + around.slope * cells.size

    sheet = np.zeros(cells.z.shape, bool)
    underside, misfit = np.full(sheet.shape, -np.inf), np.full(sheet.shape, np.inf)
    sheet[i, j] = amid & (np.abs(around.above) < 2 * _SHEET_MISFIT)
    underside[i, j] = np.where(amid, level - thickness, -np.inf)
    misfit[i, j] = np.where(amid, around.misfit, np.inf)
    return sheet, underside, misfit


def _count_in_squares(mask: ndarray) -> ndarray:
    return pooled(mask.astype(np.float32), _POOLING, np.add, 0)


def _underside(floors: ndarray) -> ndarray:
    """The floors without the roofs among them: an opening, whose windows may reach a little beyond the data."""
    margin = _UNDERSIDE_RADIUS // 2
    eroded = lowest_within(np.pad(floors, margin, constant_values=np.inf), _UNDERSIDE_RADIUS)
    opened = highest_within(np.where(np.isfinite(eroded), eroded, -np.inf), _UNDERSIDE_RADIUS)
    return opened[margin:-margin, margin:-margin]


def _lanes(cells: Cells) -> ndarray:
    lanes = cells.filled
    z, links = cells.z[lanes], links_of(lanes)
    chains = Regions.of(len(z), links, (links.gap <= _LANE_GAP) & (np.abs(links.fall(z)) < _LANE_STEP))
    lanes[cells.filled] = chains.sizes[chains.number] >= _LANE_CELLS
    return lanes


def sensor_scatter(height: ndarray, cell: ndarray, places: ndarray, opaque: ndarray) -> tuple[ndarray, ndarray]:
    """For each cell, how far the middle of bare ground lies above its lowest points, and its standard deviation.

    The more points a cell has, the further its lowest is below the true ground. Both are 0 where data is too sparse.
    """
    sums = np.zeros((len(places), 4))
    _sum_heights(height, cell, *_SKIN, sums)
    count, total, squares, overhead = sums.T
    bare = np.flatnonzero(opaque & (overhead == 0) & (count >= _FEWEST_POINTS))
    middles = total[bare] / count[bare]
    scatters = np.sqrt(np.maximum(squares[bare] / count[bare] - middles**2, 0))

    region, regions = numbered_cells(places + _REGION / 2, _REGION)
    typical = np.zeros((len(regions), 2))
    bare_region = region[bare]
    for name in np.flatnonzero(np.bincount(bare_region) >= _FEWEST_CELLS):
        own = bare_region == name
        typical[name] = np.quantile([middles[own], scatters[own]], _SMOOTHEST, axis=1)
    typical[typical[:, 1] > _MOST_SCATTER] = 0
    return typical[region, 0], typical[region, 1]


@compiled
def _sum_heights(height: ndarray, cell: ndarray, low: float, high: float, sums: ndarray) -> None:
    """Per cell: the count, sum and sum of squares of the heights from `low` to `high`, and the count above."""
    for row in range(len(height)):
        if height[row] > high:
            sums[cell[row], 3] += 1
        elif height[row] > low:
            sums[cell[row], 0] += 1
            sums[cell[row], 1] += height[row]
            sums[cell[row], 2] += height[row] ** 2
