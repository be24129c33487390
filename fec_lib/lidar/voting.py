"""Boost-clustering as a labeller: draw a sample of a survey, cluster it, name the clusters, and let the rounds vote."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy import ndarray

from fec_lib.errors import InputError
from fec_lib.lidar import rules
from fec_lib.lidar.boosting import BASES, Ensemble, boost, nearest_centre
from fec_lib.lidar.classes import BUILDING, GROUND, VEGETATION
from fec_lib.lidar.features import geometry, pulses
from fec_lib.lidar.recipes import LidarRecipe
from fec_lib.parallel import spread

_SAMPLE = 3000  # rows that are clustered
_POOL = 20_000  # cubes that stand for a survey and name its clusters, and as many again for each class of examples
_RANKS = 64
_UNSURE_SAY = 0.3  # of a certain member's; it names the clusters that have none
_ALIKE = 0.3  # the distance between two clusters over which examples count for both
_AS_FREQUENT = 0.5  # a cluster is half taught if examples are this frequent in it, beside a typical example's
_TYPICAL = 6  # how sharply a cluster's resemblance to the examples turns into their name

# How far each measure reaches in the space that is clustered. The rules rest mostly on the roofs nearby, so the
# clusters rest mostly on what a cube is like itself: that is what lets them find what the rules missed.
SCALES = {"headroom": 0.5, "roof cover": 0.5, "roof share": 0.0, "outline": 0.0, "open ground": 1.6, "intensity": 1.3}


@dataclass(frozen=True)
class Pool:
    """Rows of features that stand for some points.

    Attributes
    ----------
    keys : ndarray
        What identifies a row in any tile: the paper's features as a code, or a random number fixed by a cube's place.
    values : (n, features) ndarray
    weights : ndarray
        How many points or cubes each row stands for.
    taught : ndarray
        The class that the user's examples give a row, or 0.
    """

    keys: ndarray
    values: ndarray
    weights: ndarray
    taught: ndarray

    def select(self, rows: ndarray) -> Pool:
        """The rows with these numbers."""
        return Pool(self.keys[rows], self.values[rows], self.weights[rows], self.taught[rows])


def pooled(pools: Sequence[Pool], recipe: LidarRecipe) -> Pool:
    """One small pool for many. It depends neither on the order of the points nor on how they were cut into tiles.

    Parameters
    ----------
    pools : sequence of Pool
    recipe : LidarRecipe
        The paper's features keep every distinct row. Of cubes, those with the lowest keys stay.
    """
    columns = zip(*((pool.keys, pool.values, pool.weights, pool.taught) for pool in pools), strict=True)
    whole = Pool(*map(np.concatenate, columns))
    if recipe.lidar_features == "pulses":
        _, first, place = np.unique(whole.keys, return_index=True, return_inverse=True)
        return replace(whole.select(first), weights=np.bincount(place, whole.weights, len(first)))

    kept, weights = [np.zeros(0, int)], [np.zeros(0)]
    for taught in np.flatnonzero(np.bincount(whole.taught, whole.weights)):
        rows = np.flatnonzero((whole.taught == taught) & (whole.weights > 0))
        total = whole.weights[rows].sum()
        if len(rows) > _POOL:
            rows = rows[np.argpartition(whole.keys[rows], _POOL)[:_POOL]]
        kept.append(rows[np.argsort(whole.keys[rows])])
        weights.append(np.full(len(rows), total / len(rows)))
    return replace(whole.select(np.concatenate(kept)), weights=np.concatenate(weights))


def rank_edges(pool: Pool) -> ndarray:
    """The values that part the pool's intensity and greenness into equal ranks, (ranks, 2)."""
    columns = [geometry.NAMES.index(name) for name in geometry.RANKED]
    if not len(pool.keys):
        return np.zeros((1, len(columns)))
    return np.quantile(pool.values[:, columns].astype(float), np.arange(1, _RANKS) / _RANKS, axis=0)


def ranked(measures: ndarray, edges: ndarray) -> ndarray:
    """A copy of `measures` in which intensity and greenness are ranks from 0 to 1, by the `rank_edges`."""
    features = measures.astype(np.float32)
    for name, steps in zip(geometry.RANKED, edges.T, strict=True):
        column = geometry.NAMES.index(name)
        features[:, column] = np.searchsorted(steps, features[:, column]) / len(steps)
    return features


