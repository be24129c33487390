"""Improved Fisher vectors (Perronnin et al. 2010) of dense RootSIFT, with each descriptor's place appended."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from fec_lib.parallel import spread
from fec_lib.scenes.baselines.rows import unit_rows
from fec_lib.scenes.baselines.sift import dense_sift, sample_sift
from fec_lib.scenes.photos.decoding import Photo

GAUSSIANS = 256
DIMENSIONS = 80
_SAMPLES_PER_GAUSSIAN = 150
_EM_ROUNDS = 15
_VARIANCE_FLOOR = 1e-5
_BLOCK = 1024


class Mixture(NamedTuple):
    """Gaussians with diagonal covariance: float32 [k], [k, d] and [k, d]."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray


def vectors(train: Sequence[Photo], test: Sequence[Photo], seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Unit-length rows for the training and the test photos, from a mixture fitted to the training photos."""
    rng = np.random.default_rng(seed)
    descriptors, places = sample_sift(train, rng)
    # Fits run inside `spread`, on one thread, so that their rounding does not depend on the number of cores.
    (pca,) = spread(PCA(DIMENSIONS, svd_solver="covariance_eigh").fit, [descriptors.astype(np.float64)])
    basis = np.ascontiguousarray(pca.components_.T, np.float32), pca.mean_.astype(np.float32)
    (sample,) = spread(partial(_reduced, *basis), [(descriptors, places)])
    mixture = fit_mixture(sample, min(GAUSSIANS, len(sample) // _SAMPLES_PER_GAUSSIAN), rng)
    encode = partial(_encode, basis, mixture)
    return unit_rows(encode, train), unit_rows(encode, test)


def fit_mixture(points: np.ndarray, count: int, rng: np.random.Generator) -> Mixture:
    """A fixed number of EM rounds from k-means, on the same float32 sums as the encoding."""
    start = KMeans(count, init="random", n_init=1, max_iter=5, random_state=rng.integers(2**31))
    (means,) = (fitted.cluster_centers_ for fitted in spread(start.fit, [points]))
    variances = np.tile(points.var(0) + _VARIANCE_FLOOR, (count, 1))
    mixture = Mixture(np.full(count, 1 / count, np.float32), means, variances)
    for _ in range(_EM_ROUNDS):
        mass, first, second = _split(np.sum(spread(partial(_moments, mixture), np.array_split(points, 16)), axis=0))
        means = first / mass
        mixture = Mixture(mass[:, 0] / len(points), means, np.maximum(second / mass - means**2, _VARIANCE_FLOOR))
    return mixture


def fisher_vector(points: np.ndarray, mixture: Mixture) -> np.ndarray:
    """The gradients by mean and by deviation, after the signed square root that gives the Hellinger kernel."""
    mass, first, second = _split(_moments(mixture, points))
    weights, means, variances = mixture.weights[:, None], mixture.means, mixture.variances
    by_mean = (first - means * mass) / np.sqrt(variances * weights)
    by_deviation = ((second - 2 * means * first + means**2 * mass) / variances - mass) / np.sqrt(2 * weights)
    gradient = np.concatenate([by_mean.ravel(), by_deviation.ravel()]) / len(points)
    return np.sign(gradient) * np.sqrt(np.abs(gradient))


def _encode(basis: tuple[np.ndarray, np.ndarray], mixture: Mixture, photo: Photo) -> np.ndarray:
    return fisher_vector(_reduced(*basis, dense_sift(photo)), mixture)


def _reduced(axes: np.ndarray, mean: np.ndarray, sift: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    return np.hstack([sift[0] @ axes - mean @ axes, sift[1] - 0.5])


def _moments(mixture: Mixture, points: np.ndarray) -> np.ndarray:
    """Per Gaussian, the sums of 1, x and x squared, weighted by its share of each point."""
    weights, means, variances = mixture
    constant = np.log(weights) - 0.5 * (np.log(variances) + means**2 / variances).sum(1)
    coefficients = np.column_stack([constant, means / variances, -0.5 / variances])
    sums = np.zeros_like(coefficients)
    for start in range(0, len(points), _BLOCK):
        block = points[start : start + _BLOCK]
        powers = np.hstack([np.ones_like(block[:, :1]), block, block**2])
        share = coefficients @ powers.T
        share -= share.max(0)
        np.exp(share.clip(-30, 0, out=share), out=share)  # the floor keeps slow subnormal numbers out
        sums += share @ (powers / share.sum(0)[:, None])
    return sums


def _split(moments: np.ndarray) -> list[np.ndarray]:
    return np.hsplit(moments, [1, 1 + moments.shape[1] // 2])
