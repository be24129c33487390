"""Charts of how clusters grow, how they score, and how well the classifier does."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from fec_lib.scenes.plots.sheets import short

MOST_CLASSES = 70  # whose names can still be read along an axis
_MOST_ANNOTATED = 30  # classes in a confusion matrix whose squares have room for a count
_MOST_DOTS = 3000  # of a grey background, beyond which a sample looks the same
_BINS = 50
_GREY = "#c0c0c0"


def histograms(groups: Mapping[str, np.ndarray], x: str, y: str, limit: float | None = None) -> Figure:
    """Stacked counts or, around a `limit`, outlines on a logarithmic scale."""
    figure, axes = _chart(3, xlabel=x, ylabel=y)
    # Counted here, since seaborn would take a second over a million patches.
    edges = np.histogram_bin_edges(np.concatenate(list(groups.values())), _BINS)
    counts = {name: np.histogram(values, edges)[0] for name, values in groups.items() if len(values)}
    table = pd.DataFrame(counts).assign(middle=(edges[1:] + edges[:-1]) / 2).melt("middle")
    style: Any = {"multiple": "stack"} if limit is None else {"fill": False}
    sns.histplot(table, x="middle", weights="value", hue="variable", bins=list(edges), element="step", ax=axes, **style)
    sns.move_legend(axes, "best", title=None, frameon=False)
    if limit is not None:
        axes.set_yscale("log")
        axes.axvline(limit, color="black", linestyle="--")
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
    terms: Any = {"x": "variance", "y": "accuracy", "ax": axes}
    sample = clusters.sample(min(len(clusters), _MOST_DOTS), random_state=0)
    sns.scatterplot(sample, s=10, color=_GREY, linewidth=0, label="clusters", **terms)
    for (rule, best), marker in zip(kept.items(), "+x"):
        marked = clusters[clusters.index.isin(best.index)]
        sns.scatterplot(marked, marker=marker, linewidth=1.3, label=f"kept by {rule}", **terms)
    axes.set_xscale("log" if clusters.variance.min() > 0 else "linear")
    _legend_above(axes)
    return figure


def coverage(found: np.ndarray) -> Figure:
    """[parts, photos]: how well each of a class's parts finds each of its photos."""
    figure, axes = _chart(3.4)
    table = pd.DataFrame(found, range(1, len(found) + 1), range(1, found.shape[1] + 1))
    ticks = {"xticklabels": max(1, found.shape[1] // 10), "yticklabels": max(1, len(found) // 5)}
    _heat(table, axes, 1, "1: ahead of every stranger", **ticks)
    axes.set(xlabel="training photo of the class", ylabel="part, by rank")
    return figure


def class_scores(scores: pd.Series, truth: str | None) -> Figure:
    """One photo's highest scores, and always that of its true class if that is known."""
    shown = scores[(scores.rank(ascending=False, method="first") <= 8) | (scores.index == truth)].sort_values()
    key = "" if truth is None else "; the true class is orange"
    figure, axes = _chart(0.8 + 0.25 * len(shown), xlabel=f"the SVM's score{key}")
    colours = ["C1" if name == truth else "C0" for name in shown.index]
    sns.scatterplot(x=shown.to_numpy(), y=np.arange(len(shown)), color=colours, s=50, ax=axes)
    _name_rows(axes, shown.index)
    return figure


def accuracy(table: pd.DataFrame, chance: float) -> Figure:
    """Rows of `method`, `accuracy`, `low` and `high`."""
    table, rows = table[::-1], np.arange(len(table))
    figure, axes = _chart(1 + 0.4 * len(table), xlabel="accuracy in per cent; the dotted line is chance", xlim=(0, 101))
    axes.hlines(rows, table.low, table.high)
    sns.scatterplot(x=table.accuracy.to_numpy(), y=rows, s=50, ax=axes)
    axes.axvline(chance, color="grey", linestyle=":")
    _name_rows(axes, table.method, 40)
    return figure


def per_class(table: pd.DataFrame) -> Figure:
    """Per cent right, with a row for each class and a column for each recipe. The hardest classes come first."""
    table = table.dropna().sort_values(table.columns[-1], kind="stable")[:MOST_CLASSES][::-1]
    figure, axes = _chart(1.4 + 0.17 * len(table), xlabel="test photos named rightly, in per cent", xlim=(-2, 102))
    for recipe, marker in zip(table, "oX"):
        sns.scatterplot(x=table[recipe].to_numpy(), y=np.arange(len(table)), marker=marker, s=50, label=recipe, ax=axes)
    _name_rows(axes, table.index)
    _legend_above(axes)
    return figure


def confusion(counts: pd.DataFrame) -> Figure:
    """Test photos by true class (rows) and answer (columns). Of very many classes, the most mistaken are shown."""
    matrix = counts.to_numpy()
    mistakes, photos = matrix.sum(1) - matrix.diagonal(), matrix.sum(1, keepdims=True)
    kept = np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES])
    shown, names = matrix[np.ix_(kept, kept)], [short(name, 22) for name in counts.index[kept]]
    shares = 100 * shown / photos[kept].clip(1)

    side, has_room = min(3 + 0.25 * len(kept), 9.4), len(kept) <= _MOST_ANNOTATED
    figure = Figure(figsize=(side + 0.6, side), layout="constrained")
    axes = figure.add_subplot()
    _heat(shares, axes, 100, "per cent of the true class", square=True, xticklabels=False, yticklabels=False)
    axes.set(xlabel="answer", ylabel="true class")
    middles = np.arange(len(kept)) + 0.5
    axes.set_xticks(middles, names, rotation=90)
    axes.set_yticks(middles, names)
    axes.tick_params(labelsize=9 if has_room else 6.5)
    for row, column in np.argwhere(shown) if has_room else ():
        colour = "white" if shares[row, column] > 55 else "black"
        axes.text(middles[column], middles[row], shown[row, column], ha="center", va="center", size=8, color=colour)
    return figure


