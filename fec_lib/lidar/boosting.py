"""Boost-clustering (Frossyniotis et al. 2004), as Ramzi and Samadzadegan (2009) give it in section 2.1.

NumPy only: importing scikit-learn or SciPy would take longer than labelling a small tile.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

Quality = Literal["corrected", "printed"]
Base = Callable[[np.ndarray, int, np.random.Generator], np.ndarray]  # rows, count, generator -> centres

_TINY = 1e-12
_PIECE = 1024  # rows whose distances stay in the processor's cache


@dataclass(frozen=True)
class Ensemble:
    """The rounds that were kept: centres (rounds, clusters, features), pseudo-losses, and weights on entry."""

    centres: np.ndarray
    losses: np.ndarray
    weights: np.ndarray

    @property
    def votes(self) -> np.ndarray:
        """Each round's share of the vote, in proportion to log beta."""
        log_beta = np.maximum(np.log(_beta(self.losses)), _TINY)
        return log_beta / log_beta.sum()

    def memberships(self, rows: np.ndarray) -> np.ndarray:
        """The weighted vote of Equation 3, (rows, clusters)."""
        total = np.zeros((len(rows), self.centres.shape[1]))
        for vote, centres in zip(self.votes, self.centres, strict=True):
            total += vote * memberships(rows, centres)
        return total

    def predict(self, rows: np.ndarray) -> np.ndarray:
        pieces = np.array_split(rows, len(rows) // _PIECE + 1)
        return np.concatenate([self.memberships(piece).argmax(axis=1) for piece in pieces])


def boost(
    rows: np.ndarray, n_clusters: int, n_rounds: int, base: Base, quality: Quality, rng: np.random.Generator
) -> Ensemble:
    """Cluster `rows` (n, features) again and again, each time on a bootstrap that favours the unclear rows."""
    weights = np.full(len(rows), 1 / len(rows))
    vote = np.zeros((len(rows), n_clusters))
    kept: list[tuple[np.ndarray, float, np.ndarray]] = []
    for _ in range(n_rounds):
        centres = base(rows[rng.choice(len(rows), len(rows), p=weights)], n_clusters, rng)
        member = memberships(rows, centres)
        if kept:
            pairs = vote.argmax(axis=1) * n_clusters + member.argmax(axis=1)
            order = best_assignment(np.bincount(pairs, minlength=n_clusters**2).reshape(n_clusters, n_clusters))
            centres, member = centres[order], member[:, order]
        difficulty = cluster_quality(member, quality)
        loss = 0.5 * float(weights @ difficulty)  # Equation 1
        if loss >= 0.5 - _TINY and kept:  # step f; at exactly a half the round would have no vote
            break
        kept.append((centres, loss, weights))
        vote += max(np.log(_beta(loss)), _TINY) * member
        weights = weights * _beta(loss) ** difficulty  # Equation 2
        weights /= weights.sum()
    return Ensemble(*map(np.array, zip(*kept, strict=True)))


def memberships(rows: np.ndarray, centres: np.ndarray, power: float = 1) -> np.ndarray:
    """h_ij = 1 / sum_k (d_ij / d_ik) ** power.

    >>> memberships(np.array([[1.0]]), np.array([[0.0], [4.0]])).tolist()
    [[0.75, 0.25]]
    """
    squared = _squared_distances(rows, centres)
    closeness = np.reciprocal(np.maximum(squared, 1e-200, out=squared), out=squared)
    closeness **= power / 2
    closeness /= closeness.sum(axis=1, keepdims=True)
    return closeness


def cluster_quality(member: np.ndarray, quality: Quality) -> np.ndarray:
    """CQ of Equation 4: near 0 for a row that plainly belongs to one cluster. The page prints `- bad`."""
    good, bad = member.max(axis=1), member.min(axis=1)
    return 1 - good + bad if quality == "corrected" else np.maximum(1 - good - bad, 0)


def best_assignment(gain: np.ndarray) -> np.ndarray:
    """For each row of a square matrix its own column, so that the total gain is greatest (the Hungarian method).

    >>> best_assignment(np.array([[5, 4], [4, 0]])).tolist()
    [1, 0]
    """
    n = len(gain)
    cost = gain.max(axis=1, keepdims=True) - gain.astype(float)
    owner = np.full(n + 1, -1)  # column n is where each new row waits
    owner[cost.argmin(axis=1)] = np.arange(n)  # most rows simply get their best column
    for row in np.setdiff1d(np.arange(n), owner):
        owner[n], column = row, n
        slack, previous, seen = np.full(n, np.inf), np.full(n, n), np.zeros(n + 1, bool)
        while owner[column] >= 0:
            seen[column] = True
            closer = ~seen[:n] & (cost[owner[column]] < slack)
            slack[closer], previous[closer] = cost[owner[column], closer], column
            column = int(np.where(seen[:n], np.inf, slack).argmin())
            step = slack[column]
            cost[owner[seen]] -= step
            cost[:, seen[:n]] += step
            slack -= step
        while column != n:
            owner[column], column = owner[previous[column]], previous[column]
    return np.argsort(owner[:n])


def kmeans(rows: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Centres by Lloyd's algorithm from one k-means++ start."""
    centres = _spread_out_start(rows, n_clusters, rng)
    for _ in range(100):
        nearest = nearest_centre(rows, centres)
        counts = np.bincount(nearest, minlength=n_clusters)[:, None]
        sums = np.column_stack([np.bincount(nearest, column, n_clusters) for column in rows.T])
        centres, before = np.where(counts > 0, sums / np.maximum(counts, 1), centres), centres
        if _settled(before, centres):
            break
    return centres


def fuzzy_cmeans(rows: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Centres by Bezdek's fuzzy c-means, with fuzziness 2."""
    centres = _spread_out_start(rows, n_clusters, rng)
    for _ in range(100):
        pull = memberships(rows, centres, power=2) ** 2 + 1e-200
        centres, before = pull.T @ rows / pull.sum(axis=0)[:, None], centres
        if _settled(before, centres):
            break
    return centres


BASES: dict[str, Base] = {"kmeans": kmeans, "fuzzy": fuzzy_cmeans}


def nearest_centre(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    origin = centres.mean(axis=0)
    centres = centres - origin
    factors = np.vstack([-2 * centres.T, (centres**2).sum(axis=1)])
    rows = np.column_stack([rows - origin, np.ones(len(rows))])
    return np.concatenate([(rows[at : at + _PIECE] @ factors).argmin(axis=1) for at in range(0, len(rows), _PIECE)])


def _spread_out_start(rows: np.ndarray, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    columns = np.ascontiguousarray(rows.T)
    chosen, gap = [int(rng.integers(len(rows)))], np.full(len(rows), np.inf)
    for _ in range(n_clusters - 1):
        gap = np.minimum(gap, ((columns - columns[:, chosen[-1], None]) ** 2).sum(axis=0))
        total = np.cumsum(gap)
        chosen.append(int(np.searchsorted(total, rng.random() * total[-1])))
    return rows[chosen]


def _settled(before: np.ndarray, after: np.ndarray) -> bool:
    return bool(((after - before) ** 2).mean() <= 1e-4 * after.var(axis=0).mean())


def _squared_distances(rows: np.ndarray, centres: np.ndarray) -> np.ndarray:
    origin = centres.mean(axis=0)  # far from the origin the expansion below would lose its digits
    rows, centres = rows - origin, centres - origin
    squared = rows @ (-2 * centres.T)
    squared += np.einsum("ij,ij->i", centres, centres)
    squared += np.einsum("ij,ij->i", rows, rows)[:, None]
    return squared


def _beta(loss: np.ndarray | float) -> np.ndarray:
    loss = np.maximum(loss, _TINY)  # the printed CQ makes the loss 0, and beta infinite, for two clusters
    return (1 - loss) / loss
