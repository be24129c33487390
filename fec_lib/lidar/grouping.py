"""Which files belong together. Only true neighbours may see each other, or company would spoil a tile."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

import numpy as np

from fec_lib.lidar.features.grid import AROUND, cell_keys, number
from fec_lib.lidar.features.neighbours import components
from fec_lib.lidar.io.tile import Tile
from fec_lib.lidar.io.units import Units
from fec_lib.lidar.terrain.ground import BUFFER

_CELL = 4.0  # metres; even a sparse survey has a few pulses in such a cell
_TOUCHING = 2 * _CELL  # metres between two files that were cut from one survey, at most
_OVERLAPPING = 1.0  # metres; less is the rounding of a cut
_SAME_PLACE = 0.5  # files that share more of the smaller one's cells are two versions of one place
_SAME_LEVEL = 1.5  # metres between two flights over one spot, at most
_SEAM = 1.5 * _CELL  # metres of height from a cell to the next across a seam, on the steepest land
_SHORTEST_SEAM = 12  # cells that must disagree; fewer may be a roof beside a street


class Relation(Enum):
    """How two files lie to each other."""

    APART = "they have nothing to do with each other"
    ADJOINING = "they continue each other"
    OVERLAPPING = "they continue each other, and cover some ground twice"


@dataclass(frozen=True)
class Outline:
    """Where a file lies: `bounds` is [[west, south], [east, north]] in metres."""

    bounds: np.ndarray
    units: Units
    size: int


@dataclass(frozen=True)
class Floor:
    """The lowest `level` in each of the `cells` that a file covers."""

    cells: np.ndarray
    level: np.ndarray


def floor_of(tile: Tile) -> Floor:
    """A coarse picture of a tile, enough to tell whether another continues it."""
    xyz = tile.xyz[~tile.ignored] if tile.ignored.any() else tile.xyz
    if not len(xyz):
        return Floor(np.zeros(0, np.int64), np.zeros(0, np.float32))
    cells, cell = number(cell_keys(xyz, _CELL))
    level = np.full(len(cells), np.inf)
    np.minimum.at(level, cell, xyz[:, 2])
    return Floor(cells, level.astype(np.float32))


def relations(outlines: Mapping[Path, Outline], floors: Callable[[Path], Floor]) -> dict[Path, dict[Path, Relation]]:
    """For each file, how it lies to every other that is within the terrain filter's reach.

    Parameters
    ----------
    outlines : mapping of Path to Outline
    floors : callable
        Gives a file's `Floor`. It is asked only about files that touch another.
    """
    paths = list(outlines)
    found: dict[Path, dict[Path, Relation]] = {path: {} for path in paths}
    low, high = np.array([outlines[path].bounds for path in paths]).reshape(-1, 2, 2).transpose(1, 0, 2)
    frames = _frames([outlines[path].units for path in paths])
    for a, path in enumerate(paths):
        overlap = (np.minimum(high[:a], high[a]) - np.maximum(low[:a], low[a])).min(axis=1)
        for b in np.flatnonzero(overlap > -BUFFER):
            relation = None if frames[a] == frames[b] else Relation.APART
            if relation is None and overlap[b] > -_TOUCHING:
                relation = _met(floors(path), floors(paths[b]), overlap[b] > _OVERLAPPING)
            # Without a CRS, equal numbers need not mean one place. Only seams that fit show that they do.
            if relation is None and outlines[path].units.crs is not None:
                relation = Relation.ADJOINING
            if relation is not None:
                found[path][paths[b]] = found[paths[b]][path] = relation
    return found


def surveys(related: Mapping[Path, Mapping[Path, Relation]]) -> list[list[Path]]:
    """The groups that neighbours link, given the `relations`.

    >>> surveys({"a": {"c": Relation.ADJOINING}, "b": {"c": Relation.APART}, "c": {}})
    [['a', 'c'], ['b']]
    """
    place = {path: row for row, path in enumerate(related)}
    pairs = [(place[a], place[b]) for a in related for b, how in related[a].items() if how is not Relation.APART]
    if not pairs:
        return [[path] for path in related]
    groups: dict[int, list[Path]] = {}
    for path, group in zip(related, components(len(place), *np.array(pairs).T), strict=True):
        groups.setdefault(group, []).append(path)
    return list(groups.values())


def parcels(
    paths: Sequence[Path], outlines: Mapping[Path, Outline], related: Mapping[Path, Mapping[Path, Relation]], limit: int
) -> list[list[Path]]:
    """Halve a survey until each part can be treated as one tile: no overlaps in it, and at most `limit` points.

    Small tiles are mostly edge. One by one, each point would be worked on again for each of its neighbours.
    """
    members = set(paths)
    clash = any(how is not Relation.ADJOINING and b in members for a in paths for b, how in related[a].items())
    if len(paths) == 1 or (not clash and sum(outlines[path].size for path in paths) <= limit):
        return [list(paths)]
    centres = np.array([outlines[path].bounds.mean(axis=0) for path in paths])
    longer = np.ptp(centres, axis=0).argmax()
    ordered = [paths[row] for row in np.lexsort([centres[:, 1 - longer], centres[:, longer].round(-1)])]
    halves = ordered[: len(paths) // 2], ordered[len(paths) // 2 :]
    return [parcel for half in halves for parcel in parcels(half, outlines, related, limit)]


def _frames(units: Sequence[Units]) -> list[int]:
    """A number for each, the same where coordinates mean the same."""
    distinct: list[Units] = []
    numbers = []
    for mine in units:
        numbers.append(next((row for row, other in enumerate(distinct) if mine.same_frame(other)), len(distinct)))
        if numbers[-1] == len(distinct):
            distinct.append(mine)
    return numbers


def _met(first: Floor, second: Floor, boxes_overlap: bool) -> Relation | None:
    """How two files lie, judged where they meet; None if they hardly do."""
    if not len(first.cells) or not len(second.cells):
        return Relation.APART
    wanted = first.cells[:, None] + AROUND
    found = np.searchsorted(second.cells, wanted).clip(max=len(second.cells) - 1)
    gaps = np.where(second.cells[found] == wanted, np.abs(second.level[found] - first.level[:, None]), np.inf)
    on_top = gaps[:, len(AROUND) // 2]
    shared = np.isfinite(on_top)
    if boxes_overlap and shared.any():
        versions = shared.sum() > _SAME_PLACE * min(len(first.cells), len(second.cells))
        return Relation.APART if versions or np.median(on_top[shared]) > _SAME_LEVEL else Relation.OVERLAPPING
    steps = gaps.min(axis=1)
    steps = steps[np.isfinite(steps)]
    if (steps < _SEAM).any():  # one low step shows a true seam; the rest may run along a wall or through a wood
        return Relation.ADJOINING
    return Relation.APART if len(steps) >= _SHORTEST_SEAM else None
