"""Scores of labels against a tile's reference classes: the paper's error matrix and quality factors."""

import numpy as np
import pandas as pd

from fec_lib.lidar.classes import NAMES, NOISE, OTHER, SCORED, merged
from fec_lib.lidar.features.grid import cell_keys, number

_LAS_NAMES = {
    0: "never classified",
    1: "unassigned",
    7: "low noise",
    9: "water",
    12: "overlap",
    17: "bridge",
    18: "high noise",
}


def accuracy(reference: np.ndarray, labels: np.ndarray) -> float:
    """Per cent right among the points whose reference class is ground, vegetation or building.

    >>> accuracy(np.array([2, 3, 6, 6, 1]), np.array([2, 5, 6, 1, 6]))
    75.0
    """
    right, scored = _right_and_scored(reference, labels)
    return 100 * int(right.sum()) / int(scored.sum())


def accuracy_interval(reference: np.ndarray, labels: np.ndarray, xyz: np.ndarray, seed: int = 0) -> list[float]:
    """A 95% interval for `accuracy`. Errors come a roof or a tree at a time, so squares are resampled, not points."""
    right, scored = _right_and_scored(reference, labels)
    side = max(20.0, np.ptp(np.quantile(xyz[scored, :2], [0.01, 0.99], axis=0), axis=0).max() / 30)
    _, square = number(cell_keys(xyz[scored], side))
    hits, totals = np.bincount(square, right[scored]), np.bincount(square)
    draws = np.random.default_rng(seed).integers(len(totals), size=(1000, len(totals)))
    return np.percentile(100 * hits[draws].sum(axis=1) / totals[draws].sum(axis=1), [2.5, 97.5]).tolist()


def error_matrix(reference: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """Scored points by reference class (rows) and label (columns)."""
    counts = np.bincount(merged(reference) * 8 + merged(labels), minlength=64).reshape(8, 8)
    rows = pd.Index(SCORED.values(), name="reference")
    return pd.DataFrame(counts[np.ix_(list(SCORED), list(NAMES))], rows, list(NAMES.values()))


def class_quality(matrix: pd.DataFrame) -> pd.DataFrame:
    """Per class, in per cent: completeness TP/(TP+FN), correctness TP/(TP+FP) and quality TP/(TP+FP+FN)."""
    hits = pd.Series(np.diag(matrix), matrix.index)
    actual, claimed = matrix.sum(axis=1), matrix.sum()[matrix.index]
    shares = {"completeness": actual, "correctness": claimed, "quality": actual + claimed - hits}
    return pd.DataFrame({name: 100 * hits / total for name, total in shares.items()}).rename_axis("class")


def overall_quality(matrix: pd.DataFrame) -> dict[str, float]:
    """Accuracy in per cent, Cohen's kappa, and mutual information over the mean of the two entropies (NMI)."""
    joint = matrix.to_numpy() / matrix.to_numpy().sum()
    actual, claimed = joint.sum(axis=1), joint.sum(axis=0)
    agreement, chance = np.trace(joint), actual @ claimed[: len(actual)]
    first, second, both = (-np.sum(p[p > 0] * np.log(p[p > 0])) for p in (actual, claimed, joint))
    with np.errstate(invalid="ignore"):  # undefined where both hold a single class
        kappa, nmi = (agreement - chance) / (1 - chance), 2 * (first + second - both) / (first + second)
    return {"accuracy": 100 * float(agreement), "kappa": float(kappa), "NMI": float(nmi)}


def unscored_classes(reference: np.ndarray, labels: np.ndarray) -> pd.DataFrame:
    """How each reference class that is not scored was labelled, in per cent of its points."""
    rows = {}
    for code in np.unique(reference[merged(reference) == OTHER]):
        given = labels[reference == code]
        shares = {name: 100 * np.mean(merged(given) == label) for label, name in NAMES.items()}
        noise = 100 * np.isin(given, NOISE).mean()
        shares |= {"other": shares["other"] - noise, "noise": noise}
        rows[f"{code} {_LAS_NAMES.get(code, '')}".strip()] = {"points": len(given), **shares}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("reference class")


def ground_errors(is_ground: np.ndarray, found: np.ndarray) -> dict[str, float]:
    """The ISPRS filter test's errors in per cent: ground rejected (type I), objects accepted (type II), and all."""
    wrong = is_ground != found
    return {
        "type I": 100 * wrong[is_ground].mean(),
        "type II": 100 * wrong[~is_ground].mean(),
        "total": 100 * wrong.mean(),
    }


def _right_and_scored(reference: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    truth = merged(reference)
    return (truth == merged(labels)) & (truth != OTHER), truth != OTHER
