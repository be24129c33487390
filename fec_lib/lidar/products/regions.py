"""Connected regions of a mask as polygons, whole even where they cross from one block into the next."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from rasterio.features import shapes
from scipy import ndimage

from fec_lib.lidar.products.pixels import Grid

_TRACING = threading.Lock()  # rasterio changes the warning filters while it traces, which threads would undo


@dataclass(frozen=True)
class Region:
    """A polygon along pixel edges, in metres, with a row of `values` for each of its measured pixels.

    It is `cut` if it reaches the edge of its block, and so may go on in the next.
    """

    outline: shapely.Polygon
    values: np.ndarray
    cut: bool = False


def regions_of(mask: np.ndarray, grid: Grid, layers: Sequence[np.ndarray], least_area: float) -> list[Region]:
    """The regions of `mask` of at least `least_area` square metres, and all that are cut.

    Their values come from the rasters `layers`, at the pixels where the first is a number.

    Examples
    --------
    >>> mask = np.pad(np.ones((2, 3), bool), 1)
    >>> (region,) = regions_of(mask, Grid(0.0, 4.0, 1.0, mask.shape), [mask * 7.0], least_area=2)
    >>> region.outline.bounds, region.values.shape, region.cut
    ((1.0, 1.0, 4.0, 3.0), (6, 1), False)
    """
    numbers, count = ndimage.label(mask)
    cut = np.zeros(count + 1, bool)
    cut[np.concatenate([numbers[0], numbers[-1], numbers[:, 0], numbers[:, -1]])] = True
    wanted = cut | (np.bincount(numbers[mask], minlength=count + 1) * grid.pixel**2 >= least_area)
    wanted[0] = False
    mask = wanted[numbers]
    if not mask.any():
        return []
    measured = mask & np.isfinite(layers[0])
    owners = numbers[measured]
    values = np.column_stack([layer[measured] for layer in layers])[np.argsort(owners, kind="stable")]
    by_region = np.split(values, np.bincount(owners, minlength=count + 1).cumsum())
    with _TRACING:
        traced = [(shape, int(number)) for shape, number in shapes(numbers, mask, transform=grid.transform)]
    return [Region(_polygon(shape["coordinates"]), by_region[n].copy(), bool(cut[n])) for shape, n in traced]


def joined(regions: Sequence[Region]) -> list[Region]:
    """Unite the regions of neighbouring blocks that share an edge.

    >>> halves = [Region(shapely.box(x, 0, x + 1, 1), np.array([[x]]), cut=True) for x in (0, 1)]
    >>> [(whole.outline.area, len(whole.values)) for whole in joined(halves)]
    [(2.0, 2)]
    """
    if not regions:
        return []
    outlines = [region.outline for region in regions]
    wholes = shapely.get_parts(shapely.union_all(outlines))
    members: list[list[np.ndarray]] = [[] for _ in wholes]
    for piece, whole in shapely.STRtree(wholes).query(shapely.point_on_surface(outlines), "within").T:
        members[whole].append(regions[piece].values)
    # Without the corners that the blocks' edges left on straight sides, an outline is as if it was never cut.
    return [Region(whole.simplify(0), np.vstack(values)) for whole, values in zip(wholes, members, strict=True)]


def _polygon(rings: list[list[tuple[float, float]]]) -> shapely.Polygon:
    return shapely.Polygon(np.array(rings[0]), [np.array(ring) for ring in rings[1:]])
