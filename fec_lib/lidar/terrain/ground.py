"""The terrain model: which of each cell's lowest returns are bare earth, and the surface through them.

Lengths are metres. In a block's rasters `x` and `y` are in cells, and an empty cell's `z` is infinite.
The opening stage follows the idea of Pingel, Clarke and McBride's SMRF filter (2013).
"""

from functools import partial
from typing import Any

import numpy as np
from numpy import ndarray

from fec_lib.compiled import compiled
from fec_lib.lidar.features.grid import by_blocks, cell_keys, dilate, erode, number, raster_index
from fec_lib.lidar.features.neighbours import components

BUFFER = 96.0  # how far around a block the filter looks: to the far wall of a large hall
_BLOCK_CELLS = 512
_WIDEST_OPENING = 18.0  # radius; wider roofs are found by their walls
_TREND_CELL = 16.0  # the lie of the land is taken at about the size of a house plot
_GROWTH_SWEEPS = 24
_STEEPEST = 1.5  # growing up a steeper slope would be climbing a wall


def cell_size(spacing: float) -> float:
    """The smallest of 1, 2, 4... m at which about half of the cells hold a pulse."""
    return float(2 ** max(0, np.ceil(np.log2(spacing / 1.3))))


def height_above_terrain(
    xyz: ndarray, early: ndarray, spacing: float, known: ndarray | None = None
) -> tuple[ndarray, ndarray]:
    """Each point's height above the terrain (NaN where no terrain is near), and whether it is ground.

    `xyz` is (n, 3). `early` marks returns that were not their pulse's last, and so cannot be ground.
    `known` marks points that are known to be ground. If it marks any, they alone are the ground and the terrain.
    """
    cell = cell_size(spacing)
    if known is not None and not known.any():
        known = None
    lowest, usable, where = lowest_per_cell(xyz, early if known is None else ~known, cell)
    terrain = partial(_terrain if known is None else _known_terrain, cell=cell)
    size = _BLOCK_CELLS * cell  # shifted, so that a small tile around the origin is one block
    planes = by_blocks(terrain, lowest, usable, size=size, buffer=BUFFER, shift=size / 2)
    level, east, north = planes.T
    height = xyz[:, 2] - (level - east * lowest[:, 0] - north * lowest[:, 1])[where]
    height -= east[where] * xyz[:, 0]
    height -= north[where] * xyz[:, 1]
    if known is not None:
        return height.astype(np.float32), known
    # The sensor's noise, and what a plane misses of the relief between points.
    tolerance = (0.13 + 0.12 * min(spacing, 2) + 0.25 * cell * np.hypot(east, north)).astype(np.float32)[where]
    return height.astype(np.float32), (height < tolerance) & (height > -1 - tolerance) & ~early


def lowest_per_cell(xyz: ndarray, early: ndarray, cell: float) -> tuple[ndarray, ndarray, ndarray]:
    """Each cell's lowest return, a last one if it can; whether it is a last one; and each point's cell.

    Ties are averaged, so that the order of the points does not matter.
    """
    keys, where = number(cell_keys(xyz, cell))
    z = xyz[:, 2] + 1e5 * early
    floor = np.full(len(keys), np.inf)
    np.minimum.at(floor, where, z)
    rows = np.flatnonzero(z == floor[where])
    count = np.bincount(where[rows])
    lowest = np.column_stack([np.bincount(where[rows], xyz[rows, axis]) / count for axis in range(3)])
    return lowest, np.bincount(where[rows], early[rows]) == 0, where


def _known_terrain(lowest: ndarray, known: ndarray, cell: float) -> ndarray:
    if not known.any():
        return np.full((len(lowest), 3), np.nan)
    i, j = raster_index(lowest, cell, align=64)
    x, y = i + lowest[:, 0] / cell % 1, j + lowest[:, 1] / cell % 1
    planes = _fit_surface(x[known], y[known], lowest[known, 2], x, y, pooling=1)
    planes[known, 0] = lowest[known, 2]
    return planes / (1, cell, cell)


