"""Charts that set methods and settings side by side."""

import pandas as pd
from matplotlib.figure import Figure


def accuracy_and_time(table: pd.DataFrame) -> Figure:
    """Rows of `method`, `accuracy`, `low`, `high` and `seconds`, with the most accurate at the top."""
    table = table.sort_values("accuracy")
    figure = Figure(figsize=(9, 1 + 0.27 * len(table)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True, width_ratios=[3, 2])
    left.hlines(table.method, table.low, table.high)
    left.scatter(table.accuracy, table.method)
    left.set(xlabel="accuracy in per cent, with its 95% interval")
    left.grid(axis="y", color="#e5e5e5")
    right.bar_label(right.barh(table.method, table.seconds, color="C1"), fmt="%.1f", padding=3, size=8)
    right.set(xlabel="seconds from files to answers", xlim=(0, 1.15 * table.seconds.max()))
    return figure


def ablation(table: pd.DataFrame) -> Figure:
    """Rows of `change` and `accuracy`, and the `gain` over the row before with its `low` and `high`."""
    figure = Figure(figsize=(9, 1 + 0.27 * len(table)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    left.plot(table.accuracy, table.change, marker="o")
    left.set(xlabel="per cent, with all changes so far")
    left.invert_yaxis()
    right.hlines(range(len(table)), table.low, table.high)
    right.scatter(table.gain, range(len(table)))
    right.axvline(0, color="grey", linestyle=":")
    right.set(xlabel="points gained, with 95% interval")
    for axes in (left, right):
        axes.grid(axis="y", color="#e5e5e5")
    return figure


def tree_search(table: pd.DataFrame) -> Figure:
    """Rows of `N`, `distances` and `if log N`."""
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes = figure.add_subplot(xlabel="patches searched, N", ylabel="distances computed for one seed")
    axes.plot(table.N, table.N, color="grey", linestyle=":", label="a scan of every patch")
    axes.plot(table.N, table.distances, marker="o", label="ball tree, measured")
    axes.plot(table.N, table["if log N"], linestyle="--", label="if it grew as log N")
    axes.legend(frameon=False)
    return figure
