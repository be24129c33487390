"""Label a survey's tiles, and make its rasters and objects from the labelled points."""

import json
import pickle
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import laspy
import numpy as np
import pandas as pd
import shapely
import xxhash

from fec_lib.errors import FecError, InputError
from fec_lib.files import OTHER_SOURCE, OutputFolder, scratch
from fec_lib.lidar import metrics
from fec_lib.lidar.classes import OTHER, merged
from fec_lib.lidar.io.folders import first_few
from fec_lib.lidar.io.las import read_header, read_tile, tile_from_chunks
from fec_lib.lidar.io.rasters import Kind, writing_raster
from fec_lib.lidar.io.reader import opened
from fec_lib.lidar.io.tile import MAX_EXTENT
from fec_lib.lidar.io.units import Units, unit_name, with_shared_scales
from fec_lib.lidar.io.vectors import as_layer, write_layer
from fec_lib.lidar.labelling import Labels
from fec_lib.lidar.products import doubts, footprints, trees
from fec_lib.lidar.products.elevation import CANOPY_HEIGHT, default_resolution, rasters_of
from fec_lib.lidar.products.pixels import MAX_PIXELS, Grid
from fec_lib.lidar.products.points import ParkedTile, SurveyPoints, enclosing, park
from fec_lib.lidar.survey import Outcome
from fec_lib.recipe import checked
from fec_lib.study.demo import is_synthetic
from fec_lib.study.mapping.copies import LabelledCopies
from fec_lib.study.mapping.summary import FILES, OBJECTS, SUMMARY, Summary

_RASTERS: dict[str, Kind] = {"dtm": "elevation", "dsm": "elevation", "chm": "height", "labels": "classes"}
_FINEST, _COARSEST = 0.01, 100.0  # metres of resolution
_LEAST_DENSITY = 0.05  # points per square metre; a header that implies fewer may be stretched by a stray point
_BESIDE = 100.0  # metres from the survey; a failed tile that lies further away leaves no gap in it
_PLACES_SHOWN = 5


@dataclass(frozen=True)
class _Parked:
    """A labelled tile's points, and how its labels compare with the input's classes."""

    points: ParkedTile | None
    given_classes: list[int]
    error_matrix: pd.DataFrame


