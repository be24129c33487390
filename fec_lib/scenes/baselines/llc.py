"""Locality-constrained linear coding (Wang et al. 2010) of dense RootSIFT, max-pooled over a spatial pyramid."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from sklearn.cluster import KMeans

from fec_lib.compiled import compiled_fast
from fec_lib.parallel import spread
from fec_lib.scenes.baselines.rows import unit_rows
from fec_lib.scenes.baselines.sift import dense_sift, sample_sift
from fec_lib.scenes.photos.decoding import Photo

WORDS = 1024
NEIGHBOURS = 5
PYRAMID = (1, 2, 4)
RIDGE = 1e-4
_SAMPLES_PER_WORD = 40
_BLOCK = 512


def vectors(train: Sequence[Photo], test: Sequence[Photo], seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Unit-length rows for the training and the test photos, from words learned on the training photos."""
    rng = np.random.default_rng(seed)
    sample, _ = sample_sift(train, rng)
    count = min(WORDS, max(NEIGHBOURS, len(sample) // _SAMPLES_PER_WORD))
    kmeans = KMeans(count, init="random", n_init=1, max_iter=10, random_state=rng.integers(2**31))
    (kmeans,) = spread(kmeans.fit, [sample])  # on one thread, so that rounding does not depend on the cores
    encode = partial(_encode, kmeans.cluster_centers_)
    return unit_rows(encode, train), unit_rows(encode, test)


def codes(descriptors: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each descriptor's nearest words, and the weights that sum to 1 and rebuild it best from them: both [n, 5]."""
    half_lengths = (words**2).sum(1) / 2
    blocks = np.split(descriptors, range(_BLOCK, len(descriptors), _BLOCK))
    nearest = np.concatenate([_nearest(block @ words.T, half_lengths) for block in blocks])
    return nearest, _weights(descriptors, words, nearest)


def pooled(nearest: np.ndarray, weights: np.ndarray, places: np.ndarray, n_words: int) -> np.ndarray:
    """The largest absolute weight of each word in each region of the pyramid, coarsest level first."""
    finest = PYRAMID[-1]
    columns, rows = (places * finest).astype(np.intp).T
    peaks = np.zeros(finest * finest * n_words, np.float32)
    np.maximum.at(peaks, ((rows * finest + columns)[:, None] * n_words + nearest).ravel(), np.abs(weights).ravel())
    levels = (peaks.reshape(side, finest // side, side, finest // side, n_words).max((1, 3)) for side in PYRAMID)
    return np.concatenate([level.ravel() for level in levels])


def _encode(words: np.ndarray, photo: Photo) -> np.ndarray:
    descriptors, places = dense_sift(photo)
    return pooled(*codes(descriptors, words), places, len(words))


@compiled_fast
def _nearest(products: np.ndarray, half_lengths: np.ndarray) -> np.ndarray:
    nearest = np.zeros((len(products), NEIGHBOURS), np.intp)
    best = np.empty(NEIGHBOURS, np.float32)
    for i in range(len(products)):
        # The previous descriptor overlaps this one, so its words give a bar that few others pass.
        bar = np.float32(-1e30)
        if i:
            bar = min([products[i, word] - half_lengths[word] for word in nearest[i - 1]])
        best[:] = -1e30
        for word in range(len(half_lengths)):
            closeness = products[i, word] - half_lengths[word]
            if closeness >= bar and closeness > best[-1]:
                k = NEIGHBOURS - 1
                while k and closeness > best[k - 1]:
                    best[k], nearest[i, k] = best[k - 1], nearest[i, k - 1]
                    k -= 1
                best[k], nearest[i, k] = closeness, word
                bar = max(bar, best[-1])
    return nearest


@compiled_fast
def _weights(descriptors: np.ndarray, words: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """Solve (C + ridge) w = 1 for each descriptor, where C holds the products of its offsets to its words."""
    weights = np.empty(nearest.shape, np.float32)
    system = np.empty((NEIGHBOURS, NEIGHBOURS + 1))
    offsets = np.empty((NEIGHBOURS, words.shape[1]), np.float32)
    for i in range(len(descriptors)):
        trace = 0.0
        for a in range(NEIGHBOURS):
            word = nearest[i, a]
            for d in range(words.shape[1]):
                offsets[a, d] = words[word, d] - descriptors[i, d]
            for b in range(a + 1):
                product = np.float32(0)
                for d in range(words.shape[1]):
                    product += offsets[a, d] * offsets[b, d]
                system[a, b] = system[b, a] = product
            trace += system[a, a]
        for a in range(NEIGHBOURS):
            system[a, a] += RIDGE * trace + 1e-12
            system[a, -1] = 1
        # Gauss-Jordan, since a LAPACK call would cost more than the rest of the loop.
        for a in range(NEIGHBOURS):
            for b in range(NEIGHBOURS):
                factor = system[b, a] / system[a, a] if a != b else 0.0
                for c in range(NEIGHBOURS + 1):
                    system[b, c] -= factor * system[a, c]
        for a in range(NEIGHBOURS):
            weights[i, a] = system[a, -1] / system[a, a]
    return weights / weights.sum(1).reshape(-1, 1)