@dataclass(frozen=True)
class Clustering:
    """A survey's clusters, and what they are called.

    Attributes
    ----------
    sample : (n, features) ndarray
        The rows that were clustered.
    sample_classes : ndarray
        The class that the vote gives each.
    ensemble : Ensemble
        The rounds.
    classes : ndarray
        The LAS classes that are voted on.
    names : (voters, clusters, classes) ndarray
        How each cluster's vote is shared out. Each round is a voter, unless the rounds vote on clusters.
    taught : (voters, clusters, classes) ndarray
        How far the user's examples overrule that, and for which class.
    edges : ndarray or None
        The `rank_edges`, unless the features are the paper's.
    recipe : LidarRecipe
    """

    sample: ndarray
    sample_classes: ndarray
    ensemble: Ensemble
    classes: ndarray
    names: ndarray
    taught: ndarray
    edges: ndarray | None
    recipe: LidarRecipe

    def chances(self, values: ndarray) -> ndarray:
        """Each row's share of the vote for each of `classes`. What the rules are certain of needs no vote."""
        if self.edges is None:
            return self._tally(values, self.names)
        chances = _widened(rules.chances(values, self.recipe.lean), self.classes)
        unsure = np.flatnonzero(chances.max(axis=1) < self.recipe.certainty)
        chances[unsure] = self._tally(_space(values[unsure], self.edges), self.names)
        if self.taught.any():
            taught = self._tally(_space(values, self.edges), self.taught)
            chances = taught + (1 - taught.sum(axis=1, keepdims=True)) * chances
        return chances

    def _tally(self, rows: ndarray, names: ndarray) -> ndarray:
        tally = np.zeros((len(rows), len(self.classes)))
        if len(rows):
            for shares, (vote, clusters) in zip(names, _voters(self.ensemble, rows, len(names)), strict=True):
                tally += (vote * shares).take(clusters, axis=0)
        return tally


def cluster_pool(pool: Pool, recipe: LidarRecipe, seed: int) -> Clustering:
    """Boost-cluster a sample of a pool, and name the clusters.

    Parameters
    ----------
    pool : Pool
        From `pooled`.
    recipe : LidarRecipe
    seed : int
        Of the bootstraps and of the base clusterer.
    """
    if not len(pool.keys):
        raise InputError("there is nothing to cluster: every point is ground or noise")
    # As one job, which has a single BLAS thread: more would only wait for each other on matrices this small.
    return spread(partial(_clustered, pool, recipe), [seed])[0]


def _clustered(pool: Pool, recipe: LidarRecipe, seed: int) -> Clustering:
    build = _by_signatures if recipe.lidar_features == "pulses" else _by_members
    found, drawn = build(pool, recipe, seed)
    return replace(found, sample_classes=found.classes[found.chances(pool.values[drawn]).argmax(axis=1)])


def _by_signatures(pool: Pool, recipe: LidarRecipe, seed: int) -> tuple[Clustering, ndarray]:
    """The paper's way: a cluster is named by its mean features."""
    weights = pool.weights**recipe.sample_power
    drawn = _drawn(weights)
    ensemble = _boosted(pool.values[drawn], recipe, seed)
    if recipe.vote == "classes":
        named = np.array([pulses.name(centres) for centres in ensemble.centres])
    else:
        winners, found = np.unique(ensemble.predict(pool.values), return_inverse=True)  # a cluster may win no row
        sums = np.column_stack([np.bincount(found, weights * column) for column in pool.values.T])
        named = np.full((1, recipe.clusters), GROUND)
        named[0, winners] = pulses.name(sums / np.bincount(found, weights)[:, None])
    classes = np.array([GROUND, VEGETATION, BUILDING], np.uint8)
    names = (named[..., None] == classes).astype(float)
    return Clustering(pool.values[drawn], named[:0], ensemble, classes, names, 0 * names, None, recipe), drawn


