"""Labelling many tiles. Tiles that adjoin form a survey: they buffer each other and share one clustering."""

import pickle
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fec_lib.errors import InputError
from fec_lib.lidar.features.grid import batches
from fec_lib.lidar.features.neighbours import components
from fec_lib.lidar.io.las import Tile, read_header, read_tile
from fec_lib.lidar.labelling import Description, Labels, class_table, describe_centred, labels_from
from fec_lib.lidar.recipes import LidarRecipe
from fec_lib.lidar.terrain.ground import BUFFER, lowest_per_cell
from fec_lib.parallel import spread

_FULL_RIM = 24.0  # metres; further in, a neighbour matters only to the terrain, which needs only its lowest points
_INWARDS = np.array([[1], [-1]])
_POINTS_IN_FLIGHT = 8_000_000  # small tiles run side by side; a large one runs alone, and spreads its blocks


@dataclass(frozen=True)
class Outcome:
    """What became of one tile: points per LAS class and notes on how it was read, or the reason for failing."""

    path: Path
    counts: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    error: str = ""
    group: tuple[Path, ...] = ()  # the files that were labelled as one survey, this one among them


@dataclass(frozen=True)
class _Outline:
    bounds: np.ndarray
    spacing: float
    frame: tuple[Any, ...]  # tiles can adjoin only if their units and CRS are the same


def label_tiles(
    paths: list[Path],
    write: Callable[[Path, Labels], None],
    scratch: Path,
    recipe: LidarRecipe,
    seed: int = 0,
    *,
    crs: Any = None,
    keep: Collection[int] = (),
    examples: Path | None = None,
) -> Iterator[Outcome]:
    """Call `write(path, labels)` for each good tile, and yield every tile's outcome. `write` must be picklable.

    Memory holds a few tiles at most. What is needed again waits in `scratch`, an empty private folder.
    """
    sizes: dict[Path, int] = {}
    failed: list[Outcome] = []
    for path in paths:
        try:
            sizes[path] = read_header(path)[0].point_count
        except InputError as error:
            yield Outcome(path, error=str(error))
    slots = {path: scratch / str(place) for place, path in enumerate(sizes)}

    def each(step: Callable[..., Any], tiles: list[Path], extra: Callable[[Path], Any]) -> Iterator[tuple[Path, Any]]:
        for batch in batches({path: sizes[path] for path in tiles}, _POINTS_IN_FLIGHT):
            results = spread(partial(_attempt, step), [(path, extra(path)) for path in batch])
            for path, result in zip(batch, results, strict=True):
                if isinstance(result, InputError):
                    failed.append(Outcome(path, error=str(result)))
                else:
                    yield path, result

    def store(path: Path, kind: str, value: object) -> None:
        slots[path].with_suffix(kind).write_bytes(pickle.dumps(value, protocol=5))

    def recall(path: Path, kind: str) -> Any:
        return pickle.loads(slots[path].with_suffix(kind).read_bytes())

    def surroundings(path: Path) -> list[Tile]:
        rims = (recall(other, ".rim") for other in adjoining[path])
        return [rim.select(rim.inside(outlines[path].bounds - BUFFER * _INWARDS)) for rim in rims]

    outlines: dict[Path, _Outline] = {}
    if len(sizes) > 1:
        for path, (outline, rim) in each(_outline, list(sizes), lambda path: None):
            outlines[path] = outline
            store(path, ".rim", rim)
        adjoining, surveys = _surveys(outlines)
    else:
        adjoining, surveys = {path: [] for path in sizes}, [list(sizes)] if sizes else []

    for survey in surveys:
        grid = None  # a lone tile works out its own
        if len(survey) > 1:
            spacings, weights = zip(*((outlines[path].spacing, sizes[path]) for path in survey), strict=True)
            corners = np.vstack([outlines[path].bounds for path in survey])
            centre = np.append((corners.min(axis=0) + corners.max(axis=0)) / 2, 0)
            grid = centre, float(np.quantile(spacings, 0.5, weights=weights, method="inverted_cdf"))
        counts, described = np.zeros(1, int), []
        for path, result in each(partial(_describe, recipe, grid), survey, surroundings):
            counts = counts + result[0].counts()
            store(path, ".described", result)
            described.append(path)
        finish = partial(_finish, recipe, class_table(counts, recipe, seed), write)
        for _, outcome in each(finish, described, partial(recall, kind=".described")):
            yield replace(outcome, group=tuple(described))
    yield from failed


