"""The LiDAR study's figures. Maps have the file's own coordinates, north up, and a scale bar."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, LogNorm, to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from fec_lib.lidar.boosting import Ensemble
from fec_lib.lidar.classes import BUILDING, COLOURS, GROUND, NAMES, OTHER, VEGETATION, merged
from fec_lib.lidar.io.las import Tile
from fec_lib.lidar.io.rasters import TopView
from fec_lib.lidar.io.units import unit_name

_CLASS_KEY = {name: COLOURS[code] for code, name in NAMES.items()}
_CLASS_RGB = np.array([to_rgb(COLOURS.get(code, "white")) for code in range(BUILDING + 1)])
_PLAIN = "#e4e4e4"


def value_maps(view: TopView, rasters: Mapping[str, np.ndarray]) -> Figure:
    """One map per raster, each with its own colour bar. Grey is where there is no value."""
    figure, panels = _map_panels(view, list(rasters))
    for axes, raster in zip(panels, rasters.values(), strict=True):
        low, high = np.nanpercentile(raster, [0.5, 99.5]) if np.isfinite(raster).any() else (0, 1)
        axes.set_facecolor(_PLAIN)
        figure.colorbar(axes.imshow(raster, extent=view.extent, vmin=low, vmax=high), ax=axes, shrink=0.8)
    return figure


def class_maps(view: TopView, labels: Mapping[str, np.ndarray]) -> Figure:
    """One map per array of LAS classes."""
    return _coloured_maps(view, {title: merged(classes) for title, classes in labels.items()}, _CLASS_RGB, _CLASS_KEY)


def error_maps(view: TopView, reference: np.ndarray, labels: Mapping[str, np.ndarray]) -> Figure:
    """Wrong points in the colour of the label that they were given."""
    truth = merged(reference)
    right = len(_CLASS_RGB)
    shown = {
        title: np.select([truth == OTHER, truth == merged(classes)], [0, right], merged(classes).astype(int))
        for title, classes in labels.items()
    }
    key = {"right": _PLAIN} | {f"wrongly {name}": colour for name, colour in _CLASS_KEY.items()}
    return _coloured_maps(view, shown, np.vstack([_CLASS_RGB, to_rgb(_PLAIN)]), key)


def cross_section(tile: Tile, labels: Mapping[str, np.ndarray], height: np.ndarray) -> Figure:
    """A west-east slice, up to 150 m long, where the last labelling has most of both trees and buildings."""
    (west, south), (east, north) = tile.bounds()
    x, y, z = tile.xyz.T
    width, last = max(2.0, 2 * tile.spacing()), merged(list(labels.values())[-1])
    edges = [west + 150 * np.arange((east - west) // 150 + 2), south + width * np.arange((north - south) // width + 2)]
    trees, roofs, ground = (
        np.histogram2d(x[last == k], y[last == k], edges)[0] for k in (VEGETATION, BUILDING, GROUND)
    )
    score = (trees + 1) * (roofs + 1) * np.sqrt(ground + 1) * (np.histogram2d(x, y, edges)[0] > 0)
    i, j = np.unravel_index(score.argmax(), score.shape)
    rows = np.flatnonzero(
        tile.inside(np.array([[edges[0][i], edges[1][j]], [edges[0][i + 1], edges[1][j + 1]]])) & ~tile.noise
    )
    rows = rows[np.argsort(x[rows])]
    xy_unit, z_unit = tile.units.xy, tile.units.z
    figure, panels = _panels(list(labels), columns=1, size=(10, 2.1), sharex=True, sharey=True)
    for axes, classes in zip(panels, labels.values(), strict=True):
        axes.scatter(x[rows] / xy_unit, z[rows] / z_unit, c=_CLASS_RGB[merged(classes[rows])], s=5, linewidths=0)
        axes.plot(x[rows] / xy_unit, (z - height)[rows] / z_unit, color="black", linewidth=0.4)
        axes.set_ylabel(f"z ({unit_name(z_unit)})")
        axes.ticklabel_format(useOffset=False, style="plain")
    along = (edges[1][j] + width / 2) / xy_unit
    panels[-1].set_xlabel(f"easting ({unit_name(xy_unit)}), in a strip {width:.0f} m wide along northing {along:.0f}")
    _legend(figure, {NAMES[code]: COLOURS[code] for code in np.unique([merged(one[rows]) for one in labels.values()])})
    return figure


def feature_space(sample: np.ndarray, names: Sequence[str], clusters: np.ndarray, classes: np.ndarray) -> Figure:
    """The sample by cluster, and by the class that it ends up with."""
    x, y, x_name, y_name = _plane_of(sample, names)
    figure, panels = _panels(["Clusters", "Classes"], size=(4.8, 3.8), sharex=True, sharey=True)
    panels[0].scatter(x, y, c=[f"C{k}" for k in clusters], s=6, linewidths=0)
    panels[1].scatter(x, y, c=_CLASS_RGB[merged(classes)], s=6, linewidths=0)
    panels[0].set(xlabel=x_name, ylabel=y_name)
    panels[1].set(xlabel=x_name)
    _legend(figure, _CLASS_KEY)
    return figure


def weights_over_rounds(sample: np.ndarray, names: Sequence[str], ensemble: Ensemble) -> Figure:
    """The weights that the first, a middle and the last round drew from, and each round's centres."""
    x, y, x_name, y_name = _plane_of(sample, names)
    rounds = np.unique(np.linspace(0, len(ensemble.losses) - 1, 3).round().astype(int))
    titles = [f"Round {t + 1}: pseudo-loss {ensemble.losses[t]:.2f}" for t in rounds]
    figure, panels = _panels(titles, columns=3, size=(3.5, 3.3), sharex=True, sharey=True)
    relative = ensemble.weights * len(sample)
    scale = LogNorm(relative.min() / 1.01, relative.max() * 1.01)
    for axes, t in zip(panels, rounds, strict=True):
        dots = axes.scatter(x, y, c=relative[t], norm=scale, cmap="plasma", s=6, linewidths=0)
        axes.scatter(*_plane_of(ensemble.centres[t], names)[:2], c="black", marker="x", s=25, linewidths=1)
        axes.set_xlabel(x_name)
    panels[0].set_ylabel(y_name)
    ticks = np.geomspace(relative.min(), relative.max(), 5)
    figure.colorbar(dots, ax=panels, label="weight, 1 = even", ticks=ticks, format="%.2f").minorticks_off()
    return figure


