"""Improved Fisher vectors (Perronnin et al. 2010) of dense RootSIFT, with each descriptor's place appended."""

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture

from fec_lib.parallel import spread
from fec_lib.scenes.baselines.rows import unit_rows
from fec_lib.scenes.baselines.sift import dense_sift, sample_sift
from fec_lib.scenes.photos.decoding import Photo

GAUSSIANS = 256  # The usual size of the vocabulary.
DIMENSIONS = 80  # Of SIFT's 128. PCA makes them fit for diagonal covariances.

_SAMPLES_PER_GAUSSIAN = 150  # With fewer descriptors, the mixture gets fewer Gaussians.
_KMEANS_ROUNDS, _EM_ROUNDS = 5, 15  # A vocabulary need not converge.
_VARIANCE_FLOOR = 1e-5  # Keeps a Gaussian from collapsing onto the identical descriptors of a blank area.
_LEAST_LOG_SHARE = -30  # Keeps out subnormal numbers, with which processors are slow.
_POINTS_AT_ONCE = 1024  # Their shares stay in the processor's cache.


def vectors(train: Sequence[Photo], test: Sequence[Photo], seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Unit-length rows for the training and the test photos, from a mixture fitted to the training photos.

    Parameters
    ----------
    train, test : sequence of paths, PIL images or arrays
    seed : int
        Fixes the sample of descriptors, and where the Gaussians start.

    Returns
    -------
    tuple of two float32 ndarray of shape (photos, width)

    Examples
    --------
    >>> photos = list(np.random.default_rng(0).random((3, 40, 40)))
    >>> [len(rows) for rows in vectors(photos[:2], photos[2:])]
    [2, 1]
    """
    rng = np.random.default_rng(seed)
    descriptors, places = sample_sift(train, rng)
    # Fits run inside `spread`, on one thread, so that their rounding does not depend on the number of cores.
    (pca,) = spread(PCA(DIMENSIONS, svd_solver="covariance_eigh").fit, [descriptors.astype(np.float64)])
    basis = np.ascontiguousarray(pca.components_.T, np.float32), pca.mean_.astype(np.float32)
    (sample,) = spread(partial(_reduced, *basis), [(descriptors, places)])
    mixture = fit_mixture(sample, min(GAUSSIANS, len(sample) // _SAMPLES_PER_GAUSSIAN), rng)
    encode = partial(_encode, basis, mixture)
    return unit_rows(encode, train), unit_rows(encode, test)


def fit_mixture(points: np.ndarray, count: int, rng: np.random.Generator) -> GaussianMixture:
    """Gaussians with diagonal covariance: a few rounds of k-means, and then of expectation maximisation.

    Parameters
    ----------
    points : float32 ndarray of shape (n, dimensions)
    count : int
        Of Gaussians.
    rng : numpy.random.Generator

    Examples
    --------
    >>> points = np.float32([[0], [1], [10], [11]])
    >>> sorted(fit_mixture(points, 2, np.random.default_rng(0)).means_.ravel().round(1).tolist())
    [0.5, 10.5]
    """
    kmeans = KMeans(count, init="random", n_init=1, max_iter=_KMEANS_ROUNDS, random_state=rng.integers(2**31))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        (kmeans,) = spread(kmeans.fit, [points])
        mixture = GaussianMixture(
            count,
            covariance_type="diag",
            reg_covar=_VARIANCE_FLOOR,
            max_iter=_EM_ROUNDS,
            weights_init=np.full(count, 1 / count, points.dtype),
            means_init=kmeans.cluster_centers_,
            precisions_init=np.tile(1 / (points.var(0) + _VARIANCE_FLOOR), (count, 1)),
        )
        return spread(mixture.fit, [points])[0]


def fisher_vector(points: np.ndarray, mixture: GaussianMixture) -> np.ndarray:
    """The gradients by mean and by deviation, after the signed square root that gives the Hellinger kernel.

    scikit-image's `fisher_vector` gives the same values. This one takes under half its time, and the baseline's time
    is part of the comparison.

    Parameters
    ----------
    points : float32 ndarray of shape (n, dimensions)
    mixture : GaussianMixture
        With diagonal covariance.

    Examples
    --------
    >>> mixture = GaussianMixture(covariance_type="diag").fit([[-1.0], [1.0]])
    >>> fisher_vector(np.float32([[1]]), mixture)[0].round(2)  # One deviation off the mean.
    np.float32(1.0)
    """
    weights, means, variances = (
        values.astype(np.float32) for values in (mixture.weights_[:, None], mixture.means_, mixture.covariances_)
    )
    mass, first, second = _moments(points, weights, means, variances)
    squared_offsets = second - 2 * means * first + means**2 * mass
    by_mean = (first - means * mass) / np.sqrt(variances * weights)
    by_deviation = (squared_offsets / variances - mass) / np.sqrt(2 * weights)
    gradient = np.concatenate([by_mean.ravel(), by_deviation.ravel()]) / len(points)
    return np.sign(gradient) * np.sqrt(np.abs(gradient))


def _encode(basis: tuple[np.ndarray, np.ndarray], mixture: GaussianMixture, photo: Photo) -> np.ndarray:
    return fisher_vector(_reduced(*basis, dense_sift(photo)), mixture)


def _reduced(axes: np.ndarray, mean: np.ndarray, sift: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    """The descriptors on their principal axes, each followed by its offset from the photo's centre."""
    descriptors, places = sift
    return np.hstack([descriptors @ axes - mean @ axes, places - 0.5])


def _moments(points: np.ndarray, weights: np.ndarray, means: np.ndarray, variances: np.ndarray) -> list[np.ndarray]:
    """For each Gaussian, the sums of 1, x and x squared, weighted by its share of each point."""
    # A Gaussian's log density is linear in 1, x and x squared too.
    constant = np.log(weights[:, 0]) - 0.5 * (np.log(variances) + means**2 / variances).sum(1)
    coefficients = np.column_stack([constant, means / variances, -0.5 / variances])
    sums = np.zeros_like(coefficients)
    for start in range(0, len(points), _POINTS_AT_ONCE):
        block = points[start : start + _POINTS_AT_ONCE]
        powers = np.hstack([np.ones_like(block[:, :1]), block, block**2])
        shares = coefficients @ powers.T
        shares -= shares.max(0)
        np.exp(shares.clip(_LEAST_LOG_SHARE, 0, out=shares), out=shares)
        sums += shares @ (powers / shares.sum(0)[:, None])
    return np.hsplit(sums, [1, 1 + means.shape[1]])
