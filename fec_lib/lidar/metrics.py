"""Scores of labels against a tile's reference classes: the paper's error matrix, and the measures made from it.

Throughout, `reference` and `labels` hold a LAS class for each point. A point is *scored* if its reference class is
ground, vegetation of any height, or building.
"""

import numpy as np
import pandas as pd
from numpy import ndarray

from fec_lib.lidar.classes import BUILDING, NAMES, NOISE, OTHER, SCORED, merged
from fec_lib.lidar.features.grid import cell_keys, number
from fec_lib.lidar.terrain.cells import lowest_rows

_SMALLEST_SQUARE = 20.0  # metres; about a house and its garden
_MOST_SQUARES = 30  # along a side
_RESAMPLES = 1000
_LAS_NAMES = {
    0: "never classified",
    1: "unassigned",
    7: "low noise",
    9: "water",
    12: "overlap",
    14: "wire",
    15: "pylon",
    17: "bridge",
    18: "high noise",
}


def accuracy(reference: ndarray, labels: ndarray) -> float:
    """Per cent right among the scored points.

    Parameters
    ----------
    reference, labels : (n,) ndarray

    Examples
    --------
    >>> accuracy(np.array([2, 3, 6, 6, 1]), np.array([2, 5, 6, 1, 6]))
    75.0
    """
    right, scored = right_and_scored(reference, labels)
    return 100 * int(right.sum()) / int(scored.sum())


def right_and_scored(reference: ndarray, labels: ndarray) -> tuple[ndarray, ndarray]:
    """Which points are scored and right, and which are scored. The parameters are those of `accuracy`.

    Examples
    --------
    >>> [mask.tolist() for mask in right_and_scored(np.array([3, 6, 1]), np.array([5, 2, 1]))]
    [[True, False, False], [True, True, False]]
    """
    truth = merged(reference)
    scored = truth != OTHER
    return scored & (truth == merged(labels)), scored


def cell_tops(reference: ndarray, xyz: ndarray, size: float) -> ndarray:
    """The rows of the points that a raster shows: each cell's highest, if that is scored.

    Scoring these alone is scoring per cell, which does not charge a raster method for the ground under trees.

    Parameters
    ----------
    reference : (n,) ndarray
    xyz : (n, 3) ndarray
        In metres, with a corner of the raster at the origin.
    size : float
        A cell's side in metres.

    Examples
    --------
    >>> cell_tops(np.array([2, 5, 2]), np.array([[0.2, 0, 0], [0.4, 0, 9], [1.5, 0, 0]]), 1).tolist()
    [1, 2]
    """
    keys, cell = number(cell_keys(xyz, size))
    tops, _ = lowest_rows(xyz * (1, 1, -1), ~np.isin(reference, NOISE), cell, np.zeros(len(keys), int))
    tops = tops[tops >= 0]
    return tops[merged(reference[tops]) != OTHER]


def accuracy_interval(right: ndarray, xyz: ndarray, seed: int = 0) -> list[float]:
    """A 95% interval for an accuracy. Errors come a roof or a tree at a time, so squares are resampled, not points.

    Parameters
    ----------
    right : (n,) ndarray
        For each scored point, whether it was right, or in what share of several runs.
    xyz : (n, 3) ndarray
        Those points, in metres.
    seed : int

    Examples
    --------
    >>> accuracy_interval(np.array([1, 0]), np.array([[0.0, 0, 0], [50, 0, 0]]))
    [0.0, 100.0]
    """
    extent = np.ptp(np.quantile(xyz[:, :2], [0.01, 0.99], axis=0), axis=0).max()
    _, square = number(cell_keys(xyz, max(_SMALLEST_SQUARE, extent / _MOST_SQUARES)))
    hits, totals = np.bincount(square, right), np.bincount(square)
    draws = np.random.default_rng(seed).integers(len(totals), size=(_RESAMPLES, len(totals)))
    accuracies = 100 * hits[draws].sum(axis=1) / totals[draws].sum(axis=1)
    return np.percentile(accuracies, [2.5, 97.5]).tolist()


