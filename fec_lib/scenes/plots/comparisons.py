"""Charts that set methods and settings side by side."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_WIDTH, _MARGINS, _ROW = 9, 1.1, 0.27  # inches: a chart's width, its height without rows, and each row's height
_MARKERS = ["o", "D", "s"]  # one for each reading, so that they can be told apart without colour
_GRID = "#e5e5e5"


def accuracy_and_time(table: pd.DataFrame) -> Figure:
    """Each method's accuracy and time, with the most accurate at the top.

    Parameters
    ----------
    table : DataFrame
        Rows of `method`, `accuracy`, `low`, `high` and `seconds`.

    Examples
    --------
    >>> table = pd.DataFrame({"method": ["a"], "accuracy": [80], "low": [75], "high": [84], "seconds": [2.0]})
    >>> len(accuracy_and_time(table).axes)
    2
    """
    table = table.sort_values("accuracy", ascending=False)
    figure = _figure(len(table))
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    _intervals(left, table, "accuracy", "method")
    left.set(xlabel="accuracy in per cent, with its 95% interval", ylabel="")
    sns.barplot(table, x="seconds", y="method", color="C1", errorbar=None, ax=right)
    right.bar_label(right.containers[0], fmt="%.1f", padding=3, size=8)
    right.set(xlabel="seconds from files to answers", ylabel="")
    right.margins(x=0.15)
    return figure


def readings(table: pd.DataFrame) -> Figure:
    """The accuracy of each variant of the paper's method, under each reading.

    Parameters
    ----------
    table : DataFrame
        A row for each variant and a column for each reading.

    Examples
    --------
    >>> len(readings(pd.DataFrame({"barest": [50, 60], "paper": [70, 65]}, ["as read", "no rounds"])).axes)
    1
    """
    rows = table.rename_axis(index="variant", columns="reading").stack().reset_index(name="accuracy")
    figure = _figure(len(table) + 1)
    axes = figure.add_subplot()
    marks = {"markers": _MARKERS[: table.shape[1]], "markersize": 4, "linestyle": "none", "dodge": 0.45}
    sns.pointplot(rows, x="accuracy", y="variant", hue="reading", errorbar=None, ax=axes, **marks)
    for number, accuracy in enumerate(table.iloc[0]):
        axes.axvline(accuracy, color=f"C{number}", linestyle=":")
    axes.set(xlabel="accuracy in per cent", ylabel="")
    axes.grid(axis="y", color=_GRID)
    below = -0.5 / (_ROW * (len(table) + 1))  # half an inch, as a share of the panel's height
    sns.move_legend(axes, "upper center", bbox_to_anchor=(0.5, below), ncols=table.shape[1], title=None, frameon=False)
    return figure


def ablation(table: pd.DataFrame) -> Figure:
    """The accuracy after each change, and what the change gained.

    Parameters
    ----------
    table : DataFrame
        Rows of `change` and `accuracy`, and the `gain` over the row before with its `low` and `high`.

    Examples
    --------
    >>> table = pd.DataFrame({"change": ["a"], "accuracy": [80], "gain": [2], "low": [1], "high": [3]})
    >>> len(ablation(table).axes)
    2
    """
    figure = _figure(len(table))
    left, right = figure.subplots(1, 2, sharey=True)
    sns.pointplot(table, x="accuracy", y="change", errorbar=None, linewidth=1.5, ax=left)
    left.set(xlabel="per cent, with all changes so far", ylabel="")
    left.grid(axis="y", color=_GRID)
    _intervals(right, table, "gain", "change")
    right.axvline(0, color="grey", linestyle=":")
    right.set(xlabel="points gained, with 95% interval", ylabel="")
    return figure


def tree_search(table: pd.DataFrame) -> Figure:
    """A tree's work as the patches grow in number, beside a plain scan and a logarithm.

    Parameters
    ----------
    table : DataFrame
        Indexed by the number of patches, with the distances computed for each kind of feature as a column.

    Examples
    --------
    >>> len(tree_search(pd.DataFrame({"raw": [90, 800]}, [100, 1000])).axes)
    1
    """
    sizes = table.index.to_numpy()
    lines = table.add_prefix("ball tree, ")
    lines["a scan of every patch"] = sizes
    lines["if it grew as log N"] = table.iloc[0, 0] * np.log1p(sizes) / np.log1p(sizes[0])
    figure = Figure(figsize=(7, 3.8), layout="constrained")
    axes = figure.add_subplot(xlabel="patches searched, N", ylabel="distances computed for one seed")
    sns.lineplot(lines, markers=True, ax=axes)
    sns.move_legend(axes, "upper center", bbox_to_anchor=(0.5, -0.2), ncols=2, title=None, frameon=False)
    return figure


def _figure(rows: int) -> Figure:
    return Figure(figsize=(_WIDTH, _MARGINS + _ROW * rows), layout="constrained")


def _intervals(axes: Axes, table: pd.DataFrame, value: str, name: str) -> None:
    """A dot for each row, on a line from its `low` to its `high`."""
    sns.pointplot(table, x=value, y=name, errorbar=None, linestyle="none", markersize=4, color="C0", ax=axes)
    axes.hlines(range(len(table)), table.low, table.high, color="C0")
    axes.grid(axis="y", color=_GRID)
