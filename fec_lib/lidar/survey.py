"""Labelling many tiles. Tiles that adjoin form a survey: they see each other's edges and share one clustering."""

from __future__ import annotations  # or `help` would fail on names that are imported only for typing

import pickle
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fec_lib.errors import InputError
from fec_lib.lidar import grouping
from fec_lib.lidar.classes import GROUND
from fec_lib.lidar.description import Description, describe
from fec_lib.lidar.features.grid import batches, cell_keys, number
from fec_lib.lidar.grouping import Floor, Outline, Relation
from fec_lib.lidar.io.las import read_header, read_tile
from fec_lib.lidar.io.tile import Tile
from fec_lib.lidar.io.units import Units, with_shared_scales
from fec_lib.lidar.labelling import Labels, checked_keep, label_by_vote
from fec_lib.lidar.recipes import LidarRecipe
from fec_lib.lidar.terrain.ground import BUFFER
from fec_lib.lidar.voting import Clustering, Pool, cluster_pool, pooled
from fec_lib.parallel import spread

if TYPE_CHECKING:
    from fec_lib.lidar.examples import Examples

_FULL_RIM = 24.0  # metres; further in, a neighbour matters only to the terrain, which needs only its lowest points
_THINNED_CELL = 1.0  # metres: the terrain filter's finest cell
_COVERED = 2.0  # spacings within which a tile's own points make those of an overlapping one superfluous
_OUTWARDS = np.array([[-1], [1]])
_POINTS_IN_FLIGHT = 8_000_000  # small jobs run side by side; a large one runs alone, and spreads its blocks
_PARCEL = 6_000_000  # points in adjoining tiles that are worked on as one
_FLOORS_IN_MEMORY = 256


@dataclass(frozen=True)
class Outcome:
    """What became of one tile.

    Attributes
    ----------
    path : Path
    counts : ndarray or None
        Points per LAS class, or None if it failed.
    notes : tuple of str
        What a user should know about how it was read.
    error : str
        Why it failed.
    group : tuple of Path
        The files that were labelled as one survey, this one among them.
    """

    path: Path
    counts: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    error: str = ""
    group: tuple[Path, ...] = ()


def label_tiles(
    paths: Sequence[Path],
    write: Callable[[Path, Labels], None],
    scratch: Path,
    recipe: LidarRecipe,
    seed: int = 0,
    *,
    crs: str | None = "",
    keep: Collection[int] = (),
    examples: str | PathLike[str] | None = None,
) -> Iterator[Outcome]:
    """Label each good tile, and yield every tile's outcome. A tile that fails leaves the others to finish.

    Parameters
    ----------
    paths : sequence of Path
        LAS and LAZ files.
    write : callable
        Called as ``write(path, labels)`` for each good tile. It must be picklable.
    scratch : Path
        An empty private folder. Memory holds a few million points, or one larger tile; the rest waits here.
    recipe, seed, crs, keep, examples
        As for `fec_lib.label_points`. A bad `keep` or `examples` raises an `InputError` before any tile is written.

    Examples
    --------
    >>> [outcome.counts for outcome in label_tiles([Path("lost.laz")], print, Path(), LidarRecipe("paper"))]
    [None]
    """
    polygons = None
    if examples:
        from fec_lib.lidar.examples import read_examples

        polygons = read_examples(examples, recipe)
    run = _Run(_Method(recipe, crs, checked_keep(keep), polygons), scratch)
    run.read_headers(paths)
    surveys = [run.described(survey) for survey in run.surveys()]
    surveys = [survey for survey in surveys if survey]
    if polygons is not None and surveys and not run.has_examples:
        raise polygons.missed()
    for survey in surveys:
        yield from run.labelled(survey, seed, write)
    yield from run.failed


@dataclass(frozen=True)
class _Method:
    """What every job needs to know."""

    recipe: LidarRecipe
    crs: str | None
    keep: tuple[int, ...]
    examples: Examples | None


@dataclass(frozen=True)
class _Parcel:
    """Tiles to be described as one, each as a file or already read, with the points around them."""

    tiles: dict[Path, Tile | Units]
    adjoining: list[Tile]
    overlapping: list[Tile]
    centre: np.ndarray | None


