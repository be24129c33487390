"""The first half of labelling: the terrain, and the features of what stands on it."""

from __future__ import annotations  # or `help` would fail on names that are imported only for typing

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy import ndarray

from fec_lib.lidar.classes import BUILDING, GROUND, OTHER
from fec_lib.lidar.features import geometry, pulses
from fec_lib.lidar.features.grid import cell_keys, number
from fec_lib.lidar.features.voxels import SIDE, Voxels, voxelise
from fec_lib.lidar.io.tile import Tile
from fec_lib.lidar.recipes import LidarRecipe
from fec_lib.lidar.terrain.ground import height_above_terrain
from fec_lib.lidar.voting import Pool, pooled, rank_edges, ranked

if TYPE_CHECKING:
    from fec_lib.lidar.examples import Examples

_DEEPEST = -1.0  # metres above the terrain; anything lower is noise
_LEVEL_GROUND = 0.5  # metres around the lowest level that count as ground where no terrain is sought
_ON_KNOWN_GROUND = 0.15  # metres; a point this near to a kept ground is no plant, though it may not be called ground
_HALO = 2.0  # metres of the neighbours' cubes that are kept: their roofs may cover our walls
_INTENSITY_UNIT = 16  # so that a 16-bit intensity fits a 16-bit float


@dataclass(frozen=True)
class Cubes:
    """The improved features' cubes: `xyz`, `height` and `step` in metres, and their `settled` class or 0."""

    xyz: ndarray
    height: ndarray
    step: ndarray
    settled: ndarray


@dataclass(frozen=True)
class Description:
    """All that labelling needs to know of some points.

    Attributes
    ----------
    height : ndarray
        Per point, metres above the terrain; NaN if unknown.
    ground : ndarray of bool
        Whether it lies on the terrain.
    kept : ndarray
        Its input class if that must stay, and otherwise -1.
    row : ndarray
        Its row in `table`, or -1 if it is not clustered.
    table : Pool
        The features. Points in one cube, or with the same features, share a row.
    cubes : Cubes or None
        Where those rows are, unless the features are the paper's.
    reserved : tuple of int
        Classes that only kept points may have.
    """

    height: ndarray
    ground: ndarray
    kept: ndarray
    row: ndarray
    table: Pool
    cubes: Cubes | None
    reserved: tuple[int, ...] = ()

    def features(self, recipe: LidarRecipe) -> ndarray:
        """(points, features), from 0 to 1; NaN for points that are not clustered."""
        values = self.table.values
        if self.cubes is not None:
            values = ranked(values, rank_edges(pooled([self.table], recipe)))
        return np.vstack([values, np.full(values.shape[1], np.nan, values.dtype)])[self.row]


def feature_names(recipe: LidarRecipe) -> tuple[str, ...]:
    """The names of the columns of `Description.features`.

    >>> feature_names(LidarRecipe("paper"))
    ('pulse difference', 'opened last pulse')
    """
    return pulses.NAMES if recipe.lidar_features == "pulses" else geometry.NAMES


def describe(
    tile: Tile,
    recipe: LidarRecipe,
    *,
    keep: Collection[int] = (),
    examples: Examples | None = None,
    centre: ndarray | None = None,
    own: int | None = None,
) -> Description:
    """Find a tile's terrain, and measure its points.

    Parameters
    ----------
    tile : Tile
    recipe : LidarRecipe
        Only `terrain` and `lidar_features` matter.
    keep : collection of int
        Input classes that stay. A kept ground is the terrain.
    examples : Examples, optional
        Polygons whose points have a known class.
    centre : (3,) ndarray, optional
        Where the grids start, by default the tile's centre, so that moving the data does not change a label.
    own : int, optional
        Describe only the first so many points. The rest are their surroundings.

    Examples
    --------
    >>> lawn = Tile(np.mgrid[:30.0, :30, :1].reshape(3, -1).T, np.zeros(900, bool), np.zeros(900, np.uint8))
    >>> bool(describe(lawn, LidarRecipe("mine", terrain=True, lidar_features="geometry")).ground.all())
    True
    """
    n = len(tile.xyz)
    own = n if own is None else own
    centre = tile.centre() if centre is None else centre
    ignored, is_kept = tile.ignored, np.isin(tile.classes, list(keep))
    kept = np.where(ignored | is_kept, tile.classes, np.int16(-1))

    height, ground = np.full(n, np.nan, np.float32), np.zeros(n, bool)
    usable = _rows(~ignored)
    if not ignored.all():
        height[usable], ground[usable] = _terrain(tile.select(usable), centre, recipe, GROUND in keep)

    measured = np.isfinite(height)
    if recipe.lidar_features == "geometry":
        foreign = is_kept & ((tile.classes < OTHER) | (tile.classes > BUILDING))  # a kept bridge is no roof
        measured &= ground | ((height > _DEEPEST) & ~foreign)
    rows, n_own = _rows(measured), int(measured[:own].sum())

    row, cubes = np.full(own, -1, np.int32), None
    table = Pool(np.zeros(0, np.uint64), np.zeros((0, len(feature_names(recipe)))), np.zeros(0), np.zeros(0, np.uint8))
    if n_own and recipe.lidar_features == "pulses":
        row[measured[:own]], table = _pulse_table(tile.select(rows), centre, height[rows], n_own)
    elif n_own:
        row[measured[:own]], table, cubes = _cube_table(tile.select(rows), centre, height[rows], ground[rows], n_own)
        if examples is not None:
            table = replace(table, taught=examples.classes_at(cubes.xyz[:, :2] + centre[:2], tile.units))
    return Description(height[:own], ground[:own], kept[:own], row, table, cubes, tuple(keep))


