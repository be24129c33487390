"""Charts of how clusters grow, how they score, and how well the classifier does."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from fec_lib.scenes.plots.sheets import short

MOST_CLASSES = 70


def histograms(groups: Mapping[str, np.ndarray], x: str, y: str, limit: float | None = None) -> Figure:
    """Stacked counts or, around a `limit`, outlines on a logarithmic scale."""
    figure, axes = _chart(3, xlabel=x, ylabel=y)
    style: Any = {"stacked": True} if limit is None else {"histtype": "step", "log": True, "linewidth": 1.5}
    axes.hist(list(groups.values()), 50, label=list(groups), **style)
    if limit is not None:
        axes.axvline(limit, color="black", linestyle="--", label="radius of the ball")
    axes.legend(frameon=False)
    return figure


def growth_in_the_plane(points: np.ndarray, steps: Sequence[np.ndarray]) -> Figure:
    """A panel for each step of growth, with the members so far, their centre and their ball."""
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    for step, axes in enumerate(figure.subplots(1, len(steps), sharex=True, sharey=True, squeeze=False)[0]):
        _members(axes, points, steps[: step + 1])
        members = points[np.concatenate(steps[: step + 1])]
        centre = members.mean(0)
        axes.add_patch(Circle(centre, np.linalg.norm(members - centre, axis=1).max(), fill=False, linestyle="--"))
        axes.scatter(*centre, marker="+", color="black", s=90, label="centre", zorder=3)
        axes.set(aspect="equal", xticks=[], yticks=[], title=f"After round {step}" if step else "The seed")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def growth_by_distance(vectors: np.ndarray, steps: Sequence[np.ndarray]) -> Figure:
    """The paper's Figure 3 (b), by true distances: from the seed, and from the centre after the first round."""
    centres = [vectors[np.concatenate(steps[:count])].mean(0) for count in (1, 2)]
    points = np.stack([np.linalg.norm(vectors - centre, axis=1) for centre in centres], axis=1)
    figure, axes = _chart(4, xlabel="distance from the seed", ylabel="distance from the centre after round 1")
    _members(axes, points, steps[:5])
    axes.legend(frameon=False)
    return figure


def accuracy_and_variance(clusters: pd.DataFrame, kept: Mapping[str, pd.DataFrame]) -> Figure:
    """Clusters by the two terms of Equation 1, with those among them that each rule keeps."""
    figure, axes = _chart(4, xlabel="variance of the hits per photo, σ²", ylabel="accuracy, p / n")
    axes.scatter(clusters.variance, clusters.accuracy, s=10, color="#bbbbbb", label="all clusters")
    for (rule, best), marker in zip(kept.items(), "+x"):
        marked = clusters[clusters.index.isin(best.index)]
        axes.scatter(marked.variance, marked.accuracy, marker=marker, label=f"kept by {rule}")
    axes.set_xscale("log" if clusters.variance.min() > 0 else "linear")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def coverage(found: np.ndarray) -> Figure:
    """[parts, photos]: how well each of a class's parts finds each of its photos."""
    figure, axes = _chart(3.4, xlabel="training photo of the class", ylabel="part, in order of choice")
    extent = (0.5, found.shape[1] + 0.5, len(found) + 0.5, 0.5)
    image = axes.imshow(found, cmap="Blues", vmin=0, vmax=1, aspect="auto", extent=extent, interpolation="nearest")
    figure.colorbar(image, label="1: ahead of every stranger")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def class_scores(scores: pd.Series, truth: str) -> Figure:
    """One photo's highest scores, and always that of its true class."""
    shown = scores[(scores.rank(ascending=False, method="first") <= 8) | (scores.index == truth)].sort_values()
    figure, axes = _chart(0.8 + 0.25 * len(shown), xlabel="the SVM's score; the true class is orange")
    axes.scatter(shown, range(len(shown)), c=["C1" if name == truth else "C0" for name in shown.index])
    _name_rows(axes, shown.index)
    return figure


