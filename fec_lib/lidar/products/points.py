"""A survey's labelled points, parked so that any window of them can be had without reading whole tiles."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from fec_lib.compiled import compiled
from fec_lib.lidar.features.grid import AROUND, cell_keys, number
from fec_lib.lidar.io.tile import Tile
from fec_lib.lidar.products.pixels import Grid
from fec_lib.parallel import spread

# Lengths are metres. `height` is above the ground, `label` is our class and `given` the input's.
POINT = np.dtype(
    [("x", "f8"), ("y", "f8"), ("z", "f4"), ("height", "f4"), ("confidence", "f4"), ("label", "u1"), ("given", "u1")],
    align=True,
)

_BIN = 32.0  # metres; a tile's points are stored square by square, each a whole number of the cells below
DENSITY_CELL = 8.0  # metres; pulses are counted in such cells
SPARSER = 6.0  # times fewer pulses than is typical make a place sparse; overlapping flights differ by 2 to 4
_TYPICAL = 0.6  # quantile of the cells' pulses; above the median, as the cells along the edge are partly empty
_LEAST_SPARSE_CELLS = 16  # fewer are a pond, or a dark roof
_BLOCK_POINTS = 600_000  # pulses in a block, roughly; it bounds the memory of each core
_LARGEST_BLOCK = 1024  # pixels a side
_BLOCKS_IN_FLIGHT = 8  # each may take a quarter of a gigabyte


@dataclass(frozen=True)
class ParkedTile:
    """One tile's points, in a file or in memory, with what is needed to find and to summarise them."""

    source: Path | np.ndarray
    bounds: np.ndarray
    bins: np.ndarray  # (bins, 2): the south-west corner of each
    starts: np.ndarray  # (bins + 1,): where each bin's points begin
    pulses: tuple[np.ndarray, np.ndarray]  # the keys of cells, and the pulses in each

    def touching(self, bounds: np.ndarray) -> np.ndarray:
        """Which bins reach into [[west, south], [east, north]]."""
        return ((self.bins <= bounds[1]) & (self.bins + _BIN >= bounds[0])).all(axis=1)

    def read(self, bounds: np.ndarray) -> list[np.ndarray]:
        """The points of those bins, in runs."""
        changes = np.flatnonzero(np.diff(self.touching(bounds), prepend=False, append=False))
        runs = self.starts[changes].reshape(-1, 2)
        if isinstance(self.source, np.ndarray):
            return [self.source[start:stop] for start, stop in runs]
        return [np.fromfile(self.source, POINT, stop - start, offset=start * POINT.itemsize) for start, stop in runs]


def park(
    tile: Tile, classes: np.ndarray, height: np.ndarray, confidence: np.ndarray | None = None, path: Path | None = None
) -> ParkedTile | None:
    """Park the real points of a labelled tile in the file `path`, or in memory. None if it has no such point.

    Examples
    --------
    >>> lawn = Tile(np.mgrid[:40, :40, :1].reshape(3, -1).T + 0.5, np.zeros(1600, bool), np.zeros(1600, np.uint8))
    >>> survey = SurveyPoints([park(lawn, np.full(1600, 2), np.zeros(1600))])
    >>> survey.spacing(), len(survey.on(Grid(0.0, 40.0, 1.0, (2, 35))))
    (1.0, 70)
    """
    real = tile.real()
    if not real.any():
        return None
    confidence = np.ones(len(real), np.float32) if confidence is None else confidence
    if not real.all():
        tile, classes, height, confidence = tile.select(real), classes[real], height[real], confidence[real]
    bounds = np.array([[axis.min(), axis.max()] for axis in tile.xyz.T[:2]]).T

    cells, cell_of = number(cell_keys(tile.xyz, DENSITY_CELL))
    counts = np.bincount(cell_of[~tile.early | tile.early.all()], minlength=len(cells))
    pulses = cells[counts > 0], counts[counts > 0]
    a_point_in = np.empty(len(cells), np.intp)
    a_point_in[cell_of] = np.arange(len(cell_of))
    bins, bin_of_cell = np.unique(np.floor(tile.xyz[a_point_in, :2] / _BIN) * _BIN, axis=0, return_inverse=True)
    bin_of = bin_of_cell.ravel()[cell_of]
    starts = np.append(0, np.bincount(bin_of).cumsum())

    points = np.empty(len(bin_of), POINT)
    labels = classes.astype(np.uint8), height.astype(np.float32), confidence.astype(np.float32)
    _sort_into(points, starts.copy(), bin_of, np.ascontiguousarray(tile.xyz, float), tile.classes, *labels)
    if path:
        path.write_bytes(points.data)
    return ParkedTile(path or points, bounds, bins, starts, pulses)


@compiled
def _sort_into(
    points: np.ndarray,
    next_place: np.ndarray,
    bin_of: np.ndarray,
    xyz: np.ndarray,
    given: np.ndarray,
    classes: np.ndarray,
    height: np.ndarray,
    confidence: np.ndarray,
) -> None:
    """Put each point in the next free place of its bin."""
    for row in range(len(bin_of)):
        point = points[next_place[bin_of[row]]]
        next_place[bin_of[row]] += 1
        point.x, point.y, point.z = xyz[row, 0], xyz[row, 1], xyz[row, 2]
        point.height, point.confidence = height[row], confidence[row]
        point.label, point.given = classes[row], given[row]


