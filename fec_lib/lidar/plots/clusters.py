"""Boost-clustering at work: samples in their feature space, with their clusters and weights."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from fec_lib.lidar.boosting import Ensemble
from fec_lib.lidar.classes import merged
from fec_lib.lidar.plots.panels import CLASS_RGB, class_key, dots, legend, panels

_MANY_COLOURS = np.vstack([colormaps[name](np.arange(20)) for name in ("tab20", "tab20b", "tab20c")])
_FEW_COLOURS = _MANY_COLOURS[:20:2]
_SHADES = 12


def feature_space(sample: np.ndarray, names: Sequence[str], clusters: np.ndarray, classes: np.ndarray) -> Figure:
    """The `sample`, (n, len(names)), coloured by its `clusters`, and by the `classes` that it ends up with."""
    x, y, x_name, y_name = _plane_of(sample, names)
    figure, (left, right) = panels(["Clusters", "Classes"], (4.8, 3.8), sharex=True, sharey=True)
    dots(left, x, y, clusters, _palette(clusters))
    dots(right, x, y, merged(classes), CLASS_RGB)
    left.set(xlabel=x_name, ylabel=y_name)
    right.set(xlabel=x_name)
    legend(right, class_key(classes))
    return figure


def weights_over_rounds(sample: np.ndarray, names: Sequence[str], ensemble: Ensemble) -> Figure:
    """The weights that the first, a middle and the last round drew from; with two features, their centres too."""
    x, y, x_name, y_name = _plane_of(sample, names)
    rounds = np.unique(np.linspace(0, len(ensemble.losses) - 1, 3).round().astype(int))
    titles = [f"Round {t + 1}: pseudo-loss {ensemble.losses[t]:.2f}" for t in rounds]
    figure, grid = panels(titles, (3.5, 3.3), columns=3, sharex=True, sharey=True)
    relative = ensemble.weights * len(sample)
    scale = LogNorm(relative.min() / 1.01, relative.max() * 1.01)
    shades = colormaps["plasma"].resampled(_SHADES)
    for axes, t in zip(grid, rounds, strict=True):
        shade = np.asarray(_SHADES * scale(relative[t])).astype(int)
        dots(axes, x, y, shade, shades(np.arange(_SHADES)))
        if len(names) == 2:
            axes.plot(ensemble.centres[t, :, 0], ensemble.centres[t, :, 1], "kx")
        axes.set_xlabel(x_name)
    grid[0].set_ylabel(y_name)
    ticks = np.geomspace(relative.min(), relative.max(), 4)
    figure.colorbar(
        ScalarMappable(scale, shades), ax=grid, label="weight, 1 = even", ticks=ticks, format="%.2f"
    ).minorticks_off()
    return figure


def partitions(drawings: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> Figure:
    """A panel for each of `drawings`, by its title: points in the plane, and the cluster of each."""
    figure, grid = panels(list(drawings), (3.2, 2.7), columns=3)
    for axes, (points, clusters) in zip(grid, drawings.values(), strict=True):
        dots(axes, points[:, 0], points[:, 1], clusters, _palette(clusters))
        axes.set(xticks=[], yticks=[], aspect="equal")
    return figure


def _palette(clusters: np.ndarray) -> np.ndarray:
    return _FEW_COLOURS if clusters.max() < len(_FEW_COLOURS) else _MANY_COLOURS


def _plane_of(rows: np.ndarray, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray, str, str]:
    """Two features as they are, or more by their two principal components."""
    if len(names) == 2:
        return rows[:, 0], rows[:, 1], f"{names[0]} (scaled)", f"{names[1]} (scaled)"
    centred = rows - rows.mean(axis=0, dtype=float)
    first, second = np.linalg.svd(centred, full_matrices=False)[2][:2]
    return centred @ first, centred @ second, "first principal component", "second principal component"
