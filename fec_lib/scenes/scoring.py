"""The evidence on each cluster (section 3.3): what falls inside its ball, or which photos it finds before strangers."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.optimize import least_squares

from fec_lib.parallel import spread
from fec_lib.scenes.clustering import SEEDS_AT_ONCE, Clusters, Pool
from fec_lib.scenes.patches import Patches

_STRANGERS = 160
_STRANGERS_TO_HALVE = 2  # a photo is half covered when this many match better


@dataclass(frozen=True)
class Counts:
    """For each cluster, the terms of Equation 1 over the training and validation parts together."""

    inside: np.ndarray  # n: patches in the ball
    hits: np.ndarray  # p: those of the cluster's class
    variance: np.ndarray  # σ²: of the hits per photo, over every photo of the class
    photos_hit: np.ndarray

    @property
    def accuracy(self) -> np.ndarray:
        return self.hits / np.maximum(self.inside, 1)


def count_inside(patches: Patches, labels: np.ndarray, clusters: Clusters) -> Counts:
    """Test every patch against every ball. `labels` gives each photo's class."""
    blocks = [clusters[start : start + SEEDS_AT_ONCE] for start in range(0, len(clusters), SEEDS_AT_ONCE)]
    return Counts(*map(np.concatenate, zip(*spread(partial(_count, patches, labels), blocks))))


def _count(patches: Patches, labels: np.ndarray, balls: Clusters) -> tuple[np.ndarray, ...]:
    inside = patches.features.count_per_group(
        balls.centres, patches.photos, len(labels), patches.offsets, balls.thresholds
    )
    own = labels[:, None] == balls.labels
    hits, photos = inside * own, np.maximum(own.sum(0), 1)
    variance = (hits.astype(float) ** 2).sum(0) / photos - (hits.sum(0) / photos) ** 2
    return inside.sum(0), hits.sum(0), variance.clip(0), np.count_nonzero(hits, axis=0)


def spread_term(variance: np.ndarray, m: float, n: float) -> np.ndarray:
    return np.log1p(m / (variance + n))


def equation1(accuracy: np.ndarray, variance: np.ndarray, m: float, n: float) -> np.ndarray:
    """F = p/n log(M / (σ² + N) + 1).

    >>> equation1(np.array([0.5]), np.array([1.0]), m=2 * (np.e - 1), n=1)
    array([0.5])
    """
    return accuracy * spread_term(variance, m, n)


def fit_constants(counts: Counts) -> tuple[float, float]:
    """The M and N that make the logarithm most like the accuracy, by least squares. Both are kept positive."""

    def misfit(logs: np.ndarray) -> np.ndarray:
        return counts.accuracy - spread_term(counts.variance, *np.exp(logs))

    (fit,) = spread(partial(least_squares, misfit, bounds=(-12, 12)), [np.zeros(2)])
    return float(np.exp(fit.x[0])), float(np.exp(fit.x[1]))


def coverage(patches: Patches, labels: np.ndarray, clusters: Clusters, seed: int) -> list[np.ndarray]:
    """For each class, [its clusters, its photos]: 1 where the photo matches better than any stranger, less if not.

    A fixed number of strangers, photos of the other classes, keeps the cost linear in photos and in classes.
    """
    return spread(
        partial(_coverage, patches, labels, seed), [clusters[clusters.labels == c] for c in np.unique(labels)]
    )


def strangers(patches: Patches, labels: np.ndarray, label: int, count: int, seed: int) -> Pool:
    """The patches of up to `count` random photos of the other classes."""
    photos = np.random.default_rng([seed, label, count]).permutation(np.flatnonzero(labels != label))[:count]
    return Pool(patches, patches.rows_of(np.sort(photos)), one_per_photo=True)


def _coverage(patches: Patches, labels: np.ndarray, seed: int, clusters: Clusters) -> np.ndarray:
    photos = np.flatnonzero(labels == clusters.labels[0])
    pool = Pool(patches, patches.rows_of(photos), one_per_photo=True)
    own = pool.closeness(clusters.centres)[0]
    # A member helped to make the centre, so it is judged against the mean of the other members.
    cluster, rank = np.nonzero(clusters.members >= 0)
    member, size = clusters.members[cluster, rank], (clusters.members >= 0).sum(1)[cluster]
    with_all = np.einsum("nd,nd->n", patches.features[member].floats(), clusters.centres[cluster])
    with_others = (size * with_all + 2 * patches.offsets[member]) / np.maximum(size - 1, 1) + patches.offsets[member]
    at = cluster, np.searchsorted(photos, patches.photos[member])
    own[at] = -np.inf
    np.maximum.at(own, at, np.where(size > 1, with_others, -np.inf))
    others = np.sort(strangers(patches, labels, clusters.labels[0], _STRANGERS, seed).closeness(clusters.centres)[0])
    ahead = others.shape[1] - np.array([np.searchsorted(*pair) for pair in zip(others, own)])
    return (1 / (1 + ahead / _STRANGERS_TO_HALVE)).astype(np.float32)
