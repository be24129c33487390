"""Building footprints: where roofs are seen and the ground is not."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import shapely
from scipy import ndimage

from fec_lib.lidar.classes import BUILDING
from fec_lib.lidar.products.filling import closed
from fec_lib.lidar.products.outlines import regularised
from fec_lib.lidar.products.overview import is_terrain
from fec_lib.lidar.products.pixels import Grid, unpadded
from fec_lib.lidar.products.points import SurveyPoints
from fec_lib.lidar.products.regions import Region, joined, regions_of

FIELDS = {"area_m2": float, "ground_level_m": float, "height_m": float, "confidence": float}

_PIXELS = (0.25, 0.5, 1.0, 2.0, 4.0)  # metres; the first that is as wide as the pulses are apart is used
_BLUR = 0.8  # pulse spacings or pixels: how far a point's vote spreads
_BRIDGED = 2.0  # pulse spacings; gaps between roof points of up to twice this are roof
_SHADOW = 0.3  # of the usual vote; where the open ground gets less, the building blocked the pulses
_EAVES = 0.3  # metres by which a roof usually overhangs its walls
_OPEN_HEIGHT = 1.5  # metres; any return from lower down shows that a place is open
_MARGIN = 12  # pixels; further than a vote spreads
_LEAST_AREA = 4.0  # square metres: a garden shed
_LEAST_PULSES = 4  # on a roof; fewer cannot show one
_LEAST_COURTYARD = 6.0  # square metres; a smaller hole is a skylight, or a tree over the roof
_TOLERANCE = 1.5  # pulse spacings; smaller bumps in a wall come from where the pulses happened to fall
_LEAST_TOLERANCE = 0.5  # metres; smaller ones are gutters and window sills
_ROOF_QUANTILE = 0.9  # of the roof's heights is the building's, which leaves out chimneys and aerials


def buildings_of(survey: SurveyPoints) -> list[dict[str, Any]]:
    """A row for each building, with its `geometry` in metres and the `FIELDS`. Houses that touch are one building.

    Examples
    --------
    >>> from fec_lib.lidar.io.las import tile_from_arrays
    >>> from fec_lib.lidar.products.points import park
    >>> x, y = np.mgrid[0.25:30:0.5, 0.25:30:0.5].reshape(2, -1)
    >>> height = 6.0 * ((abs(x - 15) < 5) & (abs(y - 15) < 4))
    >>> tile = tile_from_arrays(np.column_stack([x, y, 100 + height]), None, None)
    >>> (house,) = buildings_of(SurveyPoints([park(tile, np.where(height, 6, 2), height)]))
    >>> round(house["area_m2"], -1), house["ground_level_m"], house["height_m"]
    (80.0, 100.0, 6.0)
    """
    return [row for part in survey.by_density() for row in _buildings_at_one_density(part)]


def _buildings_at_one_density(survey: SurveyPoints) -> list[dict[str, Any]]:
    spacing = survey.spacing()
    pixel = next((size for size in _PIXELS if size >= 0.7 * spacing), _PIXELS[-1])
    rows, pieces = [], []
    for whole, cut in survey.each(partial(_block_buildings, spacing), survey.windows(pixel, _MARGIN)):
        rows += whole
        pieces += cut
    return rows + _described(joined(pieces), spacing)


def _block_buildings(spacing: float, points: np.ndarray, grid: Grid) -> tuple[list[dict[str, Any]], list[Region]]:
    """The buildings that lie wholly in a block, and the pieces of those that do not."""
    on_roof = points["label"] == BUILDING
    if not on_roof.any():
        return [], []
    index = grid.index(points["x"], points["y"])
    in_the_open = ~on_roof & (is_terrain(points) | (points["height"] < _OPEN_HEIGHT))
    mask = _built(grid.total(index[on_roof]) > 0, grid.total(index[in_the_open]) > 0, grid.pixel, spacing)

    roofs, index = points[on_roof], index[on_roof]
    ground_level = grid.mean(index, roofs["z"] - np.nan_to_num(roofs["height"]))
    layers = ground_level, grid.highest(index, roofs["z"]), grid.mean(index, roofs["confidence"])
    core = [unpadded(raster, _MARGIN) for raster in (mask, *layers)]
    regions = regions_of(core[0], grid.padded(-_MARGIN), core[1:], _LEAST_AREA)
    whole = _described([region for region in regions if not region.cut], spacing)
    return whole, [region for region in regions if region.cut]


def _built(roof: np.ndarray, open_ground: np.ndarray, pixel: float, spacing: float) -> np.ndarray:
    """Which pixels are within walls, from those that have points on a roof and in the open."""
    # Ground that is seen under a roof outvotes it, so the outline follows the walls rather than the eaves.
    blur = partial(ndimage.gaussian_filter, sigma=_BLUR * max(spacing / pixel, 1), output=np.float32, truncate=3)
    votes_for, votes_against = blur(roof & ~open_ground), blur(open_ground)
    # In a building's shadow nothing votes against it, so it may not reach beyond its outermost points.
    between_roof_points = closed(roof, int(np.ceil(_BRIDGED * spacing / pixel)))
    # Nor is the ground under the eaves seen there, so their usual width comes off.
    usual_vote = 1 - np.exp(-((pixel / spacing) ** 2))  # the chance that a pixel has a pulse
    shadow = ~between_roof_points & (votes_against < _SHADOW * usual_vote)
    eaves = ndimage.maximum_filter(shadow, 2 * int(_EAVES / pixel) + 1)
    return between_roof_points & (votes_for >= votes_against) & ~eaves


def _described(regions: Sequence[Region], spacing: float) -> list[dict[str, Any]]:
    rows = []
    for region in regions:
        if region.outline.area < _LEAST_AREA or len(region.values) < _LEAST_PULSES:
            continue
        courtyards = [ring for ring in region.outline.interiors if shapely.Polygon(ring).area >= _LEAST_COURTYARD]
        outline = regularised(
            shapely.Polygon(region.outline.exterior, courtyards), max(_LEAST_TOLERANCE, _TOLERANCE * spacing)
        )
        ground, roof, confidence = np.sort(region.values, axis=0).T.astype(float)
        ground_level, top = ground[len(ground) // 2], roof[int(_ROOF_QUANTILE * len(roof))]
        values = outline.area, ground_level, top - ground_level, confidence.mean()
        rows.append({"geometry": outline} | {name: round(float(v), 2) for name, v in zip(FIELDS, values, strict=True)})
    return rows