def error_matrix(reference: ndarray, labels: ndarray) -> pd.DataFrame:
    """Scored points by reference class (rows) and label (columns). The parameters are those of `accuracy`.

    Examples
    --------
    >>> error_matrix(np.array([2, 6, 6]), np.array([2, 6, 5])).loc["building"].tolist()
    [0, 1, 1, 0]
    """
    side = BUILDING + 1
    counts = np.bincount(merged(reference) * side + merged(labels), minlength=side**2).reshape(side, side)
    rows = pd.Index(SCORED.values(), name="reference")
    return pd.DataFrame(counts[np.ix_(list(SCORED), list(NAMES))], rows, list(NAMES.values()))


def class_scores(matrix: pd.DataFrame) -> pd.DataFrame:
    """Per class, in per cent: completeness TP/(TP+FN), correctness TP/(TP+FP) and IoU TP/(TP+FP+FN).

    Parameters
    ----------
    matrix : DataFrame
        From `error_matrix`.

    Examples
    --------
    >>> class_scores(error_matrix(np.array([2, 6, 6]), np.array([2, 6, 5]))).loc["building"].tolist()
    [50.0, 100.0, 50.0]
    """
    hits = pd.Series(np.diag(matrix), matrix.index)
    actual, claimed = matrix.sum(axis=1), matrix.sum()[matrix.index]
    totals = {"completeness": actual, "correctness": claimed, "IoU": actual + claimed - hits}
    return pd.DataFrame({name: 100 * hits / total for name, total in totals.items()}).rename_axis("class")


def overall_scores(matrix: pd.DataFrame) -> dict[str, float]:
    """Accuracy in per cent, Cohen's kappa, and mutual information over the mean of the two entropies (NMI).

    Parameters
    ----------
    matrix : DataFrame
        From `error_matrix`.

    Examples
    --------
    >>> overall_scores(error_matrix(np.array([2, 6]), np.array([2, 6])))
    {'accuracy': 100.0, 'kappa': 1.0, 'NMI': 1.0}
    """
    joint = matrix.to_numpy() / matrix.to_numpy().sum()
    actual, claimed = joint.sum(axis=1), joint.sum(axis=0)
    agreement, chance = np.trace(joint), actual @ claimed[: len(actual)]
    apart = _entropy(actual) + _entropy(claimed)
    with np.errstate(invalid="ignore"):  # undefined where both hold a single class
        kappa = (agreement - chance) / (1 - chance)
        nmi = 2 * (apart - _entropy(joint)) / apart
    return {"accuracy": 100 * float(agreement), "kappa": float(kappa), "NMI": float(nmi)}


def unscored_classes(reference: ndarray, labels: ndarray) -> pd.DataFrame:
    """How each reference class that is not scored was labelled, in per cent. The parameters are those of `accuracy`.

    Examples
    --------
    >>> unscored_classes(np.array([9, 9]), np.array([2, 1])).loc["9 water", "ground"].item()
    50.0
    """
    rows = {}
    for code in np.unique(reference[merged(reference) == OTHER]):
        given = labels[reference == code]
        shares = {name: 100 * np.mean(merged(given) == label) for label, name in NAMES.items()}
        noise = 100 * np.isin(given, NOISE).mean()
        shares |= {"other": shares["other"] - noise, "noise": noise}
        rows[f"{code} {_LAS_NAMES.get(code, '')}".strip()] = {"points": len(given), **shares}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("reference class")


def ground_errors(is_ground: ndarray, found: ndarray) -> dict[str, float]:
    """The ISPRS filter test's errors in per cent: ground rejected (type I), objects accepted (type II), and all.

    Parameters
    ----------
    is_ground, found : (n,) ndarray of bool
        The reference, and the filter's answer.

    Examples
    --------
    >>> ground_errors(np.array([True, False]), np.array([True, True]))
    {'type I': 0.0, 'type II': 100.0, 'total': 50.0}
    """
    wrong = is_ground != found
    shares = {"type I": wrong[is_ground].mean(), "type II": wrong[~is_ground].mean(), "total": wrong.mean()}
    return {name: 100 * float(share) for name, share in shares.items()}


def _entropy(shares: ndarray) -> np.floating:
    return -np.sum(shares[shares > 0] * np.log(shares[shares > 0]))
