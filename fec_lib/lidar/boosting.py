"""Boost-clustering (Frossyniotis et al. 2004), as Ramzi and Samadzadegan (2009) give it in section 2.1.

The base clusterers are our own, as importing scikit-learn would take longer than labelling a small tile. Tables of
distances have a row per cluster, because NumPy is much quicker along long rows than along short ones.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy import ndarray
from scipy.optimize import linear_sum_assignment

Quality = Literal["corrected", "printed"]
Base = Callable[[ndarray, int, np.random.Generator], ndarray]  # rows, count, generator -> centres

_TINY = 1e-12  # the least pseudo-loss and vote
_AT_A_CENTRE = 1e-200  # the least squared distance, so that a row on a centre divides by no zero
_CHANCE = 0.5  # the pseudo-loss of a round that says nothing
_PIECE = 32_768  # distances that stay in the processor's cache
_MOST_STEPS = 100  # of a base clusterer
_SETTLED = 1e-4  # it stops when the centres' squared moves are under this share of their variance


@dataclass(frozen=True)
class Ensemble:
    """The rounds of boosting that were kept.

    Attributes
    ----------
    centres : (rounds, clusters, features) ndarray
        Numbered alike in every round.
    losses : (rounds,) ndarray
        The pseudo-losses.
    weights : (rounds, n) ndarray
        The distribution that each round drew from.

    Examples
    --------
    >>> one_round = Ensemble(np.array([[[0.0], [4.0]]]), np.array([0.1]), np.ones((1, 1)))
    >>> one_round.predict(np.array([[1.0], [3.0]])).tolist()
    [0, 1]
    """

    centres: ndarray
    losses: ndarray
    weights: ndarray

    @property
    def votes(self) -> ndarray:
        """Each round's share of the vote, in proportion to log beta."""
        log_beta = _vote(self.losses)
        return log_beta / log_beta.sum()

    def memberships(self, rows: ndarray) -> ndarray:
        """The weighted vote of Equation 3 for `rows` (n, features): (n, clusters)."""
        return np.concatenate(list(self._tallies(rows)))

    def predict(self, rows: ndarray) -> ndarray:
        """The cluster that wins the vote for each of `rows`."""
        return np.concatenate([tally.argmax(axis=1) for tally in self._tallies(rows)])

    def _tallies(self, rows: ndarray) -> Iterator[ndarray]:
        votes = self.votes
        for piece in _pieces(len(rows), self.centres.shape[1]):
            table = _Distances(rows[piece], origin=self.centres[0].mean(axis=0))
            tally = votes[0] * table.memberships(self.centres[0])
            for vote, centres in zip(votes[1:], self.centres[1:], strict=True):
                tally += vote * table.memberships(centres)
            yield tally.T


def boost(
    rows: ndarray, n_clusters: int, n_rounds: int, base: Base, quality: Quality, rng: np.random.Generator
) -> Ensemble:
    """Cluster `rows` again and again, each time on a bootstrap that favours the rows that were unclear.

    Parameters
    ----------
    rows : (n, features) ndarray
    n_clusters, n_rounds : int
        The paper's C and T. Fewer rounds are kept if the pseudo-loss reaches a half.
    base : callable
        Takes a bootstrap, `n_clusters` and `rng`, and returns centres. `kmeans` is one.
    quality : {"corrected", "printed"}
        The reading of Equation 4; see `cq`.
    rng : numpy.random.Generator

    Returns
    -------
    Ensemble

    Examples
    --------
    >>> rows = np.repeat([[0.0], [1.0], [10.0], [11.0]], 5, axis=0)
    >>> ensemble = boost(rows, 2, 3, kmeans, "corrected", np.random.default_rng(0))
    >>> np.bincount(ensemble.predict(rows)).tolist()
    [10, 10]
    """
    n, distances = len(rows), _Distances(rows)
    weights = np.full(n, 1 / n)
    tally = np.zeros((n_clusters, n))
    kept: list[tuple[ndarray, float, ndarray]] = []
    for _ in range(n_rounds):
        bootstrap = rows.repeat(rng.multinomial(n, weights), axis=0)
        centres = base(bootstrap, n_clusters, rng)
        member = distances.memberships(centres)
        if kept:
            order = renumbering(_winners(tally), _winners(member), n_clusters)
            centres, member = centres[order], member[order]
        difficulty = cq(member.T, quality)
        loss = 0.5 * float(weights @ difficulty)  # Equation 1
        if loss >= _CHANCE - _TINY and kept:  # step f; at exactly a half the round would have no vote
            break
        kept.append((centres, loss, weights))
        member *= _vote(loss)
        tally += member  # Equation 3
        weights = weights * np.exp(np.log(_beta(loss)) * difficulty)  # Equation 2: times beta to the power CQ
        weights /= weights.sum()
    return Ensemble(*map(np.array, zip(*kept, strict=True)))


