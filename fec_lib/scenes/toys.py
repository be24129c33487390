"""The smallest photos from which parts can be learned, for the examples in docstrings."""

from functools import cache

import numpy as np

from fec_lib.scenes.estimators import PartsClassifier


def stripes() -> tuple[list[np.ndarray], list[str]]:
    """Ten noisy photos of 96 x 96 pixels and their classes, which are "across" and "down" in turn."""
    rng = np.random.default_rng(0)
    across = np.arange(96)[:, None] // 8 % 2 * 150
    photos = [(pattern + rng.integers(0, 60, (96, 96))).astype(np.uint8) for pattern in 5 * [across, across.T]]
    return photos, 5 * ["across", "down"]


@cache
def trained_on_stripes() -> tuple[PartsClassifier, list[np.ndarray]]:
    """A classifier with two parts for each class of `stripes`, and a new photo of each class."""
    photos, labels = stripes()
    return PartsClassifier(parts_per_class=2).fit(photos[2:], labels[2:]), photos[:2]
