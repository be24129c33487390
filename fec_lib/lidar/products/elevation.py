"""A survey's rasters: terrain (DTM), surface (DSM), canopy height (CHM) and classes. They are made block by block."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import ndimage

from fec_lib.lidar.classes import BUILDING, GROUND, LOW_VEGETATION, OTHER, VEGETATION, WATER
from fec_lib.lidar.products.filling import closed, filled
from fec_lib.lidar.products.overview import Overview, coarseness, is_terrain, overview_of
from fec_lib.lidar.products.pixels import Grid, unpadded
from fec_lib.lidar.products.points import DENSITY_CELL, SPARSER, SurveyPoints

Pixels = tuple[np.ndarray, np.ndarray]  # their rows and columns

CANOPY_HEIGHT = 2.0  # metres; taller vegetation counts as canopy cover

_RESOLUTIONS = (0.5, 1.0, 2.0, 3.0, 5.0, 10.0)  # metres
_PIXEL_SPACINGS = 1.1  # a default pixel is at least this many pulse spacings wide, so that most have a point
_SWEEPS = 4
_MARGIN = 2 * _SWEEPS + 4  # cells of the overview around a block: further than any value reaches
_WIDEST_MARGIN = 64.0  # metres; it bounds a block's points where pixels are large, and hardly any is empty
_REACH = 2.5  # pulse spacings; an empty pixel this close to a point shows that point
_WIDEST_SPACING = 3.0  # metres; fewer points in a dense survey are a void with a few strays
_PIT = 1.0  # metres across; a narrower dip in the canopy is a pulse that slipped between the leaves
_BIRD = 30.0  # metres; an unclassed point this far above the terrain is no surface
_BELOW = -1.0  # metres; nor is one this far under it
_WAVE = 0.3  # metres; in a lake's cell, ground this close to the level is water


@dataclass(frozen=True)
class Rasters:
    """One block. Heights are metres, and NaN outside the survey, where `labels` is 0.

    Attributes
    ----------
    misfits : (2,) array
        The number of the input's own ground points, and the sum of their squared distances from `dtm`.
    """

    grid: Grid
    dtm: np.ndarray
    dsm: np.ndarray
    chm: np.ndarray
    labels: np.ndarray
    misfits: np.ndarray


def default_resolution(spacing: float) -> float:
    """The usual pixel size that suits pulses `spacing` metres apart.

    >>> default_resolution(0.3), default_resolution(1.5)
    (0.5, 2.0)
    """
    return next((size for size in _RESOLUTIONS if size >= _PIXEL_SPACINGS * spacing), _RESOLUTIONS[-1])


def rasters_of(survey: SurveyPoints, grid: Grid, gaps: Sequence[np.ndarray] = ()) -> Iterator[Rasters]:
    """Yield the rasters of every block of `grid` that the survey reaches. They fit together without seams.

    Parameters
    ----------
    survey : SurveyPoints
    grid : Grid
    gaps : sequence of bounds
        Tiles that failed. Their place stays empty.

    Examples
    --------
    >>> from fec_lib.lidar.io.las import tile_from_arrays
    >>> from fec_lib.lidar.products.points import park
    >>> lawn = tile_from_arrays(np.mgrid[:20, :20, 7:8].reshape(3, -1).T + 0.5, None, None)
    >>> survey = SurveyPoints([park(lawn, np.full(400, GROUND), np.zeros(400))])
    >>> (block,) = rasters_of(survey, Grid.covering(survey.bounds(), 1.0))
    >>> np.unique(block.dtm).tolist()
    [7.5]
    """
    spacing = survey.spacing()
    factor = coarseness(grid, spacing)
    overview = overview_of(survey, grid.coarser(factor), gaps)
    every = grid.blocks(max(survey.block_side(grid.pixel), factor), [survey.bounds()])
    blocks = [block for block in every if overview.inside[overview.grid.window(block.coarser(factor))].any()]
    windows = [block.padded(_margin(overview) * factor) for block in blocks]
    overviews = (overview.on(window.coarser(factor)) for window in windows)
    yield from survey.each(partial(_block_rasters, spacing, grid), windows, overviews)


def canopy(
    points: np.ndarray, index: np.ndarray, height: np.ndarray, grid: Grid, spacing: float, shown: Pixels | None = None
) -> np.ndarray:
    """The `height` of the highest vegetation in each pixel, without pits; 0 where there is none, or a roof above it.

    `shown` says which pixel each one shows: itself, or a near one if it has no point.
    """
    leafy = (points["label"] >= LOW_VEGETATION) & (points["label"] <= VEGETATION)
    roofed = points["label"] == BUILDING
    tops = grid.highest(index[leafy], height[leafy], empty=0)
    tops[tops < grid.highest(index[roofed], height[roofed])] = 0
    tops = tops[shown or _nearest(grid.total(index) > 0, _REACH * spacing / grid.pixel)]
    radius = int(max(_PIT, 2 * spacing) / grid.pixel / 2 + 0.25)
    if radius:
        return ndimage.grey_closing(tops, size=2 * radius + 1)
    return np.maximum(tops, ndimage.median_filter(tops, size=3))  # a pit is then a single pixel


def _margin(overview: Overview) -> int:
    """In the overview's cells."""
    return int(np.clip(_WIDEST_MARGIN / overview.grid.pixel, 2, _MARGIN))


