"""Exemplar SVM (section 3.2; Juneja et al. 2013), the slow way to turn a seed into a detector.

It takes the seeds and features that FEC takes, and its detectors go on to the same selection and encoding.
"""

from functools import partial

import numpy as np
from sklearn import config_context
from sklearn.svm import LinearSVC

from fec_lib.parallel import spread
from fec_lib.scenes.clustering import Clusters, Pool, seed_jobs
from fec_lib.scenes.patches import Patches
from fec_lib.scenes.recipes import SceneRecipe

MINING_PASSES = 2
_SEEDS_AT_ONCE = 32  # mining is one product for a block of seeds
_HARDEST = 100  # negatives added in each pass
_C = 1.0


def train_exemplars(
    patches: Patches, labels: np.ndarray, held_out: np.ndarray, recipe: SceneRecipe, seed: int
) -> Clusters:
    """Three rounds for the recipe's two of growth: train on the seed, then twice add the best patches and retrain.

    Each round mines the other classes' patches for hard negatives twice. As with a ball, a detector's threshold
    is the score of its weakest positive.
    """
    jobs = seed_jobs(patches, labels, held_out, recipe, seed, _SEEDS_AT_ONCE)
    return Clusters.joined(spread(partial(_train, patches, labels, held_out, recipe), jobs))


def _train(
    patches: Patches,
    labels: np.ndarray,
    held_out: np.ndarray,
    recipe: SceneRecipe,
    job: tuple[int, np.ndarray, np.ndarray],
) -> Clusters:
    label, rows, seeds = job
    pool, positives = Pool(patches, rows, recipe.one_per_photo), seeds[:, None]
    others = patches.rows_of(np.flatnonzero((labels != label) & ~held_out))
    other_features = patches.features[others]
    weights, negatives = pool.mean(positives), [others[:0]] * len(seeds)
    for round_ in range(recipe.rounds + 1):
        if round_:
            positives = np.hstack([positives, pool.nearest(weights, recipe.neighbours, positives)])
        for _ in range(MINING_PASSES):
            scores = other_features.dot(weights).T.copy()
            hardest = others[np.argpartition(scores, -min(_HARDEST, len(others)))[:, -_HARDEST:]]
            for i, own in enumerate(pool.in_all(positives)):
                weights[i], negatives[i] = _fit(patches, own[own >= 0], np.union1d(negatives[i], hardest[i]))
    return Clusters.around(weights, pool.in_all(positives), label, patches)


def _fit(patches: Patches, positives: np.ndarray, negatives: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and the negatives inside the margin, which are worth keeping."""
    features = patches.features[np.concatenate([positives, negatives])].floats().astype(np.float64)
    features -= features.mean(0)  # liblinear penalises the bias, and converges sooner on centred data
    positive = np.arange(len(features)) < len(positives)
    svm = LinearSVC(C=_C, class_weight="balanced", dual=False, tol=0.01, random_state=0)
    with config_context(assume_finite=True, skip_parameter_validation=True):
        svm.fit(features, positive)
    return svm.coef_[0], negatives[features[~positive] @ svm.coef_[0] + svm.intercept_[0] > -1]
