"""Choosing each class's parts among its clusters (section 3.3)."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from fec_lib.parallel import spread
from fec_lib.scenes import scoring
from fec_lib.scenes.clustering import Clusters
from fec_lib.scenes.patches import Patches
from fec_lib.scenes.recipes import SceneRecipe

Evidence = scoring.Counts | list[np.ndarray] | None

_NEAR_COPY = 0.6  # cosine between centres
_NEED_MET = 0.2  # the share of a photo's need that one part can meet
_LOOK_ALIKES, _STRANGERS = 10, 400


@dataclass(frozen=True)
class Choice:
    """The chosen clusters, class by class and the best first."""

    parts: Clusters
    scores: np.ndarray
    indices: np.ndarray  # among all the clusters


def gather_evidence(
    patches: Patches, labels: np.ndarray, clusters: Clusters, recipe: SceneRecipe, seed: int
) -> Evidence:
    """What the recipe's rule of selection needs."""
    if recipe.selection == "coverage":
        return scoring.coverage(patches, labels, clusters, seed)
    return None if recipe.selection == "random" else scoring.count_inside(patches, labels, clusters)


def choose_parts(
    patches: Patches, labels: np.ndarray, clusters: Clusters, evidence: Evidence, recipe: SceneRecipe, seed: int
) -> Choice:
    classes = [np.flatnonzero(clusters.labels == label) for label in np.unique(labels)]
    if isinstance(evidence, list):
        jobs = [(covered, clusters.centres[own]) for covered, own in zip(evidence, classes)]
        picks = spread(partial(_cover_greedily, recipe.parts_per_class), jobs)
    else:
        scores = np.random.default_rng(seed).random(len(clusters)) if evidence is None else _scores(evidence, recipe)
        ranked = [np.argsort(-scores[own], kind="stable")[: recipe.parts_per_class] for own in classes]
        picks = [(best, scores[own[best]]) for own, best in zip(classes, ranked)]
    indices = [own[best] for own, (best, _) in zip(classes, picks)]
    parts = [clusters[chosen] for chosen in indices]
    if recipe.repulsion:
        parts = spread(partial(_repel, patches, labels, recipe.repulsion, seed), parts)
    return Choice(Clusters.joined(parts), np.concatenate([score for _, score in picks]), np.concatenate(indices))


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
    others = scoring.strangers(patches, labels, parts.labels[0], _STRANGERS, seed)
    look_alikes = others.mean(others.nearest(parts.centres, _LOOK_ALIKES))
    centres = (parts.centres - repulsion * look_alikes) / (1 - repulsion)
    return Clusters.around(centres, parts.members, parts.labels[0], patches)