@dataclass
class _Run:
    """The steps of `label_tiles`, and what they remember."""

    method: _Method
    scratch: Path
    sizes: dict[Path, int] = field(default_factory=dict)
    units: dict[Path, Units] = field(default_factory=dict)
    slots: dict[Path, Path] = field(default_factory=dict)
    outlines: dict[Path, Outline] = field(default_factory=dict)
    related: dict[Path, dict[Path, Relation]] = field(default_factory=dict)
    notes: dict[Path, tuple[str, ...]] = field(default_factory=dict)
    failed: list[Outcome] = field(default_factory=list)
    has_examples: bool = False

    @property
    def is_small(self) -> bool:
        """Whether the tiles can wait in the scratch folder whole, which spares reading them again."""
        return sum(self.sizes.values()) <= _PARCEL

    def read_headers(self, paths: Sequence[Path]) -> None:
        for path in paths:
            header = _attempt(read_header, (path, self.method.crs))
            if self._succeeded(path, header):
                self.sizes[path], self.units[path] = header[0].point_count, header[1]
                self.slots[path] = self.scratch / str(len(self.slots))
        self.units = with_shared_scales(self.units)

    def surveys(self) -> list[list[Path]]:
        """Look at each tile, and find which belong together."""
        if len(self.sizes) < 2:
            return [[path] for path in self.sizes]
        for batch in batches(self.sizes, _POINTS_IN_FLIGHT):
            jobs = [(self.method, path, self.units[path], self.is_small) for path in batch]
            for path, result in zip(batch, spread(partial(_attempt, _outline), jobs), strict=True):
                if self._succeeded(path, result):
                    self.outlines[path] = result[0]
                    self._store(path, ".floor", result[1])
                    self._store(path, ".rim", result[2])
        floors = lru_cache(_FLOORS_IN_MEMORY)(partial(self._recall, kind=".floor"))
        self.related = grouping.relations(self.outlines, floors)
        return grouping.surveys(self.related)

    def described(self, survey: list[Path]) -> list[list[Path]]:
        """Describe a survey into the scratch folder, and return the parcels for which that worked."""
        waiting, centre, done = [survey], None, []
        if len(survey) > 1:
            corners = np.vstack([self.outlines[path].bounds for path in survey])
            centre = np.append((corners.min(axis=0) + corners.max(axis=0)) / 2, 0)
            waiting = grouping.parcels(survey, self.outlines, self.related, _PARCEL)
        while waiting:
            sizes = {row: sum(self.sizes[path] for path in parcel) for row, parcel in enumerate(waiting)}
            count = len(batches(sizes, _PARCEL)[0])
            batch, waiting = waiting[:count], waiting[count:]
            jobs = [(self.method, self._parcel(parcel, survey, centre)) for parcel in batch]
            for parcel, result in zip(batch, spread(partial(_attempt, _describe), jobs), strict=True):
                if isinstance(result, Exception) and len(parcel) > 1:
                    waiting += [[path] for path in parcel]  # to find the tile that is at fault
                elif self._succeeded(parcel[0], result):
                    description, pool, notes = result
                    self._store(parcel[0], ".described", description)
                    self._store(parcel[0], ".pool", pool)
                    self.notes |= notes
                    self.has_examples |= bool(pool.taught.any())
                    done.append(parcel)
        return done

    def labelled(
        self, parcels: list[list[Path]], seed: int, write: Callable[[Path, Labels], None]
    ) -> Iterator[Outcome]:
        """Cluster a described survey, and write its tiles."""
        recipe, members = self.method.recipe, {path for parcel in parcels for path in parcel}
        group = tuple(path for path in self.sizes if path in members)
        pool = self._recall(parcels[0][0], ".pool")
        for parcel in parcels[1:]:
            pool = pooled([pool, self._recall(parcel[0], ".pool")], recipe)
        clustering = cluster_pool(pool, recipe, seed) if len(pool.keys) else None

        remarks: tuple[str, ...] = ()
        if self.method.examples is not None:
            remarks = self.method.examples.notes if pool.taught.any() else ("no example lies in its survey",)

        for parcel in parcels:
            labels = _attempt(self._labels, (parcel, clustering))
            if isinstance(labels, Exception):
                self.failed += [_failure(path, labels) for path in parcel]
                continue
            ends = np.cumsum([0, *(self.sizes[path] for path in parcel)])
            jobs = [(path, labels.select(slice(*ends[row : row + 2]))) for row, path in enumerate(parcel)]
            for (path, own), result in zip(jobs, spread(partial(_attempt, write), jobs), strict=True):
                if self._succeeded(path, result):
                    counts = np.bincount(own.classes, minlength=256)
                    yield Outcome(path, counts, self.notes[path] + remarks, group=group)

    def _labels(self, parcel: list[Path], clustering: Clustering | None) -> Labels:
        description = self._recall(parcel[0], ".described")
        self.slots[parcel[0]].with_suffix(".described").unlink()
        return label_by_vote(description, clustering, self.method.recipe)

    def _parcel(self, paths: list[Path], survey: list[Path], centre: np.ndarray | None) -> _Parcel:
        already_read = self.is_small and bool(self.outlines)
        tiles = {path: self._recall(path, ".rim") if already_read else self.units[path] for path in paths}
        if centre is None:
            return _Parcel(tiles, [], [], None)

        ways: dict[Path, set[Relation]] = {}
        for path in paths:
            for other, how in self.related[path].items():
                ways.setdefault(other, set()).add(how)
        corners = np.vstack([self.outlines[path].bounds for path in paths])
        box = np.array([corners.min(axis=0), corners.max(axis=0)]) + BUFFER * _OUTWARDS
        adjoining: list[Tile] = []
        overlapping: list[Tile] = []
        for other in survey:
            if other in ways and other not in tiles and Relation.APART not in ways[other]:
                rim = self._recall(other, ".rim")
                (overlapping if Relation.OVERLAPPING in ways[other] else adjoining).append(rim.select(rim.inside(box)))
        return _Parcel(tiles, adjoining, overlapping, centre)

    def _succeeded(self, path: Path, result: object) -> bool:
        """Whether a step gave a result. If not, the tile is noted as failed."""
        if isinstance(result, Exception):
            self.failed.append(_failure(path, result))
        return not isinstance(result, Exception)

    def _store(self, path: Path, kind: str, value: object) -> None:
        with self.slots[path].with_suffix(kind).open("wb") as file:
            pickle.dump(value, file, protocol=5)

    def _recall(self, path: Path, kind: str) -> Any:
        with self.slots[path].with_suffix(kind).open("rb") as file:
            return pickle.load(file)


