"""A slice through a tile, which shows what a map hides: walls, and the ground under trees."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from fec_lib.lidar.classes import BUILDING, GROUND, OTHER, VEGETATION, merged
from fec_lib.lidar.io.tile import Tile
from fec_lib.lidar.plots.panels import CLASS_RGB, class_key, dots, legend, panels

_LENGTH = 150.0  # metres; at this length a house is still seen in detail
_NARROWEST = 2.0  # metres


def cross_section(tile: Tile, labels: Mapping[str, np.ndarray], height: np.ndarray) -> Figure:
    """A west-east slice, where the last labelling has most of both trees and buildings.

    Parameters
    ----------
    tile : Tile
    labels : dict
        An array of LAS classes for each panel, by its title.
    height : ndarray
        Each point's height above the terrain, which is drawn as a line.
    """
    width = max(_NARROWEST, 2 * tile.spacing())
    rows = _richest_strip(tile, merged(list(labels.values())[-1]), width)
    x, y, z = tile.xyz[rows].T
    along = x - x.min()

    figure, grid = panels(list(labels), (10, 2.1), columns=1, sharex=True, sharey=True)
    for axes, classes in zip(grid, labels.values(), strict=True):
        dots(axes, along, z, merged(classes[rows]), CLASS_RGB)
        axes.plot(along, z - height[rows], color="black", linewidth=0.4)
        axes.set_ylabel("z (m)")
    east, north = (x.min(), np.median(y)) / tile.units.to_metres[:2]
    grid[-1].set_xlabel(f"metres east of ({east:.0f}, {north:.0f}), in a strip {width:.0f} m wide")
    legend(figure, class_key(*(classes[rows] for classes in labels.values())))
    return figure


def _richest_strip(tile: Tile, classes: np.ndarray, width: float) -> np.ndarray:
    """The rows of its points, from west to east."""
    bounds = tile.bounds()
    inside = tile.inside(bounds)
    rows = np.flatnonzero(inside & ~tile.ignored if (inside & ~tile.ignored).any() else inside)
    column, line = ((tile.xyz[rows, :2] - bounds[0]) / (_LENGTH, width)).astype(int).T
    strip = line * (column.max() + 1) + column
    codes = VEGETATION, BUILDING, GROUND, OTHER
    trees, roofs, ground, others = (np.bincount(strip, classes[rows] == code) + 1 for code in codes)
    richness = trees * roofs * np.sqrt(ground * others) * (np.bincount(strip) > 0)
    rows = rows[strip == richness.argmax()]
    return rows[np.argsort(tile.xyz[rows, 0])]