def _terrain(lowest: ndarray, usable: ndarray, cell: float) -> ndarray:
    """The terrain's height and its two slopes, (n, 3), at each of one block's lowest points."""
    i, j = raster_index(lowest, cell, align=64)  # so that neighbouring blocks build the same pyramid
    datum = np.median(lowest[:, 2])
    x, y, z = np.full((3, i.max() + 1, j.max() + 1), np.inf)
    x[i, j], y[i, j] = i + lowest[:, 0] / cell % 1, j + lowest[:, 1] / cell % 1
    z[i[usable], j[usable]] = lowest[usable, 2] - datum
    for _ in range(4):  # thick noise hides the sheet, until some of it has gone
        pits = _pits(z, cell) & np.isfinite(z)
        z[pits] = np.inf
        if pits.sum() < len(lowest) / 1000:
            break
    if np.isinf(z).all():
        return np.full((len(lowest), 3), np.nan)

    def surface(ground: ndarray, pooling: int) -> ndarray:
        return _fit_surface(x[ground], y[ground], z[ground], x[i, j], y[i, j], pooling)

    # Without its trend a hillside is level, so that houses stand out of it and hilltops do not.
    relief, (first_guess, first_drop) = z.copy(), _open(z, cell)
    first_guess[first_guess] = ~_walled_in(z, z, first_guess, cell)  # or the trend would climb onto halls
    relief[i, j] -= surface(first_guess, pooling=max(1, int(_TREND_CELL / cell)))[:, 0]
    ground, drop = _open(relief, cell)
    ground |= first_guess & (drop < 1.2)  # the brink of a terrace stands out too, but by less than a storey
    for _ in range(2):  # a lower roof shows once the higher one beside it has gone
        ground[ground] = ~_walled_in(z, relief, ground, cell)
    towering = ~ground & (np.minimum(drop, first_drop) > 2 + cell)  # no ramp or stair makes these ground
    _follow_surface(x, y, np.where(towering, np.inf, z), ground, cell)
    planes = surface(ground, pooling=1)
    planes[:, 0] = np.where(ground[i, j], np.maximum(planes[:, 0], z[i, j] - 0.05), planes[:, 0])  # keeps brinks
    return planes / (1, cell, cell) + (datum, 0, 0)


def _pits(z: ndarray, cell: float) -> ndarray:
    """Cells that are alone, or nearly so and far below a smooth sheet. A canopy is no smooth sheet."""
    filled = np.isfinite(z)
    padded = np.pad(np.where(filled, z, np.nan).astype(np.float32), 5, constant_values=np.nan)
    around = np.lib.stride_tricks.sliding_window_view(padded, z.shape)
    company, low, high = np.zeros(z.shape, np.uint8), around[5, 5] - 1, around[5, 5] + 1
    for place in np.ndindex(11, 11):
        company += (around[place] > low) & (around[place] < high)
    bend = np.fmax(*(np.abs(around[a] + around[b] - 2 * around[5, 5]) for a, b in (((4, 5), (6, 5)), ((5, 4), (5, 6)))))
    smooth = (bend < 0.3) & (company > 4)
    pit = _count_within(filled, 5) < 3
    for radius, depth in ((5, 1 + cell), (16, 8 * cell)):
        sheet = _count_within(smooth, radius) > 0.3 * _count_within(np.isfinite(bend), radius) + 3
        floor = erode(np.where(smooth, around[5, 5], np.inf), radius)
        pit |= (company <= 4) & sheet & (z < floor - depth)
    return pit


def _count_within(mask: ndarray, radius: int) -> ndarray:
    side = 2 * radius + 1
    total = np.pad(mask, (radius + 1, radius)).cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32)
    return total[side:, side:] - total[side:, :-side] - total[:-side, side:] + total[:-side, :-side]


