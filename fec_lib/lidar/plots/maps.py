"""Maps of one tile, in the file's own coordinates, north up, with a scale bar beneath."""

from __future__ import annotations  # or `help` would fail on names that are imported only for typing

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import ScaledTranslation
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from fec_lib.lidar.classes import COLOURS, NAMES, OTHER, merged
from fec_lib.lidar.plots.panels import CLASS_RGB, class_key, legend, panels

if TYPE_CHECKING:  # it loads numba, which a page that wants only the scale bar can do without
    from fec_lib.lidar.products.top_view import TopView

_PLAIN = "#e4e4e4"
_PAGE_WIDTH = 10.4  # inches
_UNDER_TICKS = 0.27  # inches
_ASPECTS = (0.3, 1.5)  # a panel's least and greatest height over width


def value_maps(view: TopView, rasters: Mapping[str, np.ndarray]) -> Figure:
    """One map for each of `rasters`, by its title, with its own colour bar. Grey is where there is no value."""
    figure, grid = _map_panels(view, list(rasters), columns=2)
    for axes, raster in zip(grid, rasters.values(), strict=True):
        low, high = np.nanpercentile(raster, [0.5, 99.5]) if np.isfinite(raster).any() else (0, 1)
        axes.set_facecolor(_PLAIN)
        image = axes.imshow(raster, extent=view.extent, vmin=low, vmax=high, interpolation="none")
        figure.colorbar(image, ax=axes, shrink=0.8, ticks=MaxNLocator(4))
    return figure


def feature_maps(view: TopView, features: np.ndarray, names: Sequence[str]) -> Figure:
    """A small map of each column of `features`, (points, len(names)), on one scale from 0 to 1."""
    figure, grid = _map_panels(view, names, columns=4, coordinates=False)
    for axes, column in zip(grid, features.T, strict=True):
        axes.set_facecolor(_PLAIN)
        image = axes.imshow(view.of(column), extent=view.extent, vmin=0, vmax=1, interpolation="none")
    figure.colorbar(image, ax=grid, shrink=0.6, fraction=0.03, pad=0.02)
    return figure


def class_maps(view: TopView, labels: Mapping[str, np.ndarray]) -> Figure:
    """One map for each array of LAS classes in `labels`, by its title."""
    rasters = {title: view.of(merged(classes)) for title, classes in labels.items()}
    return _coloured_maps(view, rasters, CLASS_RGB, class_key(*labels.values()))


def error_maps(view: TopView, reference: np.ndarray, labels: Mapping[str, np.ndarray]) -> Figure:
    """For each of `labels`, the points that differ from `reference`, in the colour of what they were taken for."""
    truth, unscored, right = merged(reference), 0, len(CLASS_RGB)
    rasters = {}
    for title, classes in labels.items():
        given = merged(classes).astype(int)
        rasters[title] = view.of(np.select([truth == OTHER, truth == given], [unscored, right], given))
    key = {"right": _PLAIN} | {f"wrongly {name}": COLOURS[code] for code, name in NAMES.items()}
    return _coloured_maps(view, rasters, np.vstack([CLASS_RGB, to_rgb(_PLAIN)]), key)


def _coloured_maps(view: TopView, codes: Mapping[str, np.ndarray], palette: np.ndarray, key: dict[str, str]) -> Figure:
    figure, grid = _map_panels(view, list(codes), columns=3 if len(codes) in (3, 5, 6) else 2)
    colours = ListedColormap(palette)
    for axes, raster in zip(grid, codes.values(), strict=True):
        axes.imshow(raster, colours, vmin=0, vmax=len(palette) - 1, extent=view.extent, interpolation="none")
    legend(figure, key)
    return figure


def _map_panels(
    view: TopView, titles: Sequence[str], columns: int, coordinates: bool = True
) -> tuple[Figure, list[Axes]]:
    """Panels of one extent. Only the first has coordinates, and only the last a scale bar."""
    west, east, south, north = view.extent
    width = _PAGE_WIDTH / max(2, min(columns, len(titles)))
    height = 0.5 + 0.8 * width * np.clip((north - south) / (east - west), *_ASPECTS)
    figure, grid = panels(titles, (width, height), columns)
    for axes in grid:
        axes.spines[:].set_visible(False)
        if axes is grid[0] and coordinates:
            axes.ticklabel_format(useOffset=False, style="plain")
            axes.locator_params(nbins=3)
            axes.tick_params(labelsize=8)
        else:
            axes.xaxis.set_visible(False)
            axes.yaxis.set_visible(False)
    scale_bar(grid[-1], view.extent, view.units.to_metres[0])
    return figure, grid


def scale_bar(axes: Axes, extent: Sequence[float], to_metres: float) -> None:
    """A bar in metres under the left corner of a map whose `extent` is in units of `to_metres`, clear of its ticks."""
    west, east, south, north = extent
    metres = MaxNLocator(3, steps=[1, 2, 5, 10]).tick_values(0, (east - west) * to_metres * 0.7)[1]
    has_ticks = axes.xaxis.get_visible() and len(axes.get_xticks()) > 0
    drop = ScaledTranslation(0, -_UNDER_TICKS if has_ticks else 0, axes.figure.dpi_scale_trans)
    beneath = {"bbox_to_anchor": (0, 0), "bbox_transform": axes.transAxes + drop, "frameon": False, "borderpad": 0}
    thickness = (north - south) / 150
    bar = AnchoredSizeBar(
        axes.transData, metres / to_metres, f"{metres:g} m", "upper left", size_vertical=thickness, pad=0.4, **beneath
    )
    axes.add_artist(bar).set_clip_on(False)
