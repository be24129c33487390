"""Smooth regions of cells, and what their outlines say: a roof ends in walls that fall away from it."""

from typing import NamedTuple, Self

import numpy as np
from numpy import ndarray

from fec_lib.lidar.features.neighbours import components

ROOF_RELIEF = 4.0  # metres; a region whose heights have a greater standard deviation is a hillside
_STEP = 0.4  # metres; cells side by side that differ by less, and a little slope, are one region
_STEP_SLOPE = 0.6  # with the step, a roof pitched at 45 degrees stays in one piece
_STEP_ACROSS_GAP = 0.3  # metres; across a gap, only what is level is joined
_NO_GAP = 2  # cells
_WIDEST_GAP = 8  # cells
_WALL = 1.0  # metres; the least fall that counts as a wall
_WALL_PER_GAP = 0.05  # land may slope by this much where it was not seen
_TALL_WALL = 3.0  # metres; a storey
_FALLING_WALLS = 0.7  # a roof's walls mostly fall from it; a terrace has as many that rise
_WALLED_OUTLINE = 0.35  # the least share of a roof's outline that is a falling wall
_WALLS_PER_OPEN_END = 2.0  # at the edge of the data, a low wall is more often a terrace's than a hall's
_TALL_WALLS_PER_OPEN_END = 0.9
_SLAB_WALLS_PER_OPEN_END = 0.25  # one wall of a square is a third of its other sides
_SHEER_OUTLINE = 0.8  # the least share of such a slab's outline that is a tall wall
_HIDDEN_SHARE = 0.1  # the most of it that may lie under something else
_LARGEST_SLAB = 10_000  # square metres


class Links(NamedTuple):
    """Pairs of cells that follow each other in a row or column. Cells are numbered as `raster[mask]` lists them."""

    first: ndarray
    second: ndarray
    gap: ndarray  # 1 for adjacent cells
    open_ends: ndarray  # the cells at which rows and columns leave the data

    def fall(self, z: ndarray) -> ndarray:
        """How far the cells' heights `z` fall along each link."""
        return z[self.first] - z[self.second]


class Regions(NamedTuple):
    """The number of each cell's region, and each region's count of cells."""

    number: ndarray
    sizes: ndarray

    @classmethod
    def of(cls, count: int, links: Links, joined: ndarray) -> Self:
        """The regions that `count` cells form through the links that are `joined`."""
        number = components(count, links.first[joined], links.second[joined])
        return cls(number, np.bincount(number))

    def mean(self, values: ndarray) -> ndarray:
        """Each region's mean of one value per cell."""
        return np.bincount(self.number, values) / self.sizes

    def spread(self, values: ndarray) -> ndarray:
        """And their standard deviation."""
        return np.sqrt(self.mean((values - self.mean(values)[self.number]) ** 2))


def links_of(mask: ndarray) -> Links:
    """Link each cell of `mask` to the next in its row, and to the next in its column."""
    numbers = np.cumsum(mask, dtype=np.int32).reshape(mask.shape) - 1
    parts = []
    for lines, names in ((mask, numbers), (mask.T, numbers.T)):
        line, place = np.nonzero(lines)
        cells = names[lines]
        same_line = line[1:] == line[:-1]
        ends = np.concatenate([cells[:1], cells[1:][~same_line], cells[:-1][~same_line], cells[-1:]])
        parts.append((cells[:-1][same_line], cells[1:][same_line], np.diff(place)[same_line], ends))
    return Links(*map(np.concatenate, zip(*parts, strict=True)))


def walled_in(z: ndarray, relief: ndarray, ground: ndarray, size: float) -> ndarray:
    """Which cells of `ground` lie in a smooth region that ends mostly in falling walls, as a roof of any size does.

    `relief` is `z` without the lie of the land. A step counts only as far as it shows in both.
    """
    links = links_of(ground)
    raw, levelled = links.fall(z[ground]), links.fall(relief[ground])
    fall = np.where(np.abs(raw) < np.abs(levelled), raw, levelled)
    regions = Regions.of(ground.sum(), links, np.abs(fall) < _largest_step(links.gap, size))
    region = regions.number

    # A link between two regions is a piece of the outline of each.
    border = np.flatnonzero(region[links.first] != region[links.second])
    owner = region[np.concatenate([links.first[border], links.second[border]])]
    fall = np.concatenate([fall[border], -fall[border]])
    unseen_slope = np.tile(_WALL_PER_GAP * size * links.gap[border], 2)

    def tally(numbers: ndarray) -> ndarray:
        return np.bincount(numbers, minlength=len(regions.sizes))

    falling = tally(owner[fall > _WALL + unseen_slope])
    tall = tally(owner[fall > _TALL_WALL + unseen_slope])
    rising = tally(owner[-fall > _WALL + unseen_slope])
    open_ends = tally(region[links.open_ends])
    enclosed = (falling > _WALLS_PER_OPEN_END * open_ends) | (tall > _TALL_WALLS_PER_OPEN_END * open_ends)
    # A roof may run out of the data on three sides. It is told from the land behind a quay by having nothing on it.
    inner_gaps = np.where((links.gap > _NO_GAP + 1) & (region[links.first] == region[links.second]), links.gap, 0)
    hidden = np.bincount(region[links.first], inner_gaps, len(regions.sizes))
    slab = (tall > _SHEER_OUTLINE * tally(owner)) & (hidden < _HIDDEN_SHARE * regions.sizes)
    enclosed |= slab & (tall > _SLAB_WALLS_PER_OPEN_END * open_ends) & (regions.sizes * size**2 < _LARGEST_SLAB)
    raised = (falling > _FALLING_WALLS * (falling + rising)) & (falling > _WALLED_OUTLINE * tally(owner))
    roofs = np.zeros_like(ground)
    roofs[ground] = (enclosed & raised & (regions.spread(z[ground]) < ROOF_RELIEF))[region]
    return roofs


def _largest_step(gap: ndarray, size: float) -> ndarray:
    across_gap = np.where(gap <= _WIDEST_GAP, _STEP_ACROSS_GAP, 0)
    return np.where(gap <= _NO_GAP, _STEP + _STEP_SLOPE * size, across_gap)