def accuracy(table: pd.DataFrame, chance: float) -> Figure:
    """Rows of `method`, `accuracy`, `low` and `high`."""
    table = table[::-1]
    figure, axes = _chart(1 + 0.4 * len(table), xlabel="accuracy in per cent; the dotted line is chance", xlim=(0, 101))
    axes.hlines(range(len(table)), table.low, table.high)
    axes.scatter(table.accuracy, range(len(table)))
    axes.axvline(chance, color="grey", linestyle=":")
    _name_rows(axes, table.method, 40)
    return figure


def per_class(table: pd.DataFrame) -> Figure:
    """Per cent right, with a row for each class and a column for each recipe. The hardest classes come first."""
    table = table.dropna().sort_values(table.columns[-1], kind="stable")[:MOST_CLASSES][::-1]
    figure, axes = _chart(1.4 + 0.17 * len(table), xlabel="test photos named rightly, in per cent", xlim=(-2, 102))
    for recipe, marker in zip(table, "ox"):
        axes.scatter(table[recipe], range(len(table)), marker=marker, label=recipe)
    _name_rows(axes, table.index)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def confusion(counts: pd.DataFrame) -> Figure:
    """Test photos by true class (rows) and answer (columns). Of very many classes, the most mistaken are shown."""
    matrix = counts.to_numpy()
    kept = np.sort(np.argsort(matrix.diagonal() - matrix.sum(1), kind="stable")[:MOST_CLASSES])
    shares = 100 * (matrix / matrix.sum(1, keepdims=True).clip(1))[np.ix_(kept, kept)]
    side, names = min(3 + 0.25 * len(kept), 9.4), [short(name, 22) for name in counts.index[kept]]
    figure = Figure(figsize=(side + 0.6, side), layout="constrained")
    axes = figure.add_subplot(xlabel="answer", ylabel="true class")
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="nearest")
    figure.colorbar(image, shrink=0.6, label="per cent of the true class")
    axes.set_xticks(range(len(kept)), names, rotation=90)
    axes.set_yticks(range(len(kept)), names)
    axes.tick_params(labelsize=9 if len(kept) <= 30 else 6.5)
    for row, column in np.argwhere(shares) if len(kept) <= 30 else ():
        colour = "white" if shares[row, column] > 55 else "black"
        axes.text(column, row, matrix[kept[row], kept[column]], ha="center", va="center", size=8, color=colour)
    return figure


def sweep(table: pd.DataFrame, parameter: str) -> Figure:
    """Accuracy and time against the values of one parameter, evenly spaced in the order given."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    for recipe, rows in table.groupby("method", sort=False):
        values = rows[parameter].astype(str).tolist()
        (line,) = left.plot(values, rows.accuracy, marker="o", label=recipe)
        left.vlines(values, rows.low, rows.high, color=line.get_color(), alpha=0.3, linewidth=4)
        right.plot(values, rows.seconds, marker="o")
    left.set(xlabel=parameter, ylabel="held-out accuracy in per cent")
    right.set(xlabel=parameter, ylabel="seconds", ylim=(0, 1.1 * table.seconds.max()))
    left.legend(frameon=False)
    return figure


def _chart(height: float, **settings: Any) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(8, height), layout="constrained")
    return figure, figure.add_subplot(**settings)


def _name_rows(axes: Axes, names: pd.Index | pd.Series, length: int = 28) -> None:
    axes.set_yticks(range(len(names)), [short(name, length) for name in names], size=9)
    axes.set_ylim(-0.6, len(names) - 0.4)
    axes.grid(axis="y", color="#e5e5e5")


def _members(axes: Axes, points: np.ndarray, steps: Sequence[np.ndarray]) -> None:
    axes.scatter(points[:, 0], points[:, 1], s=6, color="#c8c8c8", label="other patches")
    for step, added in enumerate(steps):
        axes.scatter(
            points[added, 0], points[added, 1], s=24, color=f"C{step}", label=f"round {step}" if step else "seed"
        )
