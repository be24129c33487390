"""The whole survey on one coarse grid: its terrain, its extent and its lakes, which no single block can see."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fec_lib.lidar.classes import GROUND, WATER
from fec_lib.lidar.products.filling import closed, filled
from fec_lib.lidar.products.pixels import Grid
from fec_lib.lidar.products.points import SurveyPoints

_LEAST_CELL = 2.0  # metres
_CELL_SPACINGS = 2.5  # a cell this many pulse spacings wide is hardly ever empty by chance
_MOST_CELLS = 16_000_000  # bounds the memory
_SWEEPS = 30

# A void is a place without points. It belongs to the survey if both of these hold.
_LEAST_SHORE = 0.7  # of its outline borders on points; a notch in the survey's edge has 0.5 to 0.6
_LEAST_COVER = 0.15  # of it lies within the bounds of tiles; a missing tile has next to none

# A void is a lake if all of these hold.
_LEAST_LAKE = 100.0  # square metres; smaller ones are shadows and puddles
_LEAST_BANK = 0.5  # of its shore shows ground; a dark roof's shows none
_LEVEL_QUANTILE = 0.05  # of the shore's heights is the water level; the lowest few may be noise
_LEVEL_SHORE = 0.5  # metres; so close to that level lies
_LEVEL_SHARE = 0.3  # this share of the shore, the rest being banks and quays

_RIPPLE = 0.2  # metres; returns this close to a lake's level may be from its water
_WIDEST_RIPPLES = 20.0  # metres; such returns are water where voids this close together surround them


@dataclass(frozen=True)
class Overview:
    """Rasters on `grid`.

    Attributes
    ----------
    terrain : float32
        Metres, without holes.
    inside : bool
        Where the survey is.
    water : float32
        The level of lakes; NaN elsewhere.
    """

    grid: Grid
    terrain: np.ndarray
    inside: np.ndarray
    water: np.ndarray

    def on(self, part: Grid) -> Overview:
        """The same on a part of the grid, which may reach beyond it."""
        cut = self.grid.cut
        return Overview(part, cut(self.terrain, part), cut(self.inside, part, False), cut(self.water, part, np.nan))


def coarseness(grid: Grid, spacing: float) -> int:
    """How many pixels of `grid` make the side of an overview's cell: a power of two.

    >>> coarseness(Grid(0.0, 0.0, 0.5, (100, 100)), spacing=0.3)
    4
    """
    least = max(_LEAST_CELL / grid.pixel, _CELL_SPACINGS * spacing / grid.pixel, np.sqrt(grid.size / _MOST_CELLS), 1)
    return 2 ** int(np.ceil(np.log2(least)))


def is_terrain(points: np.ndarray) -> np.ndarray:
    """Which points lie on the terrain: ground, and water where the input's was kept."""
    return (points["label"] == GROUND) | (points["label"] == WATER)


def overview_of(survey: SurveyPoints, grid: Grid, gaps: Sequence[np.ndarray] = ()) -> Overview:
    """Survey the points on the coarse `grid`. `gaps` are the bounds of tiles that failed, and stay outside."""
    ground, lowest = np.full((2, *grid.shape), np.nan, np.float32)
    blocks = survey.windows(grid)
    for block, found in zip(blocks, survey.each(_ground_and_lowest, blocks), strict=True):
        ground[grid.window(block)], lowest[grid.window(block)] = found
    occupied = np.isfinite(lowest)
    if np.isnan(ground).all():
        ground = np.where(occupied, lowest, np.nan)

    covered = _painted(grid, [tile.bounds for tile in survey.tiles])
    missing = _painted(grid, gaps) & ~occupied
    land = closed(occupied, 1) & covered & ~missing
    voids, _ = ndimage.label(ndimage.binary_fill_holes(covered | missing) & ~land & ~missing)
    inside, water = land.copy(), np.full(grid.shape, np.nan, np.float32)
    reach = max(1, round(_WIDEST_RIPPLES / 2 / grid.pixel))
    for number, (rows, columns) in enumerate(ndimage.find_objects(voids), start=1):
        around = np.s_[
            max(rows.start - reach, 0) : rows.stop + reach, max(columns.start - reach, 0) : columns.stop + reach
        ]
        void = voids[around] == number
        if _is_surveyed(void, land[around], covered[around]):
            inside[around] |= void
            if void.sum() * grid.pixel**2 >= _LEAST_LAKE:
                water[around][void] = _water_level(void, occupied[around], ground[around])
    water = _with_ripples(water, ground, inside & ~occupied, inside, reach)
    return Overview(grid, filled(np.where(np.isnan(water), ground, water), _SWEEPS), inside, water)


def _ground_and_lowest(points: np.ndarray, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    index, on_terrain = grid.index(points["x"], points["y"]), is_terrain(points)
    return grid.mean(index[on_terrain], points["z"][on_terrain]), -grid.highest(index, -points["z"])


def _painted(grid: Grid, boxes: Sequence[np.ndarray]) -> np.ndarray:
    mask = np.zeros(grid.shape, bool)
    for box in boxes:
        (bottom, top), (left, right) = (np.floor(place).astype(int) for place in grid.place(*box.T))
        mask[max(top, 0) : max(bottom + 1, 0), max(left, 0) : max(right + 1, 0)] = True
    return mask


def _is_surveyed(void: np.ndarray, land: np.ndarray, covered: np.ndarray) -> bool:
    framed = np.pad(void, 1)
    outline = ndimage.binary_dilation(framed) & ~framed
    return np.pad(land, 1)[outline].mean() >= _LEAST_SHORE and covered[void].mean() >= _LEAST_COVER


def _water_level(void: np.ndarray, occupied: np.ndarray, ground: np.ndarray) -> float:
    """NaN unless the void's shore is that of a lake."""
    shore = ground[ndimage.binary_dilation(void, iterations=2) & occupied]
    bank = shore[np.isfinite(shore)]
    if len(bank) <= _LEAST_BANK * len(shore):
        return np.nan
    level = float(np.quantile(bank, _LEVEL_QUANTILE))
    return level if np.mean(np.abs(bank - level) < _LEVEL_SHORE) >= _LEVEL_SHARE else np.nan


def _with_ripples(
    water: np.ndarray, ground: np.ndarray, empty: np.ndarray, inside: np.ndarray, reach: int
) -> np.ndarray:
    """Grow lakes over the returns from their own surface, and give the parts that this joins one level."""
    lake = np.isfinite(water)
    if not lake.any():
        return water
    empty_nearby = empty & ndimage.maximum_filter(lake, 4 * reach + 1)
    patches, _ = ndimage.label(ndimage.binary_fill_holes(closed(lake | empty_nearby, reach)) & inside)
    grown = water.copy()
    for number, box in enumerate(ndimage.find_objects(patches), start=1):
        patch = patches[box] == number
        left = patch & lake[box]
        while left.any():  # a patch may hold a lake and, behind a dam, another
            level = np.quantile(water[box][left], 0.5, method="nearest")
            same = left & (np.abs(water[box] - level) < _RIPPLE)
            wet = patch & ~lake[box] & (empty[box] | (np.abs(ground[box] - level) < _RIPPLE))
            grown[box][ndimage.binary_propagation(same, mask=same | wet)] = level
            left &= ~same
    return grown
