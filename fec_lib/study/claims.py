"""Paired 95% intervals, and the rules that turn them into verdicts.

A rule names a range beforehand. A check holds if its whole interval is inside the range, fails if all of it is
outside, and otherwise cannot tell. Where a paper can be read in several ways, a claim holds or fails only if the
readings agree, and otherwise depends.

>>> gain = paired_interval([85, 88, 86], [80, 82, 81])
>>> Claim("Two rounds beat none", "three splits", [beats(gain, "accuracy, points")]).verdict
'holds'
>>> within(gain, 2, "accuracy, points").verdict
'fails'
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from fec_lib.errors import InputError

HOLDS, FAILS, DEPENDS, CANNOT_TELL = "holds", "fails", "depends", "cannot tell"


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


def accuracy_gap(first: ArrayLike, second: ArrayLike, labels: ArrayLike, photos: ArrayLike | None = None) -> Interval:
    """Mean per-class accuracy of one method minus another's, in points, paired by photo and stratified by class.

    The interval covers the choice of test photos, and takes the trained models as given.

    Parameters
    ----------
    first, second : array-like
        For each test photo, whether the method got it right, or how often.
    labels : array-like
        Each photo's class.
    photos : array-like, optional
        A name for each photo. One that was tested in several splits then counts once, with its mean result.

    Examples
    --------
    >>> accuracy_gap([1, 1, 1, 1], [1, 0, 1, 0], ["a", "a", "b", "b"]).estimate
    50.0
    """
    gaps, labels = np.subtract(first, second, dtype=float), np.asarray(labels)
    if gaps.shape != labels.shape:
        raise InputError(f"{gaps.size} results do not match {labels.size} labels")
    if photos is not None:
        _, first_seen, photo = np.unique(np.asarray(photos), return_index=True, return_inverse=True)
        gaps, labels = np.bincount(photo, gaps) / np.bincount(photo), labels[first_seen]
    classes = [gaps[labels == label] for label in np.unique(labels)]
    variance = sum((one.var(ddof=1) if one.size > 1 else np.mean(gaps**2)) / one.size for one in classes)
    # Half a disagreement each way (Agresti and Min's correction): agreeing on a few photos proves no equality.
    variance = variance / len(classes) ** 2 + 1 / gaps.size**2
    mean = np.mean([one.mean() for one in classes])
    gap = _around(100 * mean, 100**2 * variance, max(gaps.size - len(classes), 1))
    return Interval(gap.estimate, max(gap.low, -100.0), min(gap.high, 100.0))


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
    reading: str = ""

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


def under(reading: str, *checks: Check) -> list[Check]:
    """The checks, marked as made under one reading of the paper."""
    return [replace(check, reading=reading) for check in checks]


def agreed(verdicts: Iterable[str]) -> str:
    """The verdict that all share, and otherwise "depends"."""
    different = set(verdicts) or {CANNOT_TELL}
    return different.pop() if len(different) == 1 else DEPENDS


@dataclass(frozen=True)
class Claim:
    """A statement and its evidence. Under one reading it holds if all its checks do, and fails if any does.

    Parameters
    ----------
    statement : str
        The same words on every data set, so that the claim is counted once.
    experiment : str
        What was measured.
    checks : sequence of Check
        A check that is marked with no reading counts under all of them.
    source : str
        The paper's section and its own words. Empty for a hypothesis of ours.
    headline : bool
        Whether this is the paper's central claim.

    Examples
    --------
    >>> gain, loss = Interval(3, 2, 4), Interval(-3, -4, -2)
    >>> checks = [*under("barest", beats(loss, "points")), *under("paper", beats(gain, "points"))]
    >>> claim = Claim("Two rounds beat none", "three splits", checks, source="Section 3.2")
    >>> claim.verdict, claim.depends_on
    ('depends', 'fails under barest; holds under paper')
    """

    statement: str
    experiment: str
    checks: Sequence[Check]
    source: str = ""
    headline: bool = False

    @property
    def readings(self) -> dict[str, str]:
        """The verdict under each reading."""
        found = {}
        for reading in dict.fromkeys(check.reading for check in self.checks if check.reading) or [""]:
            verdicts = {check.verdict for check in self.checks if check.reading in ("", reading)}
            found[reading] = FAILS if FAILS in verdicts else HOLDS if verdicts == {HOLDS} else CANNOT_TELL
        return found

    @property
    def verdict(self) -> str:
        return agreed(self.readings.values())

    @property
    def depends_on(self) -> str:
        """Which readings give which verdict, if they differ."""
        by_verdict: dict[str, list[str]] = {}
        for reading, verdict in self.readings.items():
            by_verdict.setdefault(verdict, []).append(reading)
        outcomes = [f"{verdict} under {' and '.join(readings)}" for verdict, readings in by_verdict.items()]
        return "; ".join(outcomes) if len(outcomes) > 1 else ""