def _open(z: ndarray, cell: float) -> tuple[ndarray, ndarray]:
    """Which cells survive ever wider openings, and their largest drop. A hill wears down; an object drops at once."""
    ground, largest = np.isfinite(z), np.zeros(z.shape, np.float32)
    surface = eroded = z.astype(np.float32)
    beyond_data = np.where(dilate(ground.astype(np.float32), 1) > 0, np.inf, -np.inf).astype(np.float32)
    with np.errstate(invalid="ignore"):
        for radius in range(1, max(2, int(_WIDEST_OPENING / cell)) + 1):
            eroded = erode(eroded, 1)
            opened = dilate(np.minimum(eroded, beyond_data), radius)
            drop = surface - opened
            ground &= drop < min(0.15 + 0.13 * radius * cell, max(2, cell / 2))
            surface, largest = opened, np.maximum(largest, drop)
    return ground, largest


def _walled_in(z: ndarray, relief: ndarray, ground: ndarray, cell: float) -> ndarray:
    """For each ground cell: does its smooth patch end mostly in drops, as a roof of any size does?"""
    index = np.cumsum(ground).reshape(ground.shape) - 1
    links, line_ends = [], []
    for mask, names in ((ground, index), (ground.T, index.T)):  # each cell and the next in its row, then column
        (line, place), cells = np.nonzero(mask), names[mask]
        same = line[1:] == line[:-1]
        links.append((cells[:-1][same], cells[1:][same], np.diff(place)[same]))
        line_ends += [cells[np.append(True, ~same)], cells[np.append(~same, True)]]
    a, b, gap = map(np.concatenate, zip(*links, strict=True))
    raw, detrended = (heights[a] - heights[b] for heights in (z[ground], relief[ground]))
    drop = np.where(np.abs(raw) < np.abs(detrended), raw, detrended)
    smooth = np.abs(drop) < np.select([gap <= 2, gap <= 8], [0.4 + 0.3 * cell, 0.3])
    patch = components(ground.sum(), a[smooth], b[smooth])

    border = patch[a] != patch[b]
    sides = patch[np.concatenate([a[border], b[border]])]
    fall, wall = np.concatenate([drop[border], -drop[border]]), np.tile(1 + 0.05 * cell * gap[border], 2)
    tall, down, up, outline, open_ends = (
        np.bincount(votes, minlength=len(patch))
        for votes in (
            sides[fall > wall + 2],
            sides[fall > wall],
            sides[fall < -wall],
            sides,
            patch[np.concatenate(line_ends)],
        )
    )
    # At the edge of the data a low wall is more often a terrace's than a hall's.
    enclosed = (down > 2 * open_ends) | (tall > 0.9 * open_ends)
    return (enclosed & (down > 0.7 * (down + up)) & (down > 0.35 * outline))[patch]


def _follow_surface(x: ndarray, y: ndarray, z: ndarray, ground: ndarray, cell: float) -> None:
    """Drop ground that sticks out of its neighbours' plane, then win back the ridges and banks that continue it."""
    for dropping, sweeps in ((True, 2), (False, _GROWTH_SWEEPS)):
        candidates = todo = np.isfinite(z)
        for sweep in range(sweeps):
            i, j = np.nonzero(todo & (ground == dropping))
            sums, count, peers = np.zeros((len(i), 9)), np.zeros(len(i), int), np.zeros(len(i), int)
            _sum_neighbours(x, y, z, ground, i, j, sums, count, peers)
            enough = count >= 4
            i, j, peers = i[enough], j[enough], peers[enough]
            level, east, north = _plane(sums[enough].T, 0, 0)
            rise = np.hypot(east, north)
            slack = 0.4 * np.minimum(rise, cell)
            if dropping:
                flips = (level < -0.5 - slack) & (peers < 3)
            else:
                in_plane = (level > -0.25 - slack) & (level < 1 + slack) & (rise < _STEEPEST * cell)
                # One level neighbour is enough only for a few steps: it could be the way onto a roof.
                flips = in_plane | (peers >= (1 if sweep < 3 else 2))
            if not flips.any():
                break
            ground[i[flips], j[flips]] = not dropping
            changed = np.zeros(z.shape, np.float32)
            changed[i[flips], j[flips]] = 1
            todo = candidates & (dilate(changed, 2) > 0)


