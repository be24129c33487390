"""Fast Exemplar Clustering (section 3.2): a seed patch takes in its nearest neighbours, twice, and becomes a ball."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fec_lib.compiled import compiled
from fec_lib.parallel import spread
from fec_lib.scenes.patches import Patches
from fec_lib.scenes.recipes import SceneRecipe

SEEDS_AT_ONCE = 1200  # in one product with their class's patches: enough that gathering those costs little
_MOST_MOVES = 30  # of a centre that is to converge; a few go round in circles
_SLACK = 3e-4  # the share of a product that rounding can lose, given back so that every member is inside its ball
_BARE_ROUNDS = 2  # bare seeds get a radius that typically holds as many patches as this many rounds add


@dataclass(frozen=True)
class Clusters:
    """Detectors. A patch x is inside one if `x . centre - |x|²/2` reaches its threshold: a Euclidean ball.

    Parameters
    ----------
    centres : ndarray of shape (n, dimensions)
    thresholds : ndarray of shape (n,)
    labels : ndarray of shape (n,)
        Class numbers.
    members : ndarray of shape (n, size)
        Indices of patches: the seed, then each round's, the nearest first. -1 pads.

    Examples
    --------
    >>> patches = Patches.from_vectors(np.array([[0.0, 0], [4, 0]]), photos=np.arange(2))
    >>> Clusters.around(np.array([[1.0, 0]]), np.array([[0, 1]]), 0, patches).radii.round(2)
    array([3.], dtype=float32)
    """

    centres: np.ndarray
    thresholds: np.ndarray
    labels: np.ndarray
    members: np.ndarray

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: Any) -> Clusters:
        return Clusters(*(getattr(self, field.name)[index] for field in fields(self)))

    @classmethod
    def joined(cls, pieces: Sequence[Clusters]) -> Clusters:
        """The clusters of all the pieces, one piece after another."""
        return cls(*(np.concatenate([getattr(piece, field.name) for piece in pieces]) for field in fields(cls)))

    @classmethod
    def around(cls, centres: np.ndarray, members: np.ndarray, label: int, patches: Patches) -> Clusters:
        """The smallest balls about these centres that hold their members."""
        closeness = patches.features.dot_members(members, centres) + patches.offsets[members]
        farthest = np.where(members >= 0, closeness, np.inf).min(1)
        longest_member = np.sqrt(-2 * patches.offsets[members].min(1))
        thresholds = farthest - _SLACK * np.sqrt(_squared_lengths(centres)) * longest_member
        labels = np.full(len(centres), label)
        return cls(centres.astype(np.float32, copy=False), thresholds.astype(np.float32), labels, members)

    def by_class(self, most: int | None = None) -> list[Clusters]:
        """The clusters of each class in turn, as views, in pieces of at `most` so many."""
        ends = [*np.flatnonzero(np.diff(self.labels)) + 1, len(self)]
        size = most or len(self)
        return [self[at : min(at + size, end)] for start, end in pairwise([0, *ends]) for at in range(start, end, size)]

    @property
    def radii(self) -> np.ndarray:
        """The radius of each ball."""
        return np.sqrt(np.maximum(_squared_lengths(self.centres) - 2 * self.thresholds, 0))


def _squared_lengths(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nd,nd->n", vectors, vectors)


def validation_photos(labels: np.ndarray, recipe: SceneRecipe, seed: int) -> np.ndarray:
    """Which photos only score clusters: a random half of each class, if the recipe has a validation part.

    Parameters
    ----------
    labels : ndarray
        Each photo's class.
    recipe : SceneRecipe
    seed : int

    Examples
    --------
    >>> int(validation_photos(np.array([0, 0, 1, 1, 1]), SceneRecipe("plain"), seed=0).sum())
    2
    """
    held_out, rng = np.zeros(len(labels), bool), np.random.default_rng(seed)
    if recipe.validation:
        for label in np.unique(labels):
            photos = rng.permutation(np.flatnonzero(labels == label))
            held_out[photos[: len(photos) // 2]] = True
    return held_out


class SeedJob(NamedTuple):
    """A block of work: a class, its patches outside the validation part, and the positions of seeds among them."""

    label: int
    rows: np.ndarray
    seeds: np.ndarray


def seed_jobs(
    patches: Patches,
    labels: np.ndarray,
    held_out: np.ndarray,
    recipe: SceneRecipe,
    seed: int,
    at_once: int,
    only: int | None = None,
) -> list[SeedJob]:
    """Each class's seeds in a random order, which is the same for every learner, cut into blocks.

    Parameters
    ----------
    patches, labels, held_out, recipe, seed, only
        As for `grow_clusters`.
    at_once : int
        The most seeds in a block.

    Examples
    --------
    >>> patches, labels = Patches.from_vectors(np.eye(3), photos=np.arange(3)), np.zeros(3, int)
    >>> [len(job.seeds) for job in seed_jobs(patches, labels, labels > 0, SceneRecipe("plain"), 0, at_once=2)]
    [2, 1]
    """
    jobs = []
    for label in np.unique(labels) if only is None else [only]:
        rows = patches.rows_of(np.flatnonzero((labels == label) & ~held_out))
        seeds = np.random.default_rng([seed, label]).permutation(len(rows))[: recipe.seeds_per_class or None]
        jobs += [SeedJob(label, rows, seeds[start : start + at_once]) for start in range(0, len(seeds), at_once)]
    return jobs


def grow_clusters(
    patches: Patches, labels: np.ndarray, held_out: np.ndarray, recipe: SceneRecipe, seed: int, only: int | None = None
) -> Clusters:
    """A cluster from every seed, class by class.

    Parameters
    ----------
    patches : Patches
    labels : ndarray
        Each photo's class.
    held_out : ndarray of bool
        The photos of the validation part, whose patches join no cluster.
    recipe : SceneRecipe
    seed : int
        For drawing the seeds.
    only : int, optional
        The one class to grow.

    Examples
    --------
    >>> patches, labels = Patches.from_vectors(np.array([[0.0], [1], [5]]), photos=np.arange(3)), np.zeros(3, int)
    >>> clusters = grow_clusters(patches, labels, labels > 0, SceneRecipe("plain", rounds=1, neighbours=1), seed=0)
    >>> sorted(clusters.members.tolist())
    [[0, 1], [1, 0], [2, 1]]
    """
    jobs = seed_jobs(patches, labels, held_out, recipe, seed, SEEDS_AT_ONCE, only)
    if recipe.grows:
        return Clusters.joined(spread(partial(_grow, patches, recipe), jobs))
    # The paper's bare seeds share one radius. Each keeps its nearest as members, which tell when two seeds are alike.
    balls = Clusters.joined(spread(partial(_bare, patches, recipe), jobs))
    return replace(balls, thresholds=(_squared_lengths(balls.centres) - np.median(balls.radii) ** 2) / 2)


def _grow(patches: Patches, recipe: SceneRecipe, job: SeedJob) -> Clusters:
    pool = Candidates(patches, job.rows, recipe.one_per_photo)
    members = job.seeds[:, None]
    for _ in range(recipe.rounds):
        added = pool.nearest(pool.mean(members), recipe.neighbours, members)
        members = np.hstack([members, added])
    if recipe.converge:
        members = _converged(pool, members)
    return Clusters.around(pool.mean(members), pool.in_all(members), job.label, patches)


def _converged(pool: Candidates, members: np.ndarray) -> np.ndarray:
    """Replace each cluster's members by the nearest to their mean, until they stay the same."""
    members, moving = members.copy(), np.arange(len(members))
    for _ in range(_MOST_MOVES):
        before = np.sort(members[moving])
        distinct, which = np.unique(before, axis=0, return_inverse=True)  # clusters that have met move as one
        members[moving] = pool.nearest(pool.mean(distinct), members.shape[1])[which.ravel()]
        moving = moving[(before != np.sort(members[moving])).any(1)]
        if not len(moving):
            break
    return members


