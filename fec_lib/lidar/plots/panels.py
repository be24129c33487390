"""What the figures share: grids of panels, the classes' colours, and legends."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fec_lib.lidar.classes import BUILDING, COLOURS, NAMES, merged

CLASS_RGB = np.array([to_rgb(COLOURS.get(code, "white")) for code in range(BUILDING + 1)])
_LEGEND_DROP = 34  # typographic points under a panel: past its ticks and its label


def panels(
    titles: Sequence[str], size: tuple[float, float], columns: int = 2, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """A figure with a titled panel of `size` inches for each of `titles`. `shared` goes to `Figure.subplots`."""
    columns = min(columns, len(titles))
    rows = -(-len(titles) // columns)
    figure = plt.figure(figsize=(size[0] * columns, size[1] * rows + 0.4), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for axes in grid[len(titles) :]:
        axes.remove()
    for axes, title in zip(grid, titles, strict=False):
        axes.locator_params(nbins=4)
        axes.set_title(title, y=1)  # a fixed place spares matplotlib a search for one
    return figure, grid[: len(titles)]


def dots(axes: Axes, x: np.ndarray, y: np.ndarray, codes: np.ndarray, palette: np.ndarray) -> None:
    """A scatter plot in which `codes` pick colours from `palette`. Colour by colour, it draws several times as fast."""
    codes = codes % len(palette)
    for code in np.unique(codes):
        own = codes == code
        axes.plot(x[own], y[own], ".", color=palette[code], markersize=5, markeredgewidth=0, rasterized=True)


def class_key(*labels: np.ndarray) -> dict[str, str]:
    """The name and colour of each class that occurs in any of `labels`."""
    return {name: COLOURS[code] for code, name in NAMES.items() if any((merged(one) == code).any() for one in labels)}


def legend(under: Figure | Axes, key: Mapping[str, str]) -> None:
    """A row of coloured patches, under the panel that it explains, or under the figure if it explains them all."""
    handles = [Patch(color=colour, label=name) for name, colour in key.items()]
    style: dict[str, Any] = {"handles": handles, "ncols": max(len(key), 1), "frameon": False, "columnspacing": 1.2}
    if isinstance(under, Figure):
        under.legend(loc="outside lower center", **style)
    else:
        drop = _LEGEND_DROP / plt.rcParams["font.size"]
        under.legend(loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=drop, handlelength=1, **style)
