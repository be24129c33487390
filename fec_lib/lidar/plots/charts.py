"""Statistical charts of the LiDAR study."""

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_ROW = 0.38  # inches


def accuracy_dots(scores: pd.DataFrame, measure: str = "accuracy (%)") -> Figure:
    """A row for each column of `scores`, with a dot for each of its rows, such as seeds, and a bar at their mean."""
    figure, axes = _rows(scores.shape[1])
    sns.stripplot(scores, orient="h", color="C0", alpha=0.45, jitter=False, size=6, ax=axes)
    axes.plot(scores.mean(), range(scores.shape[1]), "|", color="black", markersize=16)
    axes.set(xlabel=measure, ylabel="", ylim=(scores.shape[1] - 0.5, -0.5))
    return figure


def town_dots(scores: pd.DataFrame, measure: str) -> Figure:
    """A line for each town, a row of `scores`, with a mark for each method, a column."""
    figure, axes = _rows(len(scores) + 1)
    rows = scores.rename_axis(index="town", columns="method").stack().reset_index(name=measure)
    sns.scatterplot(rows, x=measure, y="town", hue="method", style="method", s=70, alpha=0.85, ax=axes)
    axes.set(ylabel="", ylim=(len(scores) - 0.5, -0.5))
    axes.grid(axis="y", color="#eeeeee")
    handles, names = axes.get_legend_handles_labels()
    axes.legend().remove()
    figure.legend(handles, names, loc="outside lower center", ncols=len(names), frameon=False)
    return figure


def _rows(count: int) -> tuple[Figure, Axes]:
    return plt.subplots(figsize=(8, 1 + _ROW * count), layout="constrained")
