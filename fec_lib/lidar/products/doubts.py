"""Places worth a second look: where we confidently differ from the input's classes, and where we are least sure."""

from collections import defaultdict
from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np

from fec_lib.lidar.classes import BUILDING, NAMES, OTHER, SCORED, merged
from fec_lib.lidar.products.elevation import default_resolution
from fec_lib.lidar.products.pixels import Grid
from fec_lib.lidar.products.points import SurveyPoints
from fec_lib.lidar.products.regions import Region, joined, regions_of

FIELDS = {"rank": int, "input_class": str, "our_class": str, "area_m2": float, "points": int, "confidence": float}
SQUARE = 16.0  # metres; the side of an uncertain place: a house with its garden

_FINEST_PIXEL = 1.0  # metres
_CONFIDENT = 0.8
_LEAST_SHARE = 0.5  # of a pixel's points must differ
_LEAST_AREA = 4.0  # square metres; less is the fringe of a roof or a crown
_LEAST_POINTS = 5
_LEAST_FULLNESS = 0.25  # of a square's usual points; emptier ones lie on the survey's edge


def disagreements_of(survey: SurveyPoints, given_classes: Collection[int]) -> list[dict[str, Any]]:
    """Rows with a `geometry` in metres and the `FIELDS`, ranked by area times confidence. Either side may be right.

    Parameters
    ----------
    survey : SurveyPoints
    given_classes : collection of int
        The classes that the input uses. An unassigned point differs from ours only if ours is one of them: a
        delivery without buildings does not claim that there are none.
    """
    used = set(merged(np.array(list(given_classes), int)).tolist()) & SCORED.keys()
    pairs = [(given, ours) for given in used for ours in NAMES if ours != given] + [(OTHER, ours) for ours in used]
    pixel = max(_FINEST_PIXEL, default_resolution(1.2 * survey.spacing()))
    found: dict[tuple[int, int], list[Region]] = defaultdict(list)
    for block in survey.each(partial(_block_disagreements, pairs), survey.windows(pixel)):
        for pair, regions in block.items():
            found[pair] += regions
    rows: list[dict[str, Any]] = []
    for (given, ours), regions in sorted(found.items()):
        whole = [region for region in regions if not region.cut] + joined([region for region in regions if region.cut])
        for region in whole:
            points, confidence = region.values.sum(axis=0, dtype=float)
            if region.outline.area >= _LEAST_AREA and points >= _LEAST_POINTS:
                names = "unassigned" if given == OTHER else NAMES[given], NAMES[ours]
                values = 0, *names, region.outline.area, int(points), round(confidence / points, 2)
                rows.append(dict(zip(FIELDS, values, strict=True), geometry=region.outline))
    rows.sort(key=lambda row: -row["area_m2"] * row["confidence"])
    return [row | {"rank": rank} for rank, row in enumerate(rows, start=1)]


def least_certain(survey: SurveyPoints, count: int) -> np.ndarray:
    """The `count` squares of `SQUARE` metres with the lowest mean confidence, as their mean x, y and confidence."""
    counts, *sums = np.hstack(list(survey.each(_block_confidence, survey.windows(SQUARE))))
    squares = (sums / counts).T[counts >= _LEAST_FULLNESS * np.median(counts)]
    return squares[np.argsort(squares[:, 2], kind="stable")[:count]]


def _block_disagreements(
    pairs: list[tuple[int, int]], points: np.ndarray, grid: Grid
) -> dict[tuple[int, int], list[Region]]:
    index = grid.index(points["x"], points["y"])
    compared = points["given"] <= BUILDING  # we have no word for water, rails and the like
    everyone = grid.total(index[compared])
    given, ours = merged(points["given"]), merged(points["label"])
    differing = np.flatnonzero(compared & (given != ours) & (points["confidence"] >= _CONFIDENT))
    found = {}
    for pair in pairs:
        rows = differing[(given[differing] == pair[0]) & (ours[differing] == pair[1])]
        if len(rows):
            layers = grid.total(index[rows]), grid.total(index[rows], points["confidence"][rows])
            found[pair] = regions_of(layers[0] > _LEAST_SHARE * everyone, grid, layers, _LEAST_AREA)
    return found


def _block_confidence(points: np.ndarray, grid: Grid) -> np.ndarray:
    index = grid.index(points["x"], points["y"])
    counts = np.bincount(index)
    sums = [np.bincount(index, points[name]) for name in ("x", "y", "confidence")]
    return np.array([counts, *sums])[:, counts > 0]
