"""The shaded map of a survey, drawn from the files that `fec-study map` writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import geopandas as gpd
import matplotlib.pyplot as plt
import numpy as np
import rasterio
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LightSource, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fec_lib.lidar.plots.maps import scale_bar

_MOST_PIXELS = 1200  # along a side: about what a page shows
_WIDTH, _TALLEST = 10.0, 9.0  # inches
_WIDEST_WITH_TREES = 600.0  # metres; on a larger map, a mark for each tree would hide the canopy
_WIDEST_WITH_OUTLINES = 2500.0  # metres; on a larger map, houses are smaller than their outlines are thick
_NO_DATA = "#ffffff"
_OUTLINE, _TREE_TOP = "#2b0b00", "#0b3d1a"
# A name, its LAS classes, and a colour that is pale enough to take the shading
_KEY = [
    ("other", range(1, 256), "#b9b9d0"),
    ("ground", [2], "#efe3c8"),
    ("low plants", [3, 4], "#cfe3ae"),
    ("trees", [5], "#74b06f"),
    ("buildings", [6], "#f0935c"),
    ("water", [9], "#9ccbea"),
    ("bridges", [17], "#bdbdbd"),
]


def shaded_map(folder: Path, to_metres: Sequence[float], marks: Mapping[str, Sequence[float]]) -> Figure:
    """The surface, lit from the north-west and coloured by class, with the buildings' outlines and the trees' tops.

    Parameters
    ----------
    folder : Path
        Holds dsm.tif, labels.tif and objects.gpkg.
    to_metres : three floats
        The factors from the files' x, y and z to true metres.
    marks : dict
        Short texts, each with the (x, y) at which to put it.
    """
    surface, extent = _read(folder / "dsm.tif")
    classes, _ = _read(folder / "labels.tif")
    palette, names = np.tile(to_rgb(_NO_DATA), (256, 1)), np.full(256, "no data", object)
    for name, codes, colour in _KEY:
        palette[codes], names[codes] = to_rgb(colour), name
    light = 0.35 + 0.8 * _hillshade(surface, extent, to_metres)
    picture = np.where(classes[..., None] > 0, (palette[classes] * light[..., None]).clip(0, 1), palette[0])

    figure, axes = _map_axes(extent, to_metres)
    axes.imshow((255 * picture).astype(np.uint8), extent=extent)
    present = set(names[np.unique(classes)])
    key: list[Patch | Line2D] = [Patch(color=colour, label=name) for name, _, colour in _KEY if name in present]
    if np.mean(classes == 0) > 0.02:
        key.append(Patch(facecolor=_NO_DATA, edgecolor="grey", label="no data"))
    metres_across = max(extent[1] - extent[0], extent[3] - extent[2]) * to_metres[0]
    if metres_across <= _WIDEST_WITH_OUTLINES:
        outlines = gpd.read_file(folder / "objects.gpkg", layer="buildings", columns=[]).geometry.to_numpy()
        rings = [shapely.get_coordinates(ring) for ring in shapely.get_rings(outlines)]
        axes.add_collection(LineCollection(rings, colors=_OUTLINE, linewidths=np.clip(250 / metres_across, 0.25, 1.2)))
    if metres_across <= _WIDEST_WITH_TREES:
        tops = gpd.read_file(folder / "objects.gpkg", layer="trees", columns=[]).geometry
        if len(tops):
            size = np.clip(600 / metres_across, 2, 4)
            key += axes.plot(
                tops.x, tops.y, "o", color="white", mec=_TREE_TOP, mew=0.5, markersize=size, label="tree tops"
            )
    for text, (x, y) in marks.items():
        circle = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "alpha": 0.85, "linewidth": 0.8}
        axes.text(x, y, text, ha="center", va="center", fontsize=9, bbox=circle)
    figure.legend(handles=key, loc="outside lower center", ncols=len(key), frameon=False, columnspacing=1.2)
    return figure


def terrain_map(folder: Path, to_metres: Sequence[float], unit: str) -> Figure:
    """The terrain in `folder`'s dtm.tif, shaded, and coloured by its elevation in the files' `unit`."""
    terrain, extent = _read(folder / "dtm.tif")
    low, high = np.nanpercentile(terrain, [0.5, 99.5])
    scale = plt.cm.ScalarMappable(plt.Normalize(low, max(high, low + 1)), "summer")
    picture = scale.to_rgba(terrain)[..., :3] * (0.3 + 0.85 * _hillshade(terrain, extent, to_metres))[..., None]
    picture[np.isnan(terrain)] = to_rgb(_NO_DATA)
    figure, axes = _map_axes(extent, to_metres, 0.75)
    axes.imshow((255 * picture.clip(0, 1)).astype(np.uint8), extent=extent)
    figure.colorbar(scale, ax=axes, shrink=0.6, label=f"{'depth' if to_metres[2] < 0 else 'elevation'} ({unit})")
    return figure


def _read(path: Path) -> tuple[np.ndarray, tuple[float, float, float, float]]:
    with rasterio.open(path) as file:
        shrink = max(max(file.shape) / _MOST_PIXELS, 1)
        raster = file.read(1, out_shape=tuple(max(round(side / shrink), 2) for side in file.shape))
        return raster, (file.bounds.left, file.bounds.right, file.bounds.bottom, file.bounds.top)


def _hillshade(raster: np.ndarray, extent: Sequence[float], to_metres: Sequence[float]) -> np.ndarray:
    """From 0 to 1. matplotlib's own stretches the contrast, which would make mountains of a flat lawn."""
    pixel = (extent[1] - extent[0]) * to_metres[0] / raster.shape[1]
    southward, eastward = np.nan_to_num(np.gradient(raster * to_metres[2], pixel))
    east, north, up = LightSource(azdeg=315, altdeg=45).direction
    return ((up - eastward * east + southward * north) / np.sqrt(1 + eastward**2 + southward**2)).clip(0, 1)


def _map_axes(extent: Sequence[float], to_metres: Sequence[float], size: float = 1.0) -> tuple[Figure, Axes]:
    west, east, south, north = extent
    height = np.clip(0.92 * _WIDTH * (north - south) / (east - west), 2, _TALLEST)
    figure, axes = plt.subplots(figsize=(size * _WIDTH, size * height + 0.7), layout="compressed")
    axes.set(xlim=(west, east), ylim=(south, north))
    axes.ticklabel_format(useOffset=False, style="plain")
    axes.locator_params(nbins=4)
    axes.tick_params(labelsize=8)
    axes.grid(False)
    scale_bar(axes, extent, to_metres[0])
    return figure, axes
