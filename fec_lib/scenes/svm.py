"""One-vs-rest linear SVMs (section 4), for bags of parts and for every baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fec_lib.errors import InputError
from fec_lib.parallel import spread
from fec_lib.scenes.features.integer_product import multiplier

MOST_PHOTOS_FOR_HINGE = 20_000  # Its solver holds a float64 matrix of photos x photos.

_PHOTOS_AT_ONCE = 384  # So that a temporary copy is small beside the matrix of all the photos.
_LEAST_VARIANCE = 1e-12  # Taken for photos that are all alike, so that nothing is divided by 0.


@dataclass(frozen=True)
class LinearSVM:
    """A photo's score for a class is `weights . (vector - mean) + bias`: about 1 for the class, -1 for the rest.

    Parameters
    ----------
    mean : ndarray of shape (width,)
    weights : ndarray of shape (classes, width)
    biases : ndarray of shape (classes,)

    Examples
    --------
    >>> LinearSVM(np.zeros(2), np.eye(2), np.ones(2)).scores(np.array([[3.0, 4.0]])).round(2).tolist()
    [[4.0, 5.0]]
    """

    mean: np.ndarray
    weights: np.ndarray
    biases: np.ndarray

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """[photos, classes]. The product is in integers, so a photo's scores do not depend on the other photos."""
        weighted = multiplier(self.weights)
        return np.concatenate([weighted(block - self.mean) for block in _blocks(vectors)]) + self.biases


def check_size(n_photos: int, loss: str) -> None:
    """Refuse, before any work, a data set that is too large for this loss's solver.

    Parameters
    ----------
    n_photos : int
    loss : {"hinge", "squares"}

    Examples
    --------
    >>> check_size(100_000, "squares")
    """
    if loss == "hinge" and n_photos > MOST_PHOTOS_FOR_HINGE:
        raise InputError(
            f"svm_loss 'hinge' takes at most {MOST_PHOTOS_FOR_HINGE} photos, not {n_photos}; use 'squares'"
        )


def fit_svm(descriptions: Sequence[np.ndarray], labels: np.ndarray, loss: str, penalty: float) -> LinearSVM:
    """Fit an SVM for each class. Classes weigh the same whatever their size, since that is how accuracy is scored.

    Parameters
    ----------
    descriptions : sequence of ndarray of shape (photos, width)
        They are joined side by side, with equal shares of a total variance of 1.
    labels : ndarray of shape (photos,)
        Class numbers from 0, with none left out.
    loss : {"hinge", "squares"}
        scikit-learn's `SVC`, or the least-squares SVM (Suykens and Vandewalle 1999), which is its `RidgeClassifier`.
    penalty : float
        On errors: the usual C.

    Returns
    -------
    LinearSVM

    Examples
    --------
    >>> vectors = np.array([[0.0], [1.0], [5.0], [6.0]])
    >>> fit_svm([vectors], np.array([0, 0, 1, 1]), "squares", 1.0).scores(vectors).argmax(1).tolist()
    [0, 0, 1, 1]
    """
    mean = np.concatenate([matrix.mean(0) for matrix in descriptions])
    scale = np.concatenate([_scale(matrix, 1 / len(descriptions)) for matrix in descriptions])
    vectors = np.hstack(descriptions, dtype=np.float32)
    vectors -= mean
    vectors *= scale

    counts = np.bincount(labels)
    costs = penalty * counts.mean() / counts[labels]
    solve = _hinge if loss == "hinge" else _squares
    # Inside `spread`, BLAS has one thread, so that rounding does not depend on the number of cores.
    ((weights, biases),) = spread(partial(solve, labels=labels, costs=costs), [vectors])
    return LinearSVM(mean, (weights * scale).astype(np.float32), biases.astype(np.float32))


def _scale(matrix: np.ndarray, wanted_variance: float) -> np.ndarray:
    """One factor, repeated for each column, that gives the matrix this total variance."""
    mean = matrix.mean(0)
    variance = sum(np.square(block - mean).sum() for block in _blocks(matrix)) / len(matrix)
    return np.full(len(mean), np.sqrt(wanted_variance / max(variance, _LEAST_VARIANCE)), np.float32)


def _squares(vectors: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from sklearn.linear_model import RidgeClassifier  # Here, since `predict` starts a second sooner without it.

    ridge = RidgeClassifier(alpha=1, solver="cholesky", copy_X=False).fit(vectors, labels, sample_weight=costs)
    weights, biases = np.atleast_2d(ridge.coef_), np.atleast_1d(ridge.intercept_)
    if len(weights) == 1:  # Of two classes, scikit-learn scores only the second.
        return np.vstack([-weights, weights]), np.hstack([-biases, biases])
    return weights, biases


def _hinge(vectors: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The products of all pairs of photos are computed once, and serve every class."""
    gram = (vectors @ vectors.T).astype(np.float64)
    targets = [labels == label for label in range(labels.max() + 1)]
    duals, biases = zip(*spread(partial(_one_hinge, gram, costs), targets))
    return np.array(duals, np.float32) @ vectors, np.array(biases)


def _one_hinge(gram: np.ndarray, costs: np.ndarray, is_of_class: np.ndarray) -> tuple[np.ndarray, float]:
    """Each photo's share in the weights, and the bias."""
    from sklearn.svm import SVC

    svm = SVC(kernel="precomputed", random_state=0).fit(gram, is_of_class, sample_weight=costs)
    dual = np.zeros(len(is_of_class))
    dual[svm.support_] = svm.dual_coef_[0]
    return dual, svm.intercept_[0]


def _blocks(matrix: np.ndarray) -> list[np.ndarray]:
    return np.split(matrix, range(_PHOTOS_AT_ONCE, len(matrix), _PHOTOS_AT_ONCE))