def _by_members(pool: Pool, recipe: LidarRecipe, seed: int) -> tuple[Clustering, ndarray]:
    """The improved way: a cluster is named by its certain members, and by the user's examples in it."""
    classes = np.union1d(rules.CLASSES, pool.taught[pool.taught > 0])
    chances = _widened(rules.chances(pool.values, recipe.lean), classes)
    certain = chances.max(axis=1) >= recipe.certainty
    say = np.where(certain[:, None], chances >= recipe.certainty, _UNSURE_SAY * chances) * pool.weights[:, None]

    # Rare kinds are drawn more often than their share, so that they get clusters of their own.
    kind = np.where(pool.taught > 0, 256 + pool.taught.astype(int), certain * classes[chances.argmax(axis=1)])
    share = pool.weights * np.bincount(kind, pool.weights)[kind] ** (recipe.sample_power - 1)
    drawn = _drawn(share)
    edges = rank_edges(pool)
    rows = _space(pool.values, edges)
    ensemble = _boosted(rows[drawn].astype(float), recipe, seed)

    names, taught = [], []
    for _, clusters in _voters(ensemble, rows, len(ensemble.centres) if recipe.vote == "classes" else 1):
        totals = np.column_stack([np.bincount(clusters, column, recipe.clusters) for column in say.T])
        totals += 1e-9 * (classes == VEGETATION)  # for a cluster that is empty
        names.append(totals / totals.sum(axis=1, keepdims=True))
        taught.append(_resemblance(pool, rows, clusters, classes, recipe.clusters))
    sample = ranked(pool.values[drawn], edges)
    return Clustering(sample, classes[:0], ensemble, classes, np.array(names), np.array(taught), edges, recipe), drawn


def _resemblance(pool: Pool, rows: ndarray, clusters: ndarray, classes: ndarray, n_clusters: int) -> ndarray:
    """Per cluster and class, from 0 to 1: are examples as frequent in it as in the cluster of a typical example?

    A few leaves inside a building's polygon fall into clusters full of unmarked leaves, and so teach nothing.
    """
    resemblance = np.zeros((n_clusters, len(classes)))
    if not pool.taught.any():
        return resemblance
    sizes = np.bincount(clusters, pool.weights, n_clusters) + 1e-9
    centres = np.column_stack([np.bincount(clusters, pool.weights * column, n_clusters) / sizes for column in rows.T])
    alike = np.exp(-((centres[:, None] - centres) ** 2).sum(axis=2) / (2 * _ALIKE**2))  # no two glasshouses are equal
    for column, code in enumerate(classes):
        marked = pool.taught == code
        if marked.any():
            frequency = alike @ np.bincount(clusters[marked], pool.weights[marked], n_clusters) / (alike @ sizes)
            odds = (frequency / (_AS_FREQUENT * np.median(frequency[clusters[marked]]))) ** _TYPICAL
            resemblance[:, column] = odds / (1 + odds)
    return resemblance / np.maximum(resemblance.sum(axis=1, keepdims=True), 1)


def _drawn(weights: ndarray) -> ndarray:
    """Rows at even intervals of their running weight."""
    running = np.cumsum(weights)
    return np.searchsorted(running, (np.arange(_SAMPLE) + 0.5) / _SAMPLE * running[-1])


def _boosted(sample: ndarray, recipe: LidarRecipe, seed: int) -> Ensemble:
    base, rng = BASES[recipe.base], np.random.default_rng(seed)
    if recipe.boost_rounds:
        return boost(sample, recipe.clusters, recipe.boost_rounds, base, recipe.quality, rng)
    # One round with the only vote, on the whole sample.
    return Ensemble(base(sample, recipe.clusters, rng)[None], np.zeros(1), np.full((1, _SAMPLE), 1 / _SAMPLE))


def _voters(ensemble: Ensemble, rows: ndarray, count: int) -> Iterator[tuple[float, ndarray]]:
    """Each voter's share of the vote, and its cluster for each row. A single voter is the whole ensemble."""
    if count == 1:
        yield 1.0, ensemble.predict(rows)
    else:
        for vote, centres in zip(ensemble.votes, ensemble.centres, strict=True):
            yield vote, nearest_centre(rows, centres)


def _space(measures: ndarray, edges: ndarray) -> ndarray:
    return ranked(measures, edges) * np.array([SCALES.get(name, 1) for name in geometry.NAMES], np.float32)


def _widened(chances: ndarray, classes: ndarray) -> ndarray:
    """The rules' chances, with empty columns for classes that only the examples have."""
    wide = np.zeros((len(chances), len(classes)), np.float32)
    wide[:, np.searchsorted(classes, rules.CLASSES)] = chances
    return wide