@dataclass(frozen=True)
class SurveyPoints:
    """The parked tiles of a survey. Nothing that it returns depends on how the survey was cut into tiles."""

    tiles: Sequence[ParkedTile]
    only: np.ndarray | None = None  # the keys of the density cells whose points count; None is all

    def bounds(self) -> np.ndarray:
        """[[west, south], [east, north]]"""
        return enclosing([tile.bounds for tile in self.tiles])

    def spacing(self) -> float:
        """Metres between pulses at the typical place."""
        return DENSITY_CELL / float(np.sqrt(np.quantile(self._pulses()[1], _TYPICAL)))

    def by_density(self) -> list[SurveyPoints]:
        """The survey in parts, if some of it is much more sparsely scanned than the rest and needs its own sizes."""
        cells, counts = self._pulses()
        densest_around = counts.copy()  # so that the rims of lakes and of the survey do not seem sparse
        for step in AROUND:
            place = np.searchsorted(cells, cells + step).clip(max=len(cells) - 1)
            densest_around = np.maximum(densest_around, counts[place] * (cells[place] == cells + step))
        sparse = densest_around * SPARSER < np.quantile(counts, _TYPICAL)
        if sparse.sum() < _LEAST_SPARSE_CELLS:
            return [self]
        # Any cell that is sparse itself, and lies beside such a place, belongs to it.
        beside = np.isin(cells, np.add.outer(cells[sparse], AROUND))
        sparse |= beside & (counts * SPARSER < np.quantile(counts, _TYPICAL))
        return [replace(self, only=cells[~sparse]), replace(self, only=cells[sparse])]

    def _pulses(self) -> tuple[np.ndarray, np.ndarray]:
        keys, counts = map(np.concatenate, zip(*(tile.pulses for tile in self.tiles), strict=True))
        cells, cell_of = number(keys)
        wanted = slice(None) if self.only is None else np.isin(cells, self.only)
        return cells[wanted], np.bincount(cell_of, counts)[wanted]

    def near(self, grid: Grid) -> SurveyPoints:
        """The tiles that may have points on `grid`."""
        low, high = grid.bounds
        overlaps = ((self._boxes[:, 0] <= high) & (self._boxes[:, 1] >= low)).all(axis=1)
        overlapping = (self.tiles[row] for row in np.flatnonzero(overlaps).tolist())
        nothing = np.empty(0, int), np.empty(0, int)
        tiles = [replace(tile, pulses=nothing) for tile in overlapping if tile.touching(grid.bounds).any()]
        return replace(self, tiles=tiles)

    def on(self, grid: Grid) -> np.ndarray:
        """The points on `grid`, with the fields of `POINT`."""
        found = [np.empty(0, POINT)]
        for run in (run for tile in self.tiles for run in tile.read(grid.bounds)):
            rows, columns = grid.place(run["x"], run["y"])
            wanted = (rows >= 0) & (rows < grid.shape[0]) & (columns >= 0) & (columns < grid.shape[1])
            if self.only is not None:
                wanted &= np.isin(cell_keys(np.column_stack([run["x"], run["y"]]), DENSITY_CELL), self.only)
            found.append(run.compress(wanted))
        return np.concatenate([run.view(f"V{POINT.itemsize}") for run in found]).view(POINT)  # plain bytes copy faster

    def block_side(self, pixel: float) -> int:
        """The pixels along a square whose points fit in memory: a power of two."""
        pixels = np.sqrt(_BLOCK_POINTS) * SurveyPoints(self.tiles).spacing() / pixel
        return 2 ** round(np.log2(np.clip(pixels, 1, _LARGEST_BLOCK)))

    def windows(self, grid: Grid | float, margin: int = 0) -> list[Grid]:
        """The blocks that have points, each with a `margin` of pixels. A number is the pixel of a grid over all."""
        if not isinstance(grid, Grid):
            grid = Grid.covering(self.bounds(), grid, limit=np.inf)
        reach = margin * grid.pixel * np.array([[-1], [1]])
        windows = (block.padded(margin) for block in grid.blocks(self.block_side(grid.pixel), self._boxes + reach))
        return [window for window in windows if self.near(window).tiles]

    @cached_property
    def _boxes(self) -> np.ndarray:
        return np.array([tile.bounds for tile in self.tiles]).reshape(-1, 2, 2)

    def each[Result](
        self, work: Callable[..., Result], grids: Sequence[Grid], *more: Iterable[Any]
    ) -> Iterator[Result]:
        """Like `map(work, points on each grid, grids, *more)`, on every core or on the cluster."""
        jobs = zip(map(self.near, grids), grids, *more, strict=True)
        while batch := list(islice(jobs, _BLOCKS_IN_FLIGHT)):
            yield from spread(partial(_work_on, work), batch)


def enclosing(bounds: Sequence[np.ndarray]) -> np.ndarray:
    """The least [[west, south], [east, north]] that holds all of `bounds`."""
    corners = np.vstack(bounds)
    return np.array([corners.min(axis=0), corners.max(axis=0)])


def _work_on[Result](work: Callable[..., Result], job: tuple[Any, ...]) -> Result:
    survey, grid, *more = job
    return work(survey.on(grid), grid, *more)
