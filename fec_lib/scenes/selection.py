"""Choosing each class's parts among its clusters (section 3.3)."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from fec_lib.parallel import spread
from fec_lib.scenes import scoring
from fec_lib.scenes.clustering import Clusters
from fec_lib.scenes.patches import Patches
from fec_lib.scenes.recipes import SceneRecipe

Evidence = scoring.Counts | list[np.ndarray] | None

_NEAR_COPY = 0.6  # the cosine between two centres above which `coverage` takes them for the same thing
_NEED_MET = 0.2  # the share of a photo's need that one part can meet, so that each photo is found several times
_LOOK_ALIKES = 10  # patches of other classes from whose mean a part is pushed away
_STRANGER_PHOTOS = 400  # among which they are sought; a fixed number keeps the cost linear in classes


@dataclass(frozen=True)
class Choice:
    """The chosen clusters, class by class and the best first.

    Parameters
    ----------
    parts : Clusters
    scores : ndarray
        Each part's score under the recipe's rule.
    indices : ndarray
        Each part's place among all the clusters.
    """

    parts: Clusters
    scores: np.ndarray
    indices: np.ndarray


def gather_evidence(
    patches: Patches, labels: np.ndarray, clusters: Clusters, recipe: SceneRecipe, seed: int
) -> Evidence:
    """What the recipe's rule of selection needs: counts, coverage or nothing.

    Parameters
    ----------
    patches : Patches
    labels : ndarray
        Each photo's class.
    clusters : Clusters
        Class by class.
    recipe : SceneRecipe
    seed : int

    Examples
    --------
    See `choose_parts`.
    """
    if recipe.selection == "random":
        return None
    if recipe.selection == "coverage":
        makers = clusters.members if recipe.grows else clusters.members[:, :1]  # a bare seed is its own centre
        return scoring.coverage(patches, labels, replace(clusters, members=makers), seed)
    return scoring.count_inside(patches, labels, clusters, race=True)


def choose_parts(
    patches: Patches, labels: np.ndarray, clusters: Clusters, evidence: Evidence, recipe: SceneRecipe, seed: int
) -> Choice:
    """The best `recipe.parts_per_class` clusters of each class.

    Parameters
    ----------
    patches : Patches
    labels : ndarray
        Each photo's class.
    clusters : Clusters
        Class by class.
    evidence : Counts, list of ndarray or None
        From `gather_evidence`.
    recipe : SceneRecipe
    seed : int

    Examples
    --------
    Of two balls, the second holds no stranger.

    >>> patches = Patches.from_vectors(np.array([[0.0], [2.0], [3.0], [1.0]]), photos=np.arange(4))
    >>> balls = Clusters.around(np.array([[1, 0], [2.5, 0]]), np.array([[0, 1], [1, 2]]), 0, patches)
    >>> labels, recipe = np.array([0, 0, 0, 1]), SceneRecipe("plain", selection="accuracy", parts_per_class=1)
    >>> evidence = gather_evidence(patches, labels, balls, recipe, seed=0)
    >>> choose_parts(patches, labels, balls, evidence, recipe, seed=0).indices
    array([1])
    """
    classes = [np.flatnonzero(clusters.labels == label) for label in np.unique(clusters.labels)]
    if isinstance(evidence, list):
        jobs = [(covered, own.centres) for covered, own in zip(evidence, clusters.by_class())]
        picks = spread(partial(_cover_greedily, recipe.parts_per_class), jobs)
    else:
        scores = np.random.default_rng(seed).random(len(clusters)) if evidence is None else _scores(evidence, recipe)
        picks = []
        for own in classes:
            best = best_distinct(scores[own], clusters.members[own], recipe.parts_per_class, recipe.max_overlap)
            picks.append((best, scores[own[best]]))
    indices = [own[best] for own, (best, _) in zip(classes, picks)]
    parts = [clusters[chosen] for chosen in indices]
    if recipe.repulsion:
        parts = spread(partial(_repel, patches, labels, recipe.repulsion, seed), parts)
    return Choice(Clusters.joined(parts), np.concatenate([score for _, score in picks]), np.concatenate(indices))


def best_distinct(scores: np.ndarray, members: np.ndarray, count: int, max_overlap: float) -> np.ndarray:
    """The best clusters, passing over each that repeats one already chosen.

    Parameters
    ----------
    scores : ndarray of shape (clusters,)
    members : ndarray of shape (clusters, size)
        -1 pads.
    count : int
        How many to choose. If too few are distinct, the best of those passed over come last.
    max_overlap : float
        The largest share of its members that a cluster may have in common with a chosen one.

    Examples
    --------
    >>> members = np.array([[1, 2, 3], [2, 3, 4], [3, 5, 6]])
    >>> best_distinct(np.array([0.9, 0.8, 0.7]), members, count=2, max_overlap=0.5)
    array([0, 2])
    """
    ranked = np.argsort(-scores, kind="stable")
    members = members[ranked]
    most_shared = max_overlap * (members >= 0).sum(1)
    rows, places = np.nonzero(members >= 0)
    clusters_of = csr_array((np.ones(len(rows), bool), (members[rows, places], rows)))  # a row for each patch
    is_open, is_chosen = np.ones(len(ranked), bool), np.zeros(len(ranked), bool)
    while is_open.any() and is_chosen.sum() < count:
        best = is_open.argmax()
        is_chosen[best], is_open[best] = True, False
        patches = members[best][members[best] >= 0]
        is_open &= np.bincount(clusters_of[patches].indices, minlength=len(ranked)) <= most_shared
    return np.concatenate([ranked[is_chosen], ranked[~is_chosen]])[:count]


def _scores(counts: scoring.Counts, recipe: SceneRecipe) -> np.ndarray:
    if recipe.selection == "accuracy":
        return counts.accuracy
    m, n = scoring.fit_constants(counts)
    return scoring.equation1(counts.accuracy, counts.variance, m * recipe.m_factor, n * recipe.n_factor)


def _cover_greedily(count: int, job: tuple[np.ndarray, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Pick, one at a time, the cluster that best finds the photos that earlier picks missed (Doersch et al. 2013)."""
    covered, centres = job
    directions = centres / np.maximum(np.linalg.norm(centres, axis=1, keepdims=True), 1e-30)
    need, penalty, picks = np.ones(covered.shape[1]), np.zeros(len(covered)), []
    for _ in range(min(count, len(covered))):
        need /= need.sum()
        best = int(np.argmax(covered @ need - penalty))
        picks.append(best)
        need *= 1 - _NEED_MET * covered[best]
        penalty += directions @ directions[best] > _NEAR_COPY  # near-copies wait until nothing else is left
        penalty[best] = np.inf
    return np.array(picks), covered[picks].mean(1)


def _repel(patches: Patches, labels: np.ndarray, repulsion: float, seed: int, parts: Clusters) -> Clusters:
    """Move each centre away from the patches of other classes that it most resembles."""
    others = scoring.strangers(patches, labels, parts.labels[0], _STRANGER_PHOTOS, seed)
    look_alikes = others.mean(others.nearest(parts.centres, _LOOK_ALIKES))
    centres = (parts.centres - repulsion * look_alikes) / (1 - repulsion)
    return Clusters.around(centres, parts.members, parts.labels[0], patches)