class MapJob:
    """The map of a survey. Whatever can be refused before the work is refused here.

    Parameters
    ----------
    paths : sequence of Path
        Tiles, or folders of them.
    out : Path
    resolution : float, optional
        The rasters' pixel in metres. By default it suits the density.
    crs, keep, examples
        As for `fec-study label`.

    Attributes
    ----------
    source : Path
        Stands for the input in the output folder's ledger.

    Examples
    --------
    >>> summary = MapJob([Path("survey")], Path("map"), resolution=0.5).run()  # doctest: +SKIP
    """

    def __init__(
        self,
        paths: Sequence[Path],
        out: Path,
        resolution: float | None = None,
        *,
        crs: str = "",
        keep: object = "",
        examples: Path | None = None,
    ) -> None:
        self._resolution = None if resolution is None else checked("resolution", resolution, float, _FINEST, _COARSEST)
        self._copies = LabelledCopies(paths, out, "labelled/", crs=crs, keep=keep, examples=examples)
        self._folder = OutputFolder(out)
        self.source, self._name = _source_and_name(paths)
        for place, reason in self._folder.obstacles(dict.fromkeys(FILES, self.source)).items():
            if reason == OTHER_SOURCE:
                raise InputError(f"{out / place} {reason}; move it or choose another --out")
        self._read_headers(crs)
        self._refuse_too_many_pixels()

    def run(self, announce: bool = False) -> Summary:
        """Write the labelled tiles, the rasters and the objects. With `announce`, print a line for each tile."""
        self._folder.prepare()
        with scratch(self._folder.path) as drafts:
            slots = {
                tile.absolute(): (drafts / f"{number}.points", units)
                for number, (tile, units) in enumerate(self._tile_units.items())
            }
            made = self._copies.make(partial(_park, slots))
            outcomes = list(self._copies.announced(made) if announce else made)
            good = [slots[outcome.path.absolute()][0] for outcome in outcomes if not outcome.error]
            parked: list[_Parked] = [pickle.loads(path.with_suffix(".about").read_bytes()) for path in good]
            survey = SurveyPoints([tile.points for tile in parked if tile.points])
            if not survey.tiles:
                raise FecError("there is nothing to map: every tile failed, or holds only noise and withheld points")
            summary = self._summary(outcomes, survey)
            gaps = _gaps([outcome.path for outcome in outcomes if outcome.error], survey.bounds(), self._units)
            self._write_rasters(drafts, survey, gaps, summary)
            self._write_objects(drafts / OBJECTS, survey, parked, summary)
            (drafts / "summary").write_text(json.dumps(summary.as_dict(), indent=1))
            with self._folder.lock():
                self._folder.move_in(
                    {name: drafts / name for name in FILES} | {SUMMARY: drafts / "summary"}, self.source
                )
        return summary

    def _read_headers(self, crs: str) -> None:
        headers, units = {}, {}
        for tile in self._copies.places:
            try:
                headers[tile], units[tile] = read_header(tile, crs)
            except InputError:
                if len(self._copies.places) == 1:  # among others, it will be named when the tiles are labelled
                    raise
        self._tile_units = with_shared_scales(units)
        self._units = _common_units(self._tile_units)
        self._counts = {tile: header.point_count for tile, header in headers.items()}
        claimed = {tile: _claimed_bounds(header, self._units) for tile, header in headers.items()}
        self._bounds = {tile: box for tile, box in claimed.items() if _is_credible(box, self._counts[tile])}

    def _refuse_too_many_pixels(self) -> None:
        spacings = [np.sqrt(np.diff(box, axis=0).prod() / self._counts[tile]) for tile, box in self._bounds.items()]
        # A header counts every return, so pulses are further apart than it implies.
        resolution = self._resolution or default_resolution(2 * max(spacings, default=np.inf))
        boxes = list(self._bounds.values())
        for tile in self._counts.keys() - self._bounds.keys():  # only their points can tell where these lie
            with suppress(InputError):
                points = read_tile(tile, units=self._tile_units[tile])
                if (real := points.real()).any():
                    boxes.append(enclosing([points.xyz[real, :2]]))
        if boxes:
            Grid.covering(enclosing(boxes), resolution)

    def _summary(self, outcomes: list[Outcome], survey: SurveyPoints) -> Summary:
        good = [outcome for outcome in outcomes if not outcome.error]
        notes: dict[str, list[str]] = {}
        for outcome in good:
            for note in outcome.notes:
                notes.setdefault(note, []).append(outcome.path.name)
        notes_in_words = [f"{first_few(names)}: {note}" for note, names in notes.items()]
        warnings = []
        if twice := self._covered_twice(good):
            warnings.append(f"{first_few(twice)} cover the same ground but are not one survey, and the map mixes them")
        spacing, crs = survey.spacing(), self._units.full_crs
        return Summary(
            name=self._name,
            synthetic=is_synthetic(good[0].path),
            copies=[self._copies.places[outcome.path] for outcome in good],
            failures=[one.error.replace(str(one.path), one.path.name, 1) for one in outcomes if one.error],
            notes=notes_in_words + [self._copies.left_out] * bool(self._copies.left_out),
            warnings=warnings,
            kept=list(self._copies.keep),
            crs=crs.name if crs else "",
            units=str(self._units),
            height_unit=unit_name(self._units.z),
            to_metres=self._units.to_metres.tolist(),
            resolution=self._resolution or _fitting_resolution(spacing, survey.bounds()),
            points=sum(self._counts[outcome.path] for outcome in good),
            density=spacing**-2,
            canopy_height=CANOPY_HEIGHT,
            square=doubts.SQUARE,
        )

    def _covered_twice(self, outcomes: list[Outcome]) -> list[str]:
        """The tiles whose centre lies in a tile of another group, as with two years of one place."""
        placed = [outcome for outcome in outcomes if outcome.path in self._bounds]
        boxes = [shapely.box(*self._bounds[outcome.path].ravel()) for outcome in placed]
        pairs = shapely.STRtree(boxes).query(shapely.centroid(boxes), "within").T if boxes else []
        mixed = {row for a, b in pairs if placed[a].group[0] != placed[b].group[0] for row in (a, b)}
        return [placed[row].path.name for row in sorted(mixed)]

    def _write_rasters(self, folder: Path, survey: SurveyPoints, gaps: list[np.ndarray], summary: Summary) -> None:
        grid = Grid.covering(survey.bounds(), summary.resolution)
        with suppress(InputError):  # a gap at the edge shows too, unless that makes too many pixels
            grid = Grid.covering(enclosing([survey.bounds(), *gaps]), summary.resolution)
        misfits = np.zeros(2)
        with ExitStack() as stack:
            files = {
                name: stack.enter_context(
                    writing_raster(folder / f"{name}.tif", grid, self._units, kind, FILES[f"{name}.tif"])
                )
                for name, kind in _RASTERS.items()
            }
            for block in rasters_of(survey, grid, gaps):
                for name, file in files.items():
                    file.put(block.grid, getattr(block, name))
                summary.area += np.count_nonzero(block.labels) * grid.pixel**2
                summary.canopy_area += np.count_nonzero(block.chm >= CANOPY_HEIGHT) * grid.pixel**2
                misfits += block.misfits
        count, squares = misfits
        summary.terrain_rmse = float(np.sqrt(squares / count)) if count else None

    def _write_objects(self, path: Path, survey: SurveyPoints, parked: list[_Parked], summary: Summary) -> None:
        buildings = as_layer(footprints.buildings_of(survey), footprints.FIELDS, self._units)
        write_layer(path, "buildings", buildings, "Polygon")
        summary.buildings, summary.building_area = len(buildings), float(buildings["area_m2"].sum())

        tops = as_layer(trees.trees_of(survey), trees.FIELDS, self._units)
        write_layer(path, "trees", tops, "Point")
        summary.trees = len(tops)

        squares = doubts.least_certain(survey, _PLACES_SHOWN)
        summary.least_certain = (squares / [*self._units.to_metres[:2], 1]).tolist()

        given_classes = sorted({code for tile in parked for code in tile.given_classes})
        if (merged(np.array(given_classes)) != OTHER).any():
            places = as_layer(doubts.disagreements_of(survey, given_classes), doubts.FIELDS, self._units)
            write_layer(path, "disagreements", places, "Polygon")
            largest = places.head(_PLACES_SHOWN)
            spots = largest.representative_point()
            summary.disagreements = len(places)
            summary.largest_disagreements = largest[list(doubts.FIELDS)].assign(x=spots.x, y=spots.y).to_dict("records")
            summary.error_matrix = sum(tile.error_matrix for tile in parked).to_dict()  # type: ignore[union-attr]