def _attempt(step: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    """The step's result, or the error that concerns only its own tiles."""
    try:
        return step(*arguments)
    except InputError as error:
        return InputError(str(error))  # a new one, as the traceback would keep the step's arrays alive
    except MemoryError:
        return MemoryError()


def _failure(path: Path, error: Exception) -> Outcome:
    if isinstance(error, MemoryError):
        return Outcome(path, error=f"{path}: out of memory; cut it into a folder of smaller tiles")
    return Outcome(path, error=str(error))


def _outline(method: _Method, path: Path, units: Units, whole: bool) -> tuple[Outline, Floor, Tile]:
    """Where a tile lies, and all of its points or those that a neighbour could need."""
    tile = read_tile(path, method.crs, units)
    bounds = tile.bounds()
    outline, floor = Outline(bounds, tile.units, len(tile.xyz)), grouping.floor_of(tile)
    if whole:
        return outline, floor, tile
    rim = tile.select(~tile.ignored & ~tile.inside(bounds - BUFFER * _OUTWARDS))
    needed = ~rim.inside(bounds - _FULL_RIM * _OUTWARDS)
    inner = np.flatnonzero(~needed & (rim.classes == GROUND if GROUND in method.keep else ~rim.early))
    if len(inner):
        cells, cell = number(cell_keys(rim.xyz[inner], _THINNED_CELL))
        lowest = np.full(len(cells), np.inf)
        np.minimum.at(lowest, cell, rim.xyz[inner, 2])
        needed[inner] = rim.xyz[inner, 2] == lowest[cell]
    return outline, floor, rim.select(needed)


def _describe(method: _Method, parcel: _Parcel) -> tuple[Description, Pool, dict[Path, tuple[str, ...]]]:
    tiles = {
        path: given if isinstance(given, Tile) else read_tile(path, method.crs, given)
        for path, given in parcel.tiles.items()
    }
    notes = {path: _notes(tile, method.keep) for path, tile in tiles.items()}
    parts = list(tiles.values())
    own = sum(len(tile.xyz) for tile in parts)
    if parcel.overlapping:  # a second flight over the same ground would make two surfaces of one
        side = max(_COVERED * parts[0].spacing(), _THINNED_CELL)
        covered = np.unique(np.concatenate([cell_keys(tile.xyz[~tile.ignored], side) for tile in parts]))
        parts += [other.select(~np.isin(cell_keys(other.xyz, side), covered)) for other in parcel.overlapping]
    parts += parcel.adjoining
    whole = parts[0] if len(parts) == 1 else Tile.joined(parts)
    del tiles, parts

    description = describe(
        whole, method.recipe, keep=method.keep, examples=method.examples, centre=parcel.centre, own=own
    )
    return description, pooled([description.table], method.recipe), notes


def _notes(tile: Tile, keep: tuple[int, ...]) -> tuple[str, ...]:
    notes = tile.notes()
    if GROUND in keep and not (tile.classes == GROUND).any():
        notes.append("it has no class 2 to keep, so none of its points is ground")
    return tuple(notes)