def sweep(table: pd.DataFrame, parameter: str) -> Figure:
    """Accuracy and time against the values of one parameter, evenly spaced in the order given."""
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True)
    table = table.assign(value=table[parameter].astype(str))
    lines: Any = {"x": "value", "hue": "method", "marker": "o", "sort": False, "errorbar": None}
    sns.lineplot(table, y="accuracy", ax=left, **lines)
    sns.lineplot(table, y="seconds", ax=right, legend=False, **lines)
    colours = [f"C{number}" for number in pd.factorize(table.method)[0]]
    left.vlines(table.value.tolist(), table.low, table.high, colors=colours, alpha=0.3, linewidth=4)
    left.set(xlabel=parameter, ylabel="held-out accuracy in per cent")
    right.set(xlabel=parameter, ylabel="seconds", ylim=(0, 1.1 * table.seconds.max()))
    _legend_above(left)
    return figure


def _chart(height: float, **settings: Any) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(8, height), layout="constrained")
    return figure, figure.add_subplot(**settings)


def _heat(values: pd.DataFrame | np.ndarray, axes: Axes, highest: float, key: str, **settings: Any) -> None:
    bar = {"label": key, "shrink": 0.7}
    sns.heatmap(values, vmin=0, vmax=highest, cmap="Blues", cbar_kws=bar, rasterized=True, ax=axes, **settings)


def _legend_above(axes: Axes) -> None:
    sns.move_legend(axes, "lower center", bbox_to_anchor=(0.5, 1), ncols=3, title=None, frameon=False)


def _name_rows(axes: Axes, names: pd.Index | pd.Series, length: int = 28) -> None:
    axes.set_yticks(range(len(names)), [short(name, length) for name in names], size=9)
    axes.set_ylim(-0.6, len(names) - 0.4)
    axes.grid(axis="y", color="#e5e5e5")


def _members(axes: Axes, points: np.ndarray, steps: Sequence[np.ndarray]) -> None:
    axes.scatter(points[:, 0], points[:, 1], s=6, color=_GREY, label="other patches")
    for step, added in enumerate(steps):
        x, y = points[added].T
        axes.scatter(x, y, s=24, color=f"C{step}", label=f"round {step}" if step else "seed")