def accuracy_dots(scores: pd.DataFrame) -> Figure:
    """One row per column of `scores`, with a dot per seed and a bar at the mean."""
    figure, axes = plt.subplots(figsize=(8, 1 + 0.38 * scores.shape[1]), layout="constrained")
    for place, (_, column) in enumerate(scores.items()):
        axes.plot(column, np.full(len(column), place), "o", color="C0", alpha=0.45)
        axes.plot(column.mean(), place, "|", color="black", markersize=16)
    axes.set_yticks(range(scores.shape[1]), scores.columns)
    axes.set(xlabel="accuracy (%)", ylim=(scores.shape[1] - 0.5, -0.5))
    return figure


def partitions(panels: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """Points in the plane, coloured by cluster."""
    figure, grid = _panels(list(panels), columns=3, size=(3.2, 2.7))
    for axes, (points, clusters) in zip(grid, panels.values(), strict=True):
        axes.scatter(points[:, 0], points[:, 1], c=[f"C{k}" for k in clusters], s=7, linewidths=0)
        axes.set(xticks=[], yticks=[], aspect="equal")
    return figure


def _plane_of(rows: np.ndarray, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray, str, str]:
    if len(names) == 2:
        return rows[:, 0], rows[:, 1], f"{names[0]} (scaled)", f"{names[1]} (scaled)"
    rows = rows + np.random.default_rng(0).uniform(-1, 1, rows.shape) / 30  # undoes the look of the rounding
    return (
        rows[:, 2] + rows[:, 3] - rows[:, 4],
        rows[:, 0] + rows[:, 1],
        "{2} + {3} - {4}".format(*names),
        "{} + {}".format(*names),
    )


def _panels(titles: list[str], size: tuple[float, float], columns: int = 2, **shared: Any) -> tuple[Figure, list[Axes]]:
    columns = min(columns, len(titles))
    rows = -(-len(titles) // columns)
    figure = plt.figure(figsize=(size[0] * columns, size[1] * rows + 0.4), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for axes in grid[len(titles) :]:
        axes.remove()
    for axes, title in zip(grid, titles, strict=False):
        axes.set_title(title)
    return figure, grid[: len(titles)]


def _map_panels(view: TopView, titles: list[str]) -> tuple[Figure, list[Axes]]:
    west, east, south, north = view.extent
    columns = 3 if len(titles) in (3, 5, 6) else 2
    width = 4.2 if columns == 3 else 5.2
    size = width, 0.5 + 0.75 * width * np.clip((north - south) / (east - west), 0.3, 1.5)
    figure, panels = _panels(titles, size, columns, sharex=True, sharey=True)
    metres = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, (east - west) * view.units.xy * 0.7)[1]
    for axes in panels:
        axes.ticklabel_format(useOffset=False, style="plain")
        axes.locator_params(nbins=3)
        axes.tick_params(labelsize=8)
        axes.grid(False)
        bar = AnchoredSizeBar(
            axes.transData, metres / view.units.xy, f"{metres:g} m", "lower left", size_vertical=(north - south) / 150
        )
        axes.add_artist(bar)
    panels[0].set_ylabel(f"northing ({unit_name(view.units.xy)})")
    panels[-1].set_xlabel(f"easting ({unit_name(view.units.xy)})")
    return figure, panels


def _coloured_maps(view: TopView, codes: Mapping[str, np.ndarray], palette: np.ndarray, key: dict[str, str]) -> Figure:
    figure, panels = _map_panels(view, list(codes))
    for axes, values in zip(panels, codes.values(), strict=True):
        colours = ListedColormap(palette)
        axes.imshow(
            view.of(values), colours, vmin=0, vmax=len(palette) - 1, extent=view.extent, interpolation="nearest"
        )
    _legend(figure, key)
    return figure


def _legend(figure: Figure, key: dict[str, str]) -> None:
    figure.legend([Patch(color=colour) for colour in key.values()], list(key), loc="outside lower left", ncols=len(key))