def _bare(patches: Patches, recipe: SceneRecipe, job: SeedJob) -> Clusters:
    pool, seeds = Candidates(patches, job.rows, recipe.one_per_photo), job.seeds[:, None]
    centres = pool.mean(seeds)
    members = np.hstack([seeds, pool.nearest(centres, _BARE_ROUNDS * recipe.neighbours, seeds)])
    return Clusters.around(centres, pool.in_all(members), job.label, patches)


class Candidates:
    """The patches that a cluster may take in. Members are positions among them, and -1 pads.

    Parameters
    ----------
    patches : Patches
    rows : ndarray
        Which of them are in the pool.
    one_per_photo : bool
        Offer only the nearest patch of each photo.

    Examples
    --------
    >>> patches = Patches.from_vectors(np.array([[0.0, 0], [1, 0], [5, 0]]), photos=np.array([0, 0, 1]))
    >>> Candidates(patches, np.arange(3), one_per_photo=True).nearest(np.array([[2.0, 0]]), count=3).tolist()
    [[1, 2, -1]]
    """

    def __init__(self, patches: Patches, rows: np.ndarray, one_per_photo: bool) -> None:
        self.rows, self.features, self.offsets = rows, patches.features[rows], patches.offsets[rows]
        self.photos = np.unique(patches.photos[rows], return_inverse=True)[1] if one_per_photo else None

    def in_all(self, members: np.ndarray) -> np.ndarray:
        """Members as indices of all the patches."""
        return np.where(members >= 0, self.rows[members], -1)

    def mean(self, members: np.ndarray) -> np.ndarray:
        """The centre of each row of members."""
        return self.features.means(members)

    def closeness(self, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[centres, candidates]: the closeness of every patch, or of each photo's nearest, and which patch that is."""
        if self.photos is not None:
            best, where = self.features.best_per_group(centres, self.photos, self.offsets)
            return best.T.copy(), where.T
        closeness = self.features.dot_from(centres)
        closeness += self.offsets
        return closeness, np.broadcast_to(np.arange(len(self.rows)), closeness.shape)

    def nearest(self, centres: np.ndarray, count: int, members: np.ndarray | None = None) -> np.ndarray:
        """The `count` nearest patches to each centre that are not `members` yet; -1 once there are no more."""
        closeness, where = self.closeness(centres)
        if members is not None:
            taken = np.where(members >= 0, members, members[:, :1])
            np.put_along_axis(closeness, taken if self.photos is None else self.photos[taken], -np.inf, 1)
        best = _largest(closeness, count)
        return np.where(best >= 0, np.take_along_axis(where, best, 1), -1)


@compiled
def _largest(values: np.ndarray, count: int) -> np.ndarray:
    """Where each row's `count` largest finite values are, in order; -1 pads. Ties always go to the first."""
    places = np.full((len(values), count), -1)
    for i in range(len(values)):
        row, place, kept = values[i], places[i], np.full(count, -np.inf, np.float32)
        least = kept[-1]
        for j in range(len(row)):
            if row[j] > least:
                rank = count - 1
                while rank and row[j] > kept[rank - 1]:
                    kept[rank], place[rank] = kept[rank - 1], place[rank - 1]
                    rank -= 1
                kept[rank], place[rank] = row[j], j
                least = kept[-1]
    return places
