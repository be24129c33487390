"""Single trees: the peaks of the canopy, each with the crown that drains away from it."""

from functools import partial
from typing import Any

import numpy as np
import shapely
from scipy import ndimage
from skimage.segmentation import watershed

from fec_lib.lidar.products.elevation import CANOPY_HEIGHT, canopy, default_resolution
from fec_lib.lidar.products.pixels import Grid
from fec_lib.lidar.products.points import SurveyPoints

FIELDS = {"height_m": float, "crown_diameter_m": float, "crown_area_m2": float}

_PIXELS_PER_SPACING = 1.5  # finer than the rasters' default, so that a small crown still spans several pixels
_LEAST_HEIGHT = 3.0  # metres; lower peaks are shrubs and hedges
_LEAST_CROWN = 3.0  # square metres; smaller ones are poles, or bits of a wall
_BLUR = 0.3  # metres; smooths twigs away
_WINDOW = 0.5  # metres; a peak is the highest place this far around
_REACH, _REACH_PER_METRE = 1.0, 0.2  # a top claims the peaks within 1 m plus 20% of its height: tall trees are wide
_CROWN_BASE = 0.4  # of a tree's height; lower leaves beside it are undergrowth
_MARGIN = 20.0  # metres; the widest crown's radius


def trees_of(survey: SurveyPoints) -> list[dict[str, Any]]:
    """A row for each tree whose top is seen from above, with that top as `geometry` in metres, and the `FIELDS`.

    Examples
    --------
    >>> from fec_lib.lidar.io.las import tile_from_arrays
    >>> from fec_lib.lidar.products.points import park
    >>> x, y = np.mgrid[0.25:30:0.5, 0.25:30:0.5].reshape(2, -1)
    >>> out = np.hypot(x - 15.25, y - 15.25)
    >>> height = np.where(out < 4, 12 - out, 0)
    >>> tile = tile_from_arrays(np.column_stack([x, y, height]), None, None)
    >>> (tree,) = trees_of(SurveyPoints([park(tile, np.where(height, 5, 2), height)]))
    >>> tree["height_m"], round(tree["crown_diameter_m"])
    (12.0, 8)
    """
    return [row for part in survey.by_density() for row in _trees_at_one_density(part)]


def _trees_at_one_density(survey: SurveyPoints) -> list[dict[str, Any]]:
    spacing = survey.spacing()
    pixel = default_resolution(spacing / _PIXELS_PER_SPACING)
    margin = int(np.ceil(_MARGIN / pixel))
    found = np.hstack(list(survey.each(partial(_block_trees, spacing, margin), survey.windows(pixel, margin))))
    x, y, height, area = found
    values = np.round([height, 2 * np.sqrt(area / np.pi), area], 2).T.tolist()
    return [
        dict(zip(FIELDS, row, strict=True), geometry=top) for top, row in zip(shapely.points(x, y), values, strict=True)
    ]


def _block_trees(spacing: float, margin: int, points: np.ndarray, grid: Grid) -> np.ndarray:
    """The x, y, height and crown area of the trees whose tops are in the block's core, (4, trees)."""
    heights = canopy(points, grid.index(points["x"], points["y"]), np.nan_to_num(points["height"]), grid, spacing)
    leafy = heights >= CANOPY_HEIGHT
    # Only leaves are averaged, or every crown would sink towards its edge and a small one beside a large one vanish.
    blur = partial(ndimage.gaussian_filter, sigma=_BLUR / grid.pixel, output=np.float32)
    smooth = np.divide(blur(heights * leafy), blur(leafy), out=np.zeros_like(heights), where=leafy)
    rows, columns = _peaks(smooth, grid.pixel)
    if not len(rows):
        return np.empty((4, 0))

    markers = np.zeros(grid.shape, np.int32)
    markers[rows, columns] = np.arange(1, len(rows) + 1)
    crowns = watershed(-smooth, markers, mask=leafy)[leafy]
    tallest = np.zeros(len(rows) + 1, np.float32)
    np.maximum.at(tallest, crowns, heights[leafy])
    area = np.bincount(crowns, heights[leafy] >= _CROWN_BASE * tallest[crowns])[1:] * grid.pixel**2
    in_core = (
        (np.minimum(rows, columns) >= margin) & (rows < grid.shape[0] - margin) & (columns < grid.shape[1] - margin)
    )
    return np.array([*grid.centres(rows, columns), tallest[1:], area])[:, in_core & (area >= _LEAST_CROWN)]


def _peaks(smooth: np.ndarray, pixel: float) -> tuple[np.ndarray, np.ndarray]:
    """The local maxima, without those that are boughs: a higher peak is nearer than its crown is wide."""
    window = 2 * max(round(_WINDOW / pixel), 1) + 1
    rows, columns = np.nonzero((smooth >= _LEAST_HEIGHT) & (smooth == ndimage.maximum_filter(smooth, window)))
    order = np.argsort(-smooth[rows, columns], kind="stable")
    rows, columns = rows[order], columns[order]
    places = shapely.points(columns * pixel, rows * pixel)
    reach = np.minimum(_REACH + _REACH_PER_METRE * smooth[rows, columns], _MARGIN / 2)
    peak, near = shapely.STRtree(places).query(places, "dwithin", reach)
    is_top = np.ones(len(rows), bool)
    is_top[near[near > peak]] = False  # they are in order of height
    return rows[is_top], columns[is_top]
