"""Exemplar SVM (section 3.2; Juneja et al. 2013), the slow way to turn a seed into a detector.

It takes the seeds and features that FEC takes, and its detectors go on to the same selection and encoding.
"""

from functools import partial

import numpy as np
from sklearn import config_context
from sklearn.svm import LinearSVC

from fec_lib.parallel import spread
from fec_lib.scenes.clustering import Clusters, Pool, SeedJob, seed_jobs
from fec_lib.scenes.patches import Patches
from fec_lib.scenes.recipes import SceneRecipe

MINING_PASSES = 2  # searches for hard negatives in each round
_SEEDS_AT_ONCE = 32  # mining is one product for a block of seeds
_HARDEST = 100  # negatives added in each pass
_C = 1.0  # the penalty on errors, with positives and negatives weighted equally
_TOLERANCE = 0.01  # of the solver; a detector only has to rank patches


def train_exemplars(
    patches: Patches, labels: np.ndarray, held_out: np.ndarray, recipe: SceneRecipe, seed: int, only: int | None = None
) -> Clusters:
    """An SVM from every seed: train on the seed, then in each of the recipe's rounds add the best patches and retrain.

    Every training mines the other classes' patches for hard negatives twice.

    Parameters
    ----------
    patches, labels, held_out, recipe, seed, only
        As for `grow_clusters`.

    Returns
    -------
    Clusters
        Among vectors of unit length, a ball is a half-space. Each SVM becomes the ball that holds just the patches
        that score as well as its weakest positive, and so gets the same responses and selection as FEC's balls.

    Examples
    --------
    >>> patches, labels = Patches.from_vectors(np.eye(4), photos=np.arange(4)), np.array([0, 0, 1, 1])
    >>> train_exemplars(patches, labels, labels < 0, SceneRecipe("plain", rounds=1, neighbours=1), 0).members.shape
    (4, 2)
    """
    jobs = seed_jobs(patches, labels, held_out, recipe, seed, _SEEDS_AT_ONCE, only)
    return Clusters.joined(spread(partial(_train, patches, labels, held_out, recipe), jobs))


def _train(patches: Patches, labels: np.ndarray, held_out: np.ndarray, recipe: SceneRecipe, job: SeedJob) -> Clusters:
    pool, positives = Pool(patches, job.rows, recipe.one_per_photo), job.seeds[:, None]
    others = patches.rows_of(np.flatnonzero((labels != job.label) & ~held_out))
    other_features, n_hardest = patches.features[others], min(_HARDEST, len(others))
    weights, negatives = pool.mean(positives), [others[:0]] * len(positives)
    for round_ in range(recipe.rounds + 1):
        if round_:
            positives = np.hstack([positives, pool.nearest(weights, recipe.neighbours, positives)])
        for _ in range(MINING_PASSES):
            scores = other_features.dot(weights).T.copy()
            hardest = others[np.argpartition(scores, -n_hardest)[:, -n_hardest:]]
            for i, own in enumerate(pool.in_all(positives)):
                weights[i], negatives[i] = _fit(patches, own[own >= 0], np.union1d(negatives[i], hardest[i]))
    return Clusters.around(weights, pool.in_all(positives), job.label, patches)


def _fit(patches: Patches, positives: np.ndarray, negatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and the negatives inside the margin, which are worth keeping."""
    features = patches.vectors(np.concatenate([positives, negatives])).astype(np.float64)
    features -= features.mean(0)  # liblinear penalises the bias, and converges sooner on centred data
    positive = np.arange(len(features)) < len(positives)
    svm = LinearSVC(C=_C, class_weight="balanced", dual=False, tol=_TOLERANCE, random_state=0)
    with config_context(assume_finite=True, skip_parameter_validation=True):
        svm.fit(features, positive)
    return svm.coef_[0], negatives[features[~positive] @ svm.coef_[0] + svm.intercept_[0] > -1]