def _park(slots: dict[Path, tuple[Path, Units]], path: Path, labels: Labels, chunks: list[Any]) -> None:
    """This runs wherever a tile is labelled, so it answers through the scratch folder."""
    slot, units = slots[path]
    tile = tile_from_chunks(chunks, units)
    chunks.clear()
    used = ~tile.ignored
    parked = _Parked(
        park(tile, labels.classes, labels.height, labels.confidence, slot),
        np.flatnonzero(np.bincount(tile.classes[used])).tolist(),
        metrics.error_matrix(tile.classes[used], labels.classes[used]),
    )
    slot.with_suffix(".about").write_bytes(pickle.dumps(parked))


def _gaps(failed: list[Path], bounds: np.ndarray, units: Units) -> list[np.ndarray]:
    """The bounds of the `failed` tiles whose headers can still be read, and place them in or beside `bounds`."""
    gaps = []
    for tile in failed:
        with suppress(InputError), opened(tile) as file:
            box = _claimed_bounds(file.header, units)
            is_beside = (box[0] < bounds[1] + _BESIDE).all() and (box[1] > bounds[0] - _BESIDE).all()
            if is_beside and _is_credible(box, file.header.point_count):
                gaps.append(box)
    return gaps


def _claimed_bounds(header: laspy.LasHeader, units: Units) -> np.ndarray:
    return np.array([header.mins[:2], header.maxs[:2]]) * units.to_metres[:2]


def _is_credible(bounds: np.ndarray, n_points: int) -> bool:
    """A header's bounds may be empty, or stretched by a stray point."""
    sides = np.diff(bounds, axis=0)
    return bool(0 < sides.min() <= sides.max() < MAX_EXTENT and n_points > _LEAST_DENSITY * sides.prod())


def _source_and_name(paths: Sequence[Path]) -> tuple[Path, str]:
    places = sorted({Path(path).resolve() for path in paths})
    if len(places) == 1:
        return places[0], places[0].name if places[0].is_dir() else places[0].stem
    return places[0].parent / xxhash.xxh3_64_hexdigest(b"\0".join(map(bytes, places))), places[0].parent.name


def _common_units(units: dict[Path, Units]) -> Units:
    """The units of the map, which are those of all its tiles. Heights take the unit of the first."""
    tiles = sorted(units, key=lambda tile: units[tile].vertical is None)  # one that names its datum speaks for all
    for tile in tiles[1:]:
        first, other = units[tiles[0]], units[tile]
        if not first.same_frame(other):
            lacking = first.crs is None or other.crs is None
            remedy = "give the missing one with --crs" if lacking else "reproject them to one"
            raise InputError(
                f"the tiles are in different CRSs: {_in_words(tiles[0], first)}, and {_in_words(tile, other)}; "
                f"{remedy}, or map them separately"
            )
        if first.scale != other.scale:
            raise InputError(f"{tiles[0]} and {tile} are too far apart for one map in their projection")
    return units[tiles[0]] if tiles else Units()


def _in_words(tile: Path, units: Units) -> str:
    crs = units.full_crs
    return f"{tile} has {crs.name if crs else 'none'} ({units})"


def _fitting_resolution(spacing: float, bounds: np.ndarray) -> float:
    """The default, or a coarser one where that would need too many pixels."""
    finest = np.sqrt(np.diff(bounds, axis=0).prod() / MAX_PIXELS)
    return default_resolution(max(spacing, finest))