def memberships(rows: ndarray, centres: ndarray) -> ndarray:
    """How much each row belongs to each cluster: h_ij = 1 / sum_k (d_ij / d_ik).

    Parameters
    ----------
    rows : (n, features) ndarray
    centres : (clusters, features) ndarray

    Examples
    --------
    >>> memberships(np.array([[1.0]]), np.array([[0.0], [4.0]])).tolist()
    [[0.75, 0.25]]
    """
    return _Distances(rows).memberships(centres).T


def cq(member: ndarray, quality: Quality) -> ndarray:
    """The paper's index CQ, of Equation 4: near 0 for a row that plainly belongs to one cluster.

    Parameters
    ----------
    member : (n, clusters) ndarray
        From `memberships`. A row's greatest is `good`, and its least is `bad`.
    quality : {"corrected", "printed"}
        1 - good + bad, or 1 - good - bad as the page prints it.

    Examples
    --------
    >>> cq(np.array([[0.75, 0.25]]), "corrected").tolist(), cq(np.array([[0.75, 0.25]]), "printed").tolist()
    ([0.5], [0.0])
    """
    good, bad = member.max(axis=1), member.min(axis=1)
    return 1 - good + bad if quality == "corrected" else np.maximum(1 - good - bad, 0)


def renumbering(before: ndarray, now: ndarray, n_clusters: int) -> ndarray:
    """For each earlier cluster the new one that continues it, so that they share most rows (the Hungarian method).

    Parameters
    ----------
    before, now : (n,) ndarray of int
        Each row's cluster.
    n_clusters : int

    Examples
    --------
    >>> renumbering(np.array([0, 0, 1, 2]), np.array([2, 2, 0, 1]), 3).tolist()
    [2, 0, 1]
    """
    shared = np.bincount(before * n_clusters + now, minlength=n_clusters**2).reshape(n_clusters, n_clusters)
    return linear_sum_assignment(shared, maximize=True)[1]


def kmeans(rows: ndarray, n_clusters: int, rng: np.random.Generator) -> ndarray:
    """Centres by Lloyd's algorithm, from one k-means++ start.

    Parameters
    ----------
    rows : (n, features) ndarray
    n_clusters : int
    rng : numpy.random.Generator

    Examples
    --------
    >>> sorted(kmeans(np.array([[0.0], [2.0], [100.0]]), 2, np.random.default_rng(0)).ravel().tolist())
    [1.0, 100.0]
    """
    return _alternate(rows, n_clusters, rng, _nearest_only)


def fuzzy_cmeans(rows: ndarray, n_clusters: int, rng: np.random.Generator) -> ndarray:
    """Centres by Bezdek's fuzzy c-means, with fuzziness 2. The parameters are those of `kmeans`.

    Examples
    --------
    >>> sorted(fuzzy_cmeans(np.array([[0.0], [2.0], [100.0]]), 2, np.random.default_rng(0)).ravel().round().tolist())
    [1.0, 100.0]
    """
    return _alternate(rows, n_clusters, rng, _fuzzy_pull)


BASES: dict[str, Base] = {"kmeans": kmeans, "fuzzy": fuzzy_cmeans}


def nearest_centre(rows: ndarray, centres: ndarray) -> ndarray:
    """The number of the centre that is nearest to each row. The parameters are those of `memberships`.

    Examples
    --------
    >>> nearest_centre(np.array([[1.0], [3.0]]), np.array([[0.0], [4.0]])).tolist()
    [0, 1]
    """
    origin = centres.mean(axis=0)
    centres = centres - origin
    factors = np.vstack([-2 * centres.T, (centres**2).sum(axis=1)])  # a row's own length is the same to every centre
    rows = np.column_stack([rows - origin, np.ones(len(rows))])
    return np.concatenate([(rows[piece] @ factors).argmin(axis=1) for piece in _pieces(len(rows), len(centres))])


