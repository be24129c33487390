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

WORDS = 1024  # In the vocabulary.
NEIGHBOURS = 5  # Words from which a descriptor is rebuilt.
PYRAMID = (1, 2, 4)  # Regions along each side of the photo, level by level.
RIDGE = 1e-4  # Times the trace, added to a system's diagonal, since near words are almost collinear.

_LEAST_RIDGE = 1e-12  # For a descriptor that equals all its words.
_SAMPLES_PER_WORD = 40  # With fewer descriptors, the vocabulary gets fewer words.
_KMEANS_ROUNDS = 10  # A vocabulary need not converge.
_DESCRIPTORS_AT_ONCE = 512  # Their products with the words stay in the processor's cache.
_FAR = -1e30  # A closeness below any real one. Compiled code may not meet infinity.


def vectors(train: Sequence[Photo], test: Sequence[Photo], seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Unit-length rows for the training and the test photos, from words learned on the training photos.

    Parameters
    ----------
    train, test : sequence of paths, PIL images or arrays
    seed : int
        Fixes the sample of descriptors, and where the words start.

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
    sample, _ = sample_sift(train, rng)
    count = min(WORDS, max(NEIGHBOURS, len(sample) // _SAMPLES_PER_WORD))
    kmeans = KMeans(count, init="random", n_init=1, max_iter=_KMEANS_ROUNDS, random_state=rng.integers(2**31))
    (kmeans,) = spread(kmeans.fit, [sample])  # on one thread, so that rounding does not depend on the cores
    encode = partial(_encode, kmeans.cluster_centers_)
    return unit_rows(encode, train), unit_rows(encode, test)


def codes(descriptors: np.ndarray, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each descriptor's nearest words, and the weights that sum to 1 and rebuild it best from them.

    Parameters
    ----------
    descriptors : float32 ndarray of shape (n, dimensions)
    words : float32 ndarray of shape (words, dimensions)

    Returns
    -------
    nearest, weights : ndarray of shape (n, 5)
        The nearest word comes first.

    Examples
    --------
    >>> nearest, weights = codes(np.float32([[0, 0.75, 0.25, 0, 0]]), np.eye(5, dtype=np.float32))
    >>> nearest[0, :2].tolist(), weights[0, :2].round(2).tolist()
    ([1, 2], [0.75, 0.25])
    """
    half_lengths = (words**2).sum(1) / 2
    blocks = np.split(descriptors, range(_DESCRIPTORS_AT_ONCE, len(descriptors), _DESCRIPTORS_AT_ONCE))
    nearest = np.concatenate([_nearest(block @ words.T, half_lengths) for block in blocks])
    covariances = _offset_products(descriptors, words, nearest)
    ridges = RIDGE * np.trace(covariances, axis1=1, axis2=2) + _LEAST_RIDGE
    systems = covariances + ridges[:, None, None] * np.eye(NEIGHBOURS)
    weights = np.linalg.solve(systems, np.ones(NEIGHBOURS))
    return nearest, (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def pooled(nearest: np.ndarray, weights: np.ndarray, places: np.ndarray, n_words: int) -> np.ndarray:
    """The largest absolute weight of each word in each region of the pyramid, coarsest level first.

    Parameters
    ----------
    nearest, weights : ndarray of shape (n, neighbours)
        From `codes`.
    places : ndarray of shape (n, 2)
        Each descriptor's x and y, as fractions of the photo.
    n_words : int

    Examples
    --------
    >>> pooled(np.array([[0]]), np.float32([[1]]), np.array([[0.9, 0.1]]), 1)[:5].tolist()  # Whole, then quarters.
    [1.0, 0.0, 1.0, 0.0, 0.0]
    """
    finest = PYRAMID[-1]
    columns, rows = (places * finest).astype(np.intp).T
    regions = rows * finest + columns
    slots = regions[:, None] * n_words + nearest
    peaks = np.zeros(finest * finest * n_words, np.float32)
    np.maximum.at(peaks, slots.ravel(), np.abs(weights).ravel())
    levels = []
    for side in PYRAMID:
        merged = finest // side
        levels.append(peaks.reshape(side, merged, side, merged, n_words).max((1, 3)).ravel())
    return np.concatenate(levels)


def _encode(words: np.ndarray, photo: Photo) -> np.ndarray:
    descriptors, places = dense_sift(photo)
    return pooled(*codes(descriptors, words), places, len(words))


@compiled_fast
def _nearest(products: np.ndarray, half_lengths: np.ndarray) -> np.ndarray:
    """The words of the largest `product - half_length`. With `np.argpartition` the baseline takes twice as long."""
    nearest = np.zeros((len(products), NEIGHBOURS), np.intp)
    best = np.empty(NEIGHBOURS, np.float32)
    for i in range(len(products)):
        # The previous descriptor overlaps this one, so its words give a bar that few others pass.
        bar = np.float32(_FAR)
        if i:
            bar = min([products[i, word] - half_lengths[word] for word in nearest[i - 1]])
        best[:] = _FAR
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
def _offset_products(descriptors: np.ndarray, words: np.ndarray, nearest: np.ndarray) -> np.ndarray:
    """[n, 5, 5]: the products of each descriptor's offsets to its words. NumPy would add a third to the time."""
    products = np.empty((len(descriptors), NEIGHBOURS, NEIGHBOURS))
    offsets = np.empty((NEIGHBOURS, words.shape[1]), np.float32)
    for i in range(len(descriptors)):
        for a in range(NEIGHBOURS):
            word = nearest[i, a]
            for d in range(words.shape[1]):
                offsets[a, d] = words[word, d] - descriptors[i, d]
            for b in range(a + 1):
                product = np.float32(0)
                for d in range(words.shape[1]):
                    product += offsets[a, d] * offsets[b, d]
                products[i, a, b] = products[i, b, a] = product
    return products
