"""Exemplar SVM (section 3.2; Juneja et al. 2013), the slow way to turn a seed into a detector.

It takes the seeds and features that FEC takes, and its detectors go on to the same selection and encoding.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from fec_lib.parallel import spread
from fec_lib.scenes.clustering import Candidates, Clusters, SeedJob, seed_jobs
from fec_lib.scenes.patches import Patches
from fec_lib.scenes.recipes import SceneRecipe

MINING_PASSES = 2  # searches for hard negatives in each round
_SEEDS_AT_ONCE = 32  # mining is one product for a block of seeds
_HARDEST = 100  # negatives added in each pass
_C = 1.0  # the penalty on errors, with positives and negatives weighted equally
_UNIT_OFFSET = -0.5  # `Patches.offsets` for a patch of unit length
_MOST_STEPS = 30  # of the solver, which typically needs five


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
        Among vectors of unit length, a ball is a half-space. Each SVM becomes the ball that holds the patches on its
        positive side, and all its members, and so gets the same responses and selection as FEC's balls.

    Examples
    --------
    >>> patches, labels = Patches.from_vectors(np.eye(4), photos=np.arange(4)), np.array([0, 0, 1, 1])
    >>> train_exemplars(patches, labels, labels < 0, SceneRecipe("plain", rounds=1, neighbours=1), 0).members.shape
    (4, 2)
    """
    jobs = seed_jobs(patches, labels, held_out, recipe, seed, _SEEDS_AT_ONCE, only)
    return Clusters.joined(spread(partial(_train, patches, labels, held_out, recipe), jobs))


def _train(patches: Patches, labels: np.ndarray, held_out: np.ndarray, recipe: SceneRecipe, job: SeedJob) -> Clusters:
    pool, positives = Candidates(patches, job.rows, recipe.one_per_photo), job.seeds[:, None]
    others = patches.rows_of(np.flatnonzero((labels != job.label) & ~held_out))
    other_features, n_hardest = patches.features[others], min(_HARDEST, len(others))
    weights, negatives = pool.mean(positives), [others[:0]] * len(positives)
    boundaries = np.zeros(len(positives), np.float32)
    for round_ in range(recipe.rounds + 1):
        if round_:
            positives = np.hstack([positives, pool.nearest(weights, recipe.neighbours, positives)])
        for _ in range(MINING_PASSES):
            scores = other_features.dot(weights).T.copy()
            hardest = others[np.argpartition(scores, -n_hardest)[:, -n_hardest:]]
            for i, own in enumerate(pool.in_all(positives)):
                mined = np.union1d(negatives[i], hardest[i])
                weights[i], boundaries[i], negatives[i] = _fit(patches, own[own >= 0], mined)
    balls = Clusters.around(weights, pool.in_all(positives), job.label, patches)
    return replace(balls, thresholds=np.minimum(balls.thresholds, boundaries + _UNIT_OFFSET))


def _fit(patches: Patches, positives: np.ndarray, negatives: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """The weights, their product with a patch on the boundary, and the negatives inside the margin, which are kept."""
    features = patches.vectors(np.concatenate([positives, negatives]))
    mean = features.mean(0)
    features -= mean  # the bias is penalised, so it should have little to do
    is_positive = np.arange(len(features)) < len(positives)
    weights, bias, in_margin = small_svm(features, is_positive)
    return weights, weights @ mean - bias, negatives[in_margin[~is_positive]]


def small_svm(features: np.ndarray, is_positive: np.ndarray) -> tuple[np.ndarray, float, np.ndarray]:
    """A linear SVM with squared hinge loss, for a few hundred rows, by Newton's method.

    Fit least squares to the rows inside the margin, see which are inside now, and repeat until they stay the same.
    The result is that of `LinearSVC(class_weight="balanced")`, which takes about four times as long on so small a
    problem and would flatter FEC's speed-up by as much.

    Parameters
    ----------
    features : ndarray of shape (rows, dimensions)
    is_positive : bool ndarray of shape (rows,)

    Returns
    -------
    weights : ndarray of shape (dimensions,)
    bias : float
    in_margin : bool ndarray of shape (rows,)

    Examples
    --------
    >>> weights, bias, in_margin = small_svm(np.array([[1.0], [-1.0], [-9.0]]), np.array([True, False, False]))
    >>> bool(weights[0] > 0), in_margin.tolist()
    (True, [True, True, False])
    """
    signs = np.where(is_positive, 1.0, -1.0)
    side_sizes = np.where(is_positive, is_positive.sum(), (~is_positive).sum())
    ridge = side_sizes / (_C * len(signs))  # so that the two sides weigh the same
    gram = (features @ features.T + 1).astype(np.float64)  # the 1 is a constant feature, whose weight is the bias
    in_margin = np.ones(len(signs), bool)
    for _ in range(_MOST_STEPS):
        rows = np.flatnonzero(in_margin)
        duals = np.linalg.solve(gram[rows][:, rows] + np.diag(ridge[rows]), signs[rows])
        before, in_margin = in_margin, signs * (duals @ gram[rows]) < 1
        if (in_margin == before).all():
            break
    return duals.astype(features.dtype) @ features[rows], duals.sum(), in_margin