@compiled
def _sum_neighbours(
    x: ndarray, y: ndarray, z: ndarray, ground: ndarray, rows: ndarray, columns: ndarray,
    sums: ndarray, count: ndarray, peers: ndarray,
) -> None:  # fmt: skip
    """Per cell: plane sums over the nearest rings of ground, their count, and the adjacent ones level with it."""
    for k in range(len(rows)):
        i, j, inner, reach = rows[k], columns[k], 0, 1
        while reach <= 4 and count[k] < 6:
            for a in range(max(i - reach, 0), min(i + reach + 1, z.shape[0])):
                for b in range(max(j - reach, 0), min(j + reach + 1, z.shape[1])):
                    if ground[a, b] and max(abs(a - i), abs(b - j)) > inner:
                        u, v, w = x[a, b] - x[i, j], y[a, b] - y[i, j], z[a, b] - z[i, j]
                        weight = 1 / (0.5 + u * u + v * v)
                        terms = (1.0, u, v, w, u * u, u * v, v * v, u * w, v * w)
                        for m in range(9):
                            sums[k, m] += weight * terms[m]
                        count[k] += 1
                        peers[k] += reach == 1 and abs(w) < 0.2
            inner, reach = reach, 2 * reach


def _plane(sums: ndarray, x: Any, y: Any) -> tuple[ndarray, ndarray, ndarray]:
    """Height at (x, y) and slopes of least-squares planes, from the sums of 1, x, y, z, xx, xy, yy, xz and yz."""
    mx, my, mz, xx, xy, yy, xz, yz = sums[1:] / sums[0]
    xx, xy, yy = xx - mx * mx + 0.01, xy - mx * my, yy - my * my + 0.01  # points in a line give a level plane
    xz, yz, determinant = xz - mx * mz, yz - my * mz, xx * yy - xy * xy
    east, north = (xz * yy - yz * xy) / determinant, (yz * xx - xz * xy) / determinant
    return mz + east * (x - mx) + north * (y - my), east, north


def _fit_surface(x: ndarray, y: ndarray, z: ndarray, at_x: ndarray, at_y: ndarray, pooling: int) -> ndarray:
    """Moving least squares through the points, at a resolution of `pooling` cells: height and slopes, (n, 3)."""
    i, j = (at_x / pooling).astype(int), (at_y / pooling).astype(int)
    shape = i.max() + 1, j.max() + 1
    cell = (x / pooling).astype(int) * shape[1] + (y / pooling).astype(int)
    terms = (np.ones_like(x), x, y, z, x * x, x * y, y * y, x * z, y * z)
    sums = [_diffuse(np.bincount(cell, term, shape[0] * shape[1]).reshape(shape)) for term in terms]
    if pooling == 1:
        return np.column_stack(_plane(np.array([layer[i, j] for layer in sums]), at_x, at_y))
    # Coarse planes are blended between the four nearest cells, so that the trend has no steps.
    layers = np.pad(sums, ((0, 0), (1, 1), (1, 1)), mode="edge")
    (u, i), (v, j) = np.modf(at_x / pooling + 0.5), np.modf(at_y / pooling + 0.5)
    corner, width = (i * layers.shape[2] + j).astype(int), layers.shape[2]
    shares = {0: (1 - u) * (1 - v), 1: (1 - u) * v, width: u * (1 - v), width + 1: u * v}
    blended = [sum(share * layer.take(corner + step) for step, share in shares.items()) for layer in layers]
    return np.column_stack(_plane(np.array(blended), at_x, at_y))


def _diffuse(raster: ndarray) -> ndarray:
    """Each cell's weighted sum of all cells, by an image pyramid. Far cells count only where near ones are empty."""
    rows, columns = raster.shape
    if raster.size == 1:
        return raster
    near = np.zeros((rows + rows % 2 + 2, columns + columns % 2 + 2))
    near[1 : rows + 1, 1 : columns + 1] = raster
    quarters = [near[a:-1:2, b:-1:2] for a in (1, 2) for b in (1, 2)]
    coarse = _diffuse(np.add.reduce(quarters)) / 64
    for quarter in quarters:
        quarter += coarse
    near = near[1:-1] + 0.25 * (near[:-2] + near[2:])
    return (near[:, 1:-1] + 0.25 * (near[:, :-2] + near[:, 2:]))[:rows, :columns] / 2.25