def _rows(mask: ndarray) -> ndarray | slice:
    """What picks the rows of `mask`, without a copy if that is all of them."""
    return slice(None) if mask.all() else mask


def _terrain(tile: Tile, centre: ndarray, recipe: LidarRecipe, keep_ground: bool) -> tuple[ndarray, ndarray]:
    """Each point's height, and whether it lies on the terrain."""
    if not recipe.terrain:
        height = (tile.xyz[:, 2] - np.quantile(tile.xyz[:, 2], 0.01)).astype(np.float32)
        return height, (np.abs(height) < _LEVEL_GROUND) & (recipe.lidar_features == "geometry")
    known = tile.classes == GROUND if keep_ground else None
    height, ground = height_above_terrain(tile.xyz - centre, tile.early, known=known)
    if keep_ground:
        ground = ground | (np.abs(height) < _ON_KNOWN_GROUND)
    return height, ground


def _pulse_table(tile: Tile, centre: ndarray, height: ndarray, own: int) -> tuple[ndarray, Pool]:
    codes, row = number(pulses.encode(pulses.describe(tile.xyz - centre, height, tile.spacing())[:own]))
    return row, Pool(codes.astype(np.uint64), pulses.decode(codes), np.bincount(row), np.zeros(len(codes), np.uint8))


def _cube_table(tile: Tile, centre: ndarray, height: ndarray, ground: ndarray, own: int) -> tuple[ndarray, Pool, Cubes]:
    split = tile.early if tile.returns is None else tile.returns > 1
    voxels, place = voxelise(tile.xyz, centre, height, ground, tile.early, split, _looks(tile))
    measures, settled = geometry.describe(voxels)

    is_own = np.zeros(len(voxels.xyz), bool)
    is_own[place[:own]] = True
    needed = ~voxels.ground
    for axis in voxels.xyz.T[:2]:
        needed &= (axis >= axis[is_own].min() - _HALO) & (axis <= axis[is_own].max() + _HALO)
    objects, among = voxels.select(np.flatnonzero(needed)), needed[~voxels.ground]
    settled = settled[among]

    row = np.where(needed, np.cumsum(needed) - 1, -1).astype(np.int32)[place[:own]]
    table = Pool(_lots(objects), measures[among], is_own[needed] & (settled == 0), np.zeros(len(settled), np.uint8))
    return row, table, Cubes(objects.xyz.astype(np.float32), objects.height, objects.step, settled)


def _looks(tile: Tile) -> tuple[ndarray | None, ndarray | None]:
    """Each point's intensity and its excess of green, where the file has them."""
    intensity = None if tile.intensity is None else tile.intensity / np.float32(_INTENSITY_UNIT)
    if tile.colour is None:
        return intensity, None
    red, green, blue = tile.colour.T.astype(np.float32)
    return intensity, (2 * green - red - blue) / (red + green + blue + 1)


def _lots(voxels: Voxels) -> ndarray:
    """A number for each cube that looks random, but depends only on its place."""
    layer = np.floor(voxels.height / SIDE).astype(np.int64)
    lots = (cell_keys(voxels.xyz, SIDE) + (layer << 52)).view(np.uint64)
    for _ in range(3):  # multiplying by an odd number spreads the low bits up, and shifting brings them down again
        lots = lots * np.uint64(0x9E3779B97F4A7C15)
        lots ^= lots >> np.uint64(32)
    return lots