def _block_rasters(spacing: float, whole: Grid, points: np.ndarray, grid: Grid, overview: Overview) -> Rasters:
    factor = round(overview.grid.pixel / grid.pixel)
    margin = _margin(overview) * factor
    index = grid.index(points["x"], points["y"])
    beyond = whole.cut(np.broadcast_to(False, whole.shape), grid, outside=True)
    inside = _inside((grid.total(index) > 0) | beyond, overview, factor)  # a full tile fills its grid to the rim
    dtm, lake = _terrain(points, index, grid, overview, factor)
    misfits = _misfits(points[points["given"] == GROUND], dtm, grid, margin)

    height = points["z"] - dtm.ravel()[index]
    spurious = (points["label"] == OTHER) & ((height > _BIRD) | (height < _BELOW))
    if spurious.any():
        points, index, height = points[~spurious], index[~spurious], height[~spurious]
    counts = grid.total(index)
    shown = _nearest(counts > 0, _REACH * np.where(lake, spacing, _local_spacing(counts, grid, spacing)) / grid.pixel)
    dsm, labels = _surface(points, grid.top_points(index, points["z"]), shown, dtm, lake)
    chm = canopy(points, index, height, grid, spacing, shown)
    dsm = np.maximum(dsm, dtm + chm)  # the canopy's pits are the surface's too

    heights = (unpadded(np.where(inside, raster, np.nan), margin) for raster in (dtm, dsm, chm))
    return Rasters(grid.padded(-margin), *heights, unpadded(labels * inside, margin), misfits)  # type: ignore[call-arg]


def _inside(occupied: np.ndarray, overview: Overview, factor: int) -> np.ndarray:
    """Along the survey's edge its cells are only partly surveyed, so there the points decide."""
    if overview.inside.all():
        return np.ones_like(occupied)
    interior = _refined(ndimage.binary_erosion(overview.inside, np.ones((3, 3))), factor, occupied.shape)
    return occupied | (closed(occupied | interior, 2 * factor) & _refined(overview.inside, factor, occupied.shape))


def _terrain(
    points: np.ndarray, index: np.ndarray, grid: Grid, overview: Overview, factor: int
) -> tuple[np.ndarray, np.ndarray]:
    """The DTM, and where it is a lake. Pixels average the ground's distance from the overview, so slopes stay even."""
    rough = _enlarged(overview.terrain, factor, grid.shape)
    on_terrain = is_terrain(points)
    x, y, z = (points[name][on_terrain] for name in "xyz")
    detail = grid.mean(index[on_terrain], z - _sampled(overview.terrain, overview.grid, x, y))

    level = _refined(overview.water, factor, grid.shape)
    lake = np.isfinite(level)
    if lake.any():
        # The water reaches into the cells of the shore, up to the first returns from the land.
        beside = ndimage.maximum_filter(np.nan_to_num(overview.water, nan=-np.inf), 3)
        level = np.where(lake, level, _refined(beside, factor, grid.shape))
        land = np.abs(rough + detail - level) > _WAVE
        lake &= ~land
        lake |= np.isfinite(level) & ~ndimage.maximum_filter(grid.total(index) > 0, factor // 2 + 1)
        detail[lake] = (level - rough)[lake]
    dtm = rough + filled(detail, _SWEEPS, levels=int(np.log2(factor)) + 1)
    return np.where(lake, level, dtm), lake


def _surface(
    points: np.ndarray, top: np.ndarray, shown: Pixels, dtm: np.ndarray, lake: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The DSM and its classes: those of the highest point, of a near one, or else of the terrain."""
    borrowed, top = top < 0, top[shown]
    # Number -1, which stands for no point, picks what is appended here.
    z, labels = np.append(points["z"], np.float32(-np.inf))[top], np.append(points["label"], np.uint8(GROUND))[top]
    bare = labels == GROUND
    labels[bare & lake] = WATER
    labels[labels == 0] = OTHER  # a kept class 0 must not read as no data
    return np.where(bare & (borrowed | lake), dtm, z), labels


def _misfits(ground: np.ndarray, dtm: np.ndarray, grid: Grid, margin: int) -> np.ndarray:
    rows, columns = grid.place(ground["x"], ground["y"])
    own = (rows >= margin) & (rows < grid.shape[0] - margin) & (columns >= margin) & (columns < grid.shape[1] - margin)
    errors = _sampled(dtm, grid, ground["x"][own], ground["y"][own]) - ground["z"][own]
    return np.array([len(errors), np.square(errors, dtype=float).sum()])


def _local_spacing(counts: np.ndarray, grid: Grid, spacing: float) -> np.ndarray:
    """The survey's `spacing`, but each pixel's own where the points are much sparser."""
    window = 2 * int(DENSITY_CELL / grid.pixel / 2) + 1
    densest_around = ndimage.maximum_filter(ndimage.uniform_filter(counts, window), window) / grid.pixel**2
    own = np.maximum(densest_around, _WIDEST_SPACING**-2) ** -0.5
    return np.where(own**2 > SPARSER * spacing**2, own, spacing)


def _nearest(known: np.ndarray, reach: float | np.ndarray) -> Pixels:
    """For each pixel, the row and column of the nearest `known` one within `reach` pixels, or else its own."""
    own = np.indices(known.shape, np.int32)
    if known.all() or not known.any():
        return own[0], own[1]
    found = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    rows, columns = np.where(np.square(found - own).sum(axis=0) <= np.maximum(reach, 1) ** 2, found, own)
    return rows, columns


def _sampled(raster: np.ndarray, grid: Grid, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Bilinear interpolation at points."""
    return ndimage.map_coordinates(raster, np.subtract(grid.place(x, y), 0.5), order=1, mode="nearest")


def _refined(coarse: np.ndarray, factor: int, shape: tuple[int, ...]) -> np.ndarray:
    return coarse.repeat(factor, axis=0).repeat(factor, axis=1)[: shape[0], : shape[1]]


def _enlarged(coarse: np.ndarray, factor: int, shape: tuple[int, ...]) -> np.ndarray:
    return ndimage.zoom(coarse, factor, order=1, mode="nearest", grid_mode=True)[: shape[0], : shape[1]]