class _Distances:
    """Rows laid out so that one product gives their squared distances to any centres: |c|^2 - 2 c.x + |x|^2."""

    def __init__(self, rows: ndarray, origin: ndarray | None = None) -> None:
        # Far from the origin that sum would lose its digits.
        self.origin = rows[:: len(rows) // 100 + 1].mean(axis=0) if origin is None else origin
        self.terms = np.ones((rows.shape[1] + 2, len(rows)))  # x, then 1, then |x|^2
        offsets = np.subtract(rows.T, self.origin[:, None], out=self.terms[:-2])
        np.einsum("ij,ij->j", offsets, offsets, out=self.terms[-1])

    def factors(self, centres: ndarray) -> ndarray:
        offsets = centres - self.origin
        return np.column_stack([-2 * offsets, (offsets**2).sum(axis=1), np.ones(len(centres))])

    def squared(self, centres: ndarray) -> ndarray:
        squared = self.factors(centres) @ self.terms
        return np.maximum(squared, _AT_A_CENTRE, out=squared)

    def memberships(self, centres: ndarray) -> ndarray:
        table = self.squared(centres)
        np.sqrt(table, out=table)
        np.reciprocal(table, out=table)
        table *= 1 / table.sum(axis=0)
        return table


def _alternate(rows: ndarray, n_clusters: int, rng: np.random.Generator, pull: Callable[[ndarray], ndarray]) -> ndarray:
    """Move each centre to the mean of the rows, weighted by the `pull` of their squared distances, until all rest."""
    distances = _Distances(rows)
    centres = _spread_out_start(rows, distances, n_clusters, rng)
    pieces = [distances.terms[:, piece] for piece in _pieces(len(rows), n_clusters)]
    for _ in range(_MOST_STEPS):
        factors = distances.factors(centres)
        sums = np.sum([pull(factors @ terms) @ terms[:-1].T for terms in pieces], axis=0)
        offsets, weights = sums[:, :-1], sums[:, -1:]
        means = distances.origin + offsets / np.maximum(weights, _AT_A_CENTRE)
        centres, before = np.where(weights > 0, means, centres), centres
        if ((centres - before) ** 2).mean() <= _SETTLED * centres.var(axis=0).mean():
            break
    return centres


def _nearest_only(squared: ndarray) -> ndarray:
    return np.equal(squared, squared.min(axis=0), out=squared, casting="unsafe")


def _fuzzy_pull(squared: ndarray) -> ndarray:
    closeness = 1 / np.maximum(squared, _AT_A_CENTRE)
    return (closeness / closeness.sum(axis=0)) ** 2


def _spread_out_start(rows: ndarray, distances: _Distances, n_clusters: int, rng: np.random.Generator) -> ndarray:
    """k-means++: each further centre is a row, drawn by its squared distance from the nearest centre so far."""
    chosen, gap = [int(rng.integers(len(rows)))], np.full(len(rows), np.inf)
    for _ in range(n_clusters - 1):
        np.minimum(gap, distances.squared(rows[chosen[-1:]])[0], out=gap)
        running = np.cumsum(gap)
        chosen.append(int(np.searchsorted(running, rng.random() * running[-1])))
    return rows[chosen]


def _winners(table: ndarray) -> ndarray:
    """`table.argmax(axis=0)`, the last of equals, in a fraction of its time."""
    numbers = np.arange(len(table), dtype=np.min_scalar_type(len(table)))[:, None]
    return ((table == table.max(axis=0)) * numbers).max(axis=0).astype(int)


def _pieces(n_rows: int, n_clusters: int) -> list[slice]:
    step = max(_PIECE // n_clusters, 1)
    return [slice(start, start + step) for start in range(0, max(n_rows, 1), step)]


def _beta(loss: ndarray | float) -> ndarray:
    loss = np.maximum(loss, _TINY)  # the printed CQ makes the loss 0, and beta infinite, for two clusters
    return (1 - loss) / loss


def _vote(loss: ndarray | float) -> ndarray:
    return np.maximum(np.log(_beta(loss)), _TINY)
