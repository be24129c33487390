"""The evidence on each cluster (section 3.3): what falls inside its ball, or which photos it finds before strangers.

A *stranger* is a patch or a photo of any class but the cluster's own.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import least_squares

from fec_lib.parallel import spread
from fec_lib.scenes.clustering import Candidates, Clusters
from fec_lib.scenes.patches import Patches

ENOUGH_STRANGERS = 25  # in a ball, to estimate their total to about a fifth and take the ball out of the race
_FIRST_SAMPLE, _LARGEST_SAMPLE = 512, 16_384  # patches; the largest bounds the memory that a sample takes
_BALLS_AT_ONCE = 4096  # enough that gathering a sample costs little beside testing it
_LOG_BOUNDS = (-12, 12)  # of M and N: wide enough never to bind on real counts, and safe from overflow
_STRANGER_PHOTOS = 160  # against which `coverage` ranks a photo
_STRANGERS_TO_HALVE = 2  # a photo is half covered when this many match better


@dataclass(frozen=True)
class Counts:
    """For each cluster, the terms of Equation 1 over the training and validation parts together.

    Parameters
    ----------
    inside : ndarray
        n, the patches in the ball. It is an estimate for a ball that left the race of `count_inside`.
    hits : ndarray
        p, those of the cluster's class.
    variance : ndarray
        σ², of the hits per photo, over every photo of the class.
    photos_hit : ndarray
        Photos with at least one hit.

    Examples
    --------
    >>> Counts(np.array([8]), np.array([6]), np.array([0.5]), np.array([4])).accuracy
    array([0.75])
    """

    inside: np.ndarray
    hits: np.ndarray
    variance: np.ndarray
    photos_hit: np.ndarray

    @property
    def accuracy(self) -> np.ndarray:
        """p / n, or 0 for an empty ball."""
        return self.hits / np.maximum(self.inside, 1)


def count_inside(patches: Patches, labels: np.ndarray, clusters: Clusters, race: bool = False) -> Counts:
    """Count the patches in each ball.

    Parameters
    ----------
    patches : Patches
    labels : ndarray
        Each photo's class.
    clusters : Clusters
        Class by class.
    race : bool
        Test the balls on growing samples of the strangers, and estimate the total for a ball as soon as it holds
        `ENOUGH_STRANGERS`. Most balls do so on the first sample or two. Hits are always counted exactly, and so
        are the strangers of the purest balls, which run to the end.

    Examples
    --------
    >>> patches = Patches.from_vectors(np.array([[0.0], [1.0], [0.4], [9.0]]), photos=np.array([0, 0, 1, 1]))
    >>> ball = Clusters.around(np.array([[0.5, 0]]), np.array([[0, 1]]), 0, patches)
    >>> count_inside(patches, np.array([0, 1]), ball).accuracy.round(2)
    array([0.67])
    """
    enough = ENOUGH_STRANGERS if race else np.inf
    counted = spread(partial(_count, patches, labels, enough), clusters.by_class(_BALLS_AT_ONCE))
    return Counts(*map(np.concatenate, zip(*counted)))


def _count(patches: Patches, labels: np.ndarray, enough: float, balls: Clusters) -> tuple[np.ndarray, ...]:
    is_own = labels == balls.labels[0]
    own = patches.rows_of(np.flatnonzero(is_own))
    hits_per_photo = _inside(patches, own, balls, groups=np.cumsum(is_own)[patches.photos[own]] - 1, size=is_own.sum())
    hits = hits_per_photo.sum(0)
    variance = hits_per_photo.var(0) if is_own.any() else np.zeros(len(balls))
    others = _race(patches, patches.rows_of(np.flatnonzero(~is_own)), balls, enough)
    return hits + others, hits, variance, np.count_nonzero(hits_per_photo, axis=0)


def _race(patches: Patches, rows: np.ndarray, balls: Clusters, enough: float) -> np.ndarray:
    """How many of these patches each ball holds, estimated from a sample once that many are `enough`."""
    rows = np.random.default_rng(0).permutation(rows)
    caught, totals = np.zeros(len(balls)), np.zeros(len(balls))
    running, tested = np.arange(len(balls)), 0
    while len(running) and tested < len(rows):
        sample = rows[tested : tested + np.clip(tested, _FIRST_SAMPLE, _LARGEST_SAMPLE)]
        tested += len(sample)
        caught[running] += _inside(patches, sample, balls[running])[0]
        totals[running] = caught[running] * len(rows) / tested
        running = running[caught[running] < enough]
    return totals


def _inside(
    patches: Patches, rows: np.ndarray, balls: Clusters, groups: np.ndarray | int = 0, size: int = 1
) -> np.ndarray:
    """[size, balls]: how many of these patches each ball holds, in each group of them."""
    return patches.features[rows].count_per_group(balls.centres, groups, size, patches.offsets[rows], balls.thresholds)


def equation1(accuracy: np.ndarray, variance: np.ndarray, m: float, n: float) -> np.ndarray:
    """The paper's score, F = p/n log(M / (σ² + N) + 1).

    Parameters
    ----------
    accuracy, variance : ndarray
        p / n and σ² of each cluster.
    m, n : float
        The constants M and N.

    Examples
    --------
    >>> equation1(np.array([0.5]), np.array([1.0]), m=2 * (np.e - 1), n=1)
    array([0.5])
    """
    return accuracy * _spread_term(variance, m, n)


def _spread_term(variance: np.ndarray, m: float, n: float) -> np.ndarray:
    return np.log1p(m / (variance + n))


def fit_constants(counts: Counts) -> tuple[float, float]:
    """The M and N that make the logarithm most like the accuracy, by least squares. Both are kept positive.

    Parameters
    ----------
    counts : Counts
        Of all the clusters.

    Examples
    --------
    >>> variance = np.arange(5.0)
    >>> counts = Counts(np.ones(5), np.log(3 / (variance + 2) + 1), variance, np.ones(5))
    >>> np.round(fit_constants(counts), 2)
    array([3., 2.])
    """
    accuracy = counts.accuracy

    def misfit(logs: np.ndarray) -> np.ndarray:
        return accuracy - _spread_term(counts.variance, *np.exp(logs))

    # Through `spread`, so that the sums are rounded alike on any number of cores.
    (fit,) = spread(partial(least_squares, misfit, bounds=_LOG_BOUNDS), [np.zeros(2)])
    return float(np.exp(fit.x[0])), float(np.exp(fit.x[1]))


def coverage(patches: Patches, labels: np.ndarray, clusters: Clusters, seed: int) -> list[np.ndarray]:
    """How well each cluster finds each photo of its class: 1 if the photo matches better than any stranger.

    A fixed number of strangers keeps the cost linear in photos and in classes.

    Parameters
    ----------
    patches : Patches
    labels : ndarray
        Each photo's class.
    clusters : Clusters
        Class by class.
    seed : int
        For drawing the strangers.

    Returns
    -------
    list of ndarray
        For each class, [its clusters, its photos].

    Examples
    --------
    The stranger at 2 is nearer to the centre than the photo at 5.

    >>> patches = Patches.from_vectors(np.array([[0.0], [1.0], [5.0], [2.0]]), photos=np.arange(4))
    >>> ball = Clusters.around(np.array([[0.5, 0]]), np.array([[0, 1]]), 0, patches)
    >>> coverage(patches, np.array([0, 0, 0, 1]), ball, seed=0)[0].round(2)
    array([[1.  , 1.  , 0.67]], dtype=float32)
    """
    return spread(partial(_coverage, patches, labels, seed), clusters.by_class())


def strangers(patches: Patches, labels: np.ndarray, label: int, count: int, seed: int) -> Candidates:
    """The patches of some random photos of the other classes.

    Parameters
    ----------
    patches : Patches
    labels : ndarray
        Each photo's class.
    label : int
        The class to leave out.
    count : int
        The most photos to draw.
    seed : int

    Examples
    --------
    >>> patches = Patches.from_vectors(np.eye(3), photos=np.arange(3))
    >>> strangers(patches, np.array([0, 1, 2]), label=1, count=5, seed=0).rows
    array([0, 2])
    """
    photos = np.random.default_rng([seed, label, count]).permutation(np.flatnonzero(labels != label))[:count]
    return Candidates(patches, patches.rows_of(np.sort(photos)), one_per_photo=True)


def _coverage(patches: Patches, labels: np.ndarray, seed: int, clusters: Clusters) -> np.ndarray:
    label = clusters.labels[0]
    own = _closeness_to_own_photos(patches, np.flatnonzero(labels == label), clusters)
    others = np.sort(strangers(patches, labels, label, _STRANGER_PHOTOS, seed).closeness(clusters.centres)[0])
    behind = np.array([np.searchsorted(theirs, ours) for theirs, ours in zip(others, own)])
    ahead = others.shape[1] - behind
    return (1 / (1 + ahead / _STRANGERS_TO_HALVE)).astype(np.float32)


def _closeness_to_own_photos(patches: Patches, photos: np.ndarray, clusters: Clusters) -> np.ndarray:
    """[clusters, photos]. A member helped to make the centre, so it is judged against the mean of the other members."""
    closeness = Candidates(patches, patches.rows_of(photos), one_per_photo=True).closeness(clusters.centres)[0]
    is_member = clusters.members >= 0
    cluster, members = np.nonzero(is_member)[0], clusters.members[is_member]
    size = is_member.sum(1)[cluster]
    with_centre = patches.features.dot_members(clusters.members, clusters.centres)[is_member]
    with_itself = -2 * patches.offsets[members]
    with_others = (size * with_centre - with_itself) / np.maximum(size - 1, 1)
    at = cluster, np.searchsorted(photos, patches.photos[members])
    closeness[at] = -np.inf
    np.maximum.at(closeness, at, np.where(size > 1, with_others + patches.offsets[members], -np.inf))
    return closeness
