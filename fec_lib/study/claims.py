"""Paired 95% intervals, and the rules that turn them into verdicts.

A rule names a range beforehand. A check holds if its whole interval is inside the range, fails if all of it is
outside, and otherwise cannot tell.

>>> gain = paired_interval([85, 88, 86], [80, 82, 81])
>>> Claim("Two rounds beat none", "three splits", [beats(gain, "accuracy, points")]).verdict
'holds'
>>> within(gain, 2, "accuracy, points").verdict
'fails'
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from fec_lib.errors import InputError

HOLDS, FAILS, CANNOT_TELL = "holds", "fails", "cannot tell"


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


def paired_interval(first: ArrayLike, second: ArrayLike = 0.0) -> Interval:
    """Student's t interval for the mean of `first - second`, paired by seed or split. One pair bounds nothing."""
    gaps = np.ravel(np.subtract(first, second, dtype=float))
    if gaps.size < 2:
        return Interval(float(gaps.mean()), -math.inf, math.inf)
    return _around(gaps.mean(), gaps.var(ddof=1) / gaps.size, gaps.size - 1)


def ratio_interval(first: ArrayLike, second: ArrayLike) -> Interval:
    """The same for the geometric mean of `first / second`, as suits times."""
    return Interval(*np.exp(paired_interval(np.log(first), np.log(second))).tolist())


def accuracy_gap(first: ArrayLike, second: ArrayLike, labels: ArrayLike) -> Interval:
    """Mean per-class accuracy of one method minus another's, in points, paired by photo and stratified by class.

    `first` and `second` say for each test photo whether the method got it right (or how often, over seeds), and
    `labels` gives its class. Concatenate splits whose test photos are disjoint. The interval covers the choice
    of test photos, and takes the trained models as given.
    """
    gaps, labels = np.subtract(first, second, dtype=float), np.asarray(labels)
    if gaps.shape != labels.shape:
        raise InputError(f"{gaps.size} results do not match {labels.size} labels")
    classes = [gaps[labels == label] for label in np.unique(labels)]
    variance = sum((one.var(ddof=1) if one.size > 1 else np.mean(gaps**2)) / one.size for one in classes)
    # Half a disagreement each way (Agresti and Min's correction): agreeing on a few photos proves no equality.
    variance = variance / len(classes) ** 2 + 1 / gaps.size**2
    mean = np.mean([one.mean() for one in classes])
    return _around(100 * mean, 100**2 * variance, max(gaps.size - len(classes), 1))


def _around(mean: float, variance: float, freedom: int) -> Interval:
    reach = stdtrit(freedom, 0.975) * math.sqrt(variance)
    return Interval(float(mean), float(mean - reach), float(mean + reach))


@dataclass(frozen=True)
class Check:
    """One measured interval against the closed range that a claim needs it to lie in."""

    measure: str
    interval: Interval
    rule: str
    least: float = -math.inf
    most: float = math.inf

    @property
    def verdict(self) -> str:
        if self.least <= self.interval.low and self.interval.high <= self.most:
            return HOLDS
        return FAILS if self.interval.high < self.least or self.interval.low > self.most else CANNOT_TELL


def beats(gap: Interval, measure: str, margin: float = 0) -> Check:
    """The gap is above `margin`. A tie does not count."""
    return Check(measure, gap, f"above {margin:g}", least=math.nextafter(margin, math.inf))


def at_least(interval: Interval, bound: float, measure: str) -> Check:
    return Check(measure, interval, f"at least {bound:g}", least=bound)


def at_most(interval: Interval, bound: float, measure: str) -> Check:
    return Check(measure, interval, f"at most {bound:g}", most=bound)


def within(gap: Interval, margin: float, measure: str) -> Check:
    return Check(measure, gap, f"within ±{margin:g}", least=-margin, most=margin)


def no_worse_than(gap: Interval, margin: float, measure: str) -> Check:
    return Check(measure, gap, f"no worse than -{margin:g}", least=-margin)


@dataclass(frozen=True)
class Claim:
    """A statement that holds if all of its checks do, and fails if any does."""

    statement: str
    experiment: str
    checks: Sequence[Check]

    @property
    def verdict(self) -> str:
        verdicts = {check.verdict for check in self.checks}
        return FAILS if FAILS in verdicts else HOLDS if verdicts == {HOLDS} else CANNOT_TELL
