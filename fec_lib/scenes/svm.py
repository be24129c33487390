"""One-vs-rest linear SVMs (section 4), for bags of parts and for every baseline."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fec_lib.errors import InputError
from fec_lib.parallel import spread
from fec_lib.scenes.features.integer_product import Columns, Rows, products

MOST_PHOTOS_FOR_HINGE = 20_000  # its solver holds a float64 matrix of photos x photos
_BLOCK = 384


@dataclass(frozen=True)
class LinearSVM:
    """A photo's score for a class is `weights . (vector - mean) + bias`: about 1 for the class, -1 for the rest."""

    mean: np.ndarray
    weights: np.ndarray  # [classes, width]
    biases: np.ndarray

    def scores(self, vectors: np.ndarray) -> np.ndarray:
        """[photos, classes]. A photo's scores do not depend on the other photos."""
        return products(_centred([vectors], self.mean, 1), Columns.of(self.weights)) + self.biases


def check_size(n_photos: int, loss: str) -> None:
    if loss == "hinge" and n_photos > MOST_PHOTOS_FOR_HINGE:
        raise InputError(
            f"svm_loss 'hinge' takes at most {MOST_PHOTOS_FOR_HINGE} photos, not {n_photos}; use 'squares'"
        )


def fit_svm(descriptions: Sequence[np.ndarray], labels: np.ndarray, loss: str, penalty: float) -> LinearSVM:
    """Fit to one or more matrices with a row for each photo, joined side by side and given equal total variance.

    Classes are weighted equally, however many photos they have, since that is how accuracy is scored.
    """
    means = [matrix.mean(0) for matrix in descriptions]
    scales = []
    for matrix, mean in zip(descriptions, means):
        variance = sum(np.square(matrix[block] - mean).sum() for block in _blocks(len(matrix))) / len(matrix)
        scales.append(np.full(len(mean), max(variance * len(means), 1e-12) ** -0.5, np.float32))
    mean, scale = np.concatenate(means), np.concatenate(scales)
    rows = _centred(descriptions, mean, scale)
    counts = np.bincount(labels)
    costs = penalty * len(labels) / len(counts) / counts[labels]
    targets = np.where(labels[:, None] == np.arange(len(counts)), 1.0, -1.0)
    weights, biases = (_hinge if loss == "hinge" else _squares)(rows, targets, costs)
    return LinearSVM(mean, (weights[:, : len(scale)] * scale).astype(np.float32), biases.astype(np.float32))


def _hinge(rows: Rows, targets: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    duals, biases = zip(*spread(partial(_one_hinge, _gram(rows, np.float64), costs), targets.T))
    return _combined(rows, np.array(duals)), np.array(biases)


def _one_hinge(gram: np.ndarray, costs: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, float]:
    from sklearn.svm import SVC

    svm = SVC(kernel="precomputed", random_state=0).fit(gram, target, sample_weight=costs)
    dual = np.zeros(len(target))
    dual[svm.support_] = svm.dual_coef_[0]
    return dual, svm.intercept_[0]


def _squares(rows: Rows, targets: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least-squares SVM (Suykens and Vandewalle 1999): one linear system, over photos or features if fewer."""
    # The bias is the weight of a constant feature, once the targets are centred.
    centre = np.average(targets, axis=0, weights=costs)
    targets = targets - centre
    if len(rows) <= rows.values.shape[1]:
        gram = _gram(rows, np.float32)
        gram += 1
        duals = _solved(gram, 1 / costs, targets)
        return _combined(rows, duals.T), centre + duals.sum(0)
    root = np.sqrt(costs, dtype=np.float32)
    features = [Rows.of(rows.values[:, block].T * (rows.steps * root)) for block in _blocks(rows.values.shape[1])]
    columns = Rows.joined([*features, Rows.of(root[None])])
    solution = _solved(_gram(columns, np.float32), 1, products(columns, Columns.of(targets.T * root)))
    return solution[:-1].T, centre + solution[-1]


def _solved(gram: np.ndarray, ridge: np.ndarray | float, right: np.ndarray) -> np.ndarray:
    from scipy.linalg import solve

    gram[np.diag_indices_from(gram)] += ridge
    return spread(partial(solve, gram.T, overwrite_a=True, check_finite=False), [right.astype(np.float32)])[0]


def _centred(descriptions: Sequence[np.ndarray], mean: np.ndarray, scale: np.ndarray | float) -> Rows:
    blocks = (np.hstack([matrix[block] for matrix in descriptions]) for block in _blocks(len(descriptions[0])))
    return Rows.joined([Rows.of((block - mean) * scale) for block in blocks])


def _combined(rows: Rows, duals: np.ndarray) -> np.ndarray:
    """`duals @ rows`, a block at a time."""
    jobs = [(duals[:, block].astype(np.float32), rows[block]) for block in _blocks(len(rows))]
    return np.sum(spread(_product, jobs), axis=0)


def _product(job: tuple[np.ndarray, Rows]) -> np.ndarray:
    return job[0] @ job[1].floats()


def _gram(rows: Rows, dtype: type) -> np.ndarray:
    gram: np.ndarray = np.empty((len(rows), len(rows)), dtype)
    blocks = _blocks(len(rows))
    for block, strip in zip(blocks, spread(partial(_strip, rows), blocks)):
        gram[block.start :, block], gram[block, block.start :] = strip, strip.T
    return gram


def _strip(rows: Rows, block: slice) -> np.ndarray:
    return products(rows[block.start :], Columns.of(rows[block]))


def _blocks(count: int) -> list[slice]:
    return [slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)]
