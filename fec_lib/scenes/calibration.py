"""Probabilities from scores, learned on the training photos alone.

The probabilities are `softmax(sharpness * scores)`, which is temperature scaling (Guo et al. 2017). The one number is
fitted to scores like those of new photos. Training everything again on folds would give them, at several times the
cost. So only the SVM is trained again, and a photo's share in the parts that it helped to make is taken out by hand.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from fec_lib.scenes.encoding import REGIONS
from fec_lib.scenes.pipeline import Training
from fec_lib.scenes.svm import fit_svm

_FOLDS = 4
_ENOUGH_PHOTOS = 600  # to fix one number within a few per cent; no further fold is scored
_SHARPNESS_RANGE = (0.1, 100.0)  # scores run from about -1 to 1, so this spans from no idea to certainty
_TINY = 1e-12


def fit_sharpness(training: Training) -> float:
    """The sharpness under which photos that were held out of the SVM get the likeliest right answers."""
    labels, recipe = training.labels, training.recipe
    folds = _folds(labels, training.held_out, training.seed)
    own_shares = _shares_left(training)
    elsewhere = _mean_in_other_classes(training)
    scores, truth = [], []
    for fold in np.unique(folds[folds >= 0]):
        held = folds == fold
        svm = fit_svm([training.vectors[~held]], labels[~held], recipe.svm_loss, recipe.C)
        scores.append(svm.scores(_as_if_new(training.vectors[held], own_shares[held], elsewhere)))
        truth += labels[held].tolist()
        if len(truth) >= _ENOUGH_PHOTOS:
            break
    return likeliest_sharpness(np.concatenate(scores), np.array(truth)) if truth else 1.0


def likeliest_sharpness(scores: np.ndarray, truth: np.ndarray) -> float:
    """The factor on [photos, classes] scores whose softmax fits the true classes best.

    As in Platt scaling, n right answers in n count as a share of (n + 1) / (n + 2), and never as certainty.

    >>> scores = np.tile([1.0, 0.0], (1000, 1))
    >>> round(float(np.exp(likeliest_sharpness(scores, np.repeat([0, 1], [750, 250])))), 1)  # odds of 3 to 1
    3.0
    """
    n_photos, n_classes = scores.shape
    doubt = 1 / (n_photos + 2)
    targets = np.where(truth[:, None] == np.arange(n_classes), 1 - doubt, doubt / (n_classes - 1))

    def surprise(sharpness: float) -> float:
        return -(targets * log_softmax(sharpness * scores.astype(float), axis=1)).sum()

    return float(minimize_scalar(surprise, bounds=_SHARPNESS_RANGE, method="bounded").x)


def calibration_error(probabilities: np.ndarray, truth: np.ndarray, bins: int = 10) -> float:
    """The expected calibration error in points: the mean gap between confidence and accuracy, over bins of confidence.

    >>> round(calibration_error(np.tile([0.9, 0.1], (4, 1)), np.array([0, 0, 0, 1])))
    15
    """
    confidence, right = probabilities.max(1), probabilities.argmax(1) == truth
    in_bin = np.minimum(confidence * bins, bins - 1).astype(int)
    return float(100 * np.abs(np.bincount(in_bin, confidence - right)).sum() / len(truth))


def _folds(labels: np.ndarray, held_out: np.ndarray, seed: int) -> np.ndarray:
    """Each photo's fold, class by class in turn; or -1 for one that is never scored.

    Where the recipe keeps validation photos out of the clusters, only those are scored. A class's only photo cannot be.
    """
    is_scored = (held_out if held_out.any() else True) & (np.bincount(labels)[labels] > 1)
    n_folds = _FOLDS // 2 if held_out.any() else _FOLDS  # a fold is a quarter of the photos either way
    shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(is_scored))
    in_turn = shuffled[np.argsort(labels[shuffled], kind="stable")]
    folds = np.full(len(labels), -1)
    folds[in_turn] = np.arange(len(in_turn)) % n_folds
    return folds


def _shares_left(training: Training) -> np.ndarray:
    """[photos, parts]: what would be left of a response, had the photo given the part no member."""
    patches, members = training.patches, training.choice.parts.members
    left = np.ones((len(training.labels), len(members)), np.float32)
    for part, rows in enumerate(members):
        rows = rows[rows >= 0]
        vectors, photos = patches.vectors(rows), patches.photos[rows]
        if training.recipe.response != "cosine":  # which alone has a zero to scale towards
            left[photos, part] = 0
            continue
        of_other_photos = (photos[:, None] != photos).astype(np.float32) @ vectors
        without, with_all = _cosines(vectors, of_other_photos), _cosines(vectors, vectors.sum(0))
        left[photos, part] = (without / np.maximum(with_all, _TINY)).clip(0, 1) ** 2
    return left


def _mean_in_other_classes(training: Training) -> np.ndarray:
    """For each of the bag's numbers, its mean over the photos of classes other than the part's own."""
    labels, owners = training.labels, np.tile(training.choice.parts.labels, REGIONS)
    bags = training.vectors[:, : len(owners)]
    sums = np.array([bags[labels == label].sum(0) for label in range(len(training.classes))])
    in_others = sums.sum(0) - sums[owners, np.arange(len(owners))]
    return in_others / (len(labels) - np.bincount(labels)[owners])


def _as_if_new(vectors: np.ndarray, shares_left: np.ndarray, elsewhere: np.ndarray) -> np.ndarray:
    """Training photos' bags with their own share in the parts taken out.

    A response falls no lower than it is in photos of other classes, since some window always matches a little.
    """
    bags, tokens = np.hsplit(vectors, [len(elsewhere)])
    left = np.tile(shares_left, REGIONS)
    lowered = np.where(left > 0, np.maximum(bags * left, elsewhere), elsewhere)
    bags = np.where(left < 1, np.minimum(bags, lowered), bags)
    bags /= np.maximum(np.linalg.norm(bags, axis=1, keepdims=True), _TINY)
    return np.hstack([bags, tokens], dtype=np.float32)


def _cosines(vectors: np.ndarray, others: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(vectors, axis=-1) * np.linalg.norm(others, axis=-1)
    return (vectors * others).sum(-1) / np.maximum(lengths, _TINY)