def _attempt(step: Callable[..., Any], job: tuple[Path, Any]) -> Any:
    try:
        return step(*job)
    except InputError as error:
        return error


def _outline(path: Path, _: None) -> tuple[_Outline, Tile]:
    """Where a tile lies, and those of its points that a neighbour could need."""
    tile = read_tile(path)
    bounds = tile.bounds()
    frame = (tile.units.xy, tile.units.z, tile.units.crs and tile.units.crs.name)
    outline = _Outline(bounds, tile.spacing(), frame)
    rim = tile.select(~tile.noise & ~tile.inside(bounds + BUFFER * _INWARDS))
    if not len(rim.xyz):
        return outline, rim
    lowest, _usable, where = lowest_per_cell(rim.xyz, rim.early, 1.0)
    return outline, rim.select(~rim.inside(bounds + _FULL_RIM * _INWARDS) | (rim.xyz[:, 2] <= lowest[where, 2] + 1e-6))


def _surveys(outlines: dict[Path, _Outline]) -> tuple[dict[Path, list[Path]], list[list[Path]]]:
    """Each tile's neighbours, and the groups that they link. Two versions of one place are not neighbours."""
    paths = list(outlines)
    if not paths:
        return {}, []
    low, high = np.array([outlines[path].bounds for path in paths]).transpose(1, 0, 2)
    area = (high - low).prod(axis=1)
    pairs = []
    for a, path in enumerate(paths):
        overlap = np.minimum(high, high[a]) - np.maximum(low, low[a])
        near = (overlap > -BUFFER).all(axis=1) & (overlap.clip(0).prod(axis=1) <= np.minimum(area, area[a]) / 2)
        pairs += [(a, b) for b in np.flatnonzero(near) if b != a and outlines[paths[b]].frame == outlines[path].frame]
    adjoining: dict[Path, list[Path]] = {path: [] for path in paths}
    for a, b in pairs:
        adjoining[paths[a]].append(paths[b])
    group = components(len(paths), *np.array(pairs, int).reshape(-1, 2).T.copy())
    return adjoining, [[paths[a] for a in np.flatnonzero(group == name)] for name in np.unique(group)]


def _describe(
    recipe: LidarRecipe, grid: tuple[np.ndarray, float] | None, path: Path, surroundings: list[Tile]
) -> tuple[Description, np.ndarray, list[str]]:
    tile = read_tile(path)
    n, noise, notes = len(tile.xyz), tile.classes_of_noise(), tile.notes()
    centre, spacing = grid or (tile.centre(), tile.spacing())
    if surroundings:
        columns = zip(*((part.xyz, part.early, part.classes) for part in (tile, *surroundings)), strict=True)
        xyz, early, classes = map(np.concatenate, columns)
        tile = Tile(xyz, early, classes)
    tile.xyz[:] -= centre  # in place, to spare a copy of the largest array
    whole = describe_centred(tile, recipe, spacing)
    return Description(whole.codes[:n], whole.height[:n], whole.ground[:n], noise), noise, notes


def _finish(
    recipe: LidarRecipe,
    table: np.ndarray,
    write: Callable[[Path, Labels], None],
    path: Path,
    described: tuple[Description, np.ndarray, list[str]],
) -> Outcome:
    description, _, notes = described
    labels = labels_from(description, table, recipe)
    write(path, labels)
    return Outcome(path, np.bincount(labels.classes, minlength=256), tuple(notes))
