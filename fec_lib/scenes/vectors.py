"""One vector for each photo, gathered into a matrix."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fec_lib.parallel import spread

_PHOTOS_AT_ONCE = 512  # enough to keep every core busy


def filled(encode: Callable[[Any], np.ndarray], photos: Sequence[Any]) -> np.ndarray:
    """float32 [photos, width], filled in blocks so that the matrix is never held twice.

    Parameters
    ----------
    encode : function
        From a photo to its vector.
    photos : sequence

    Examples
    --------
    >>> filled(np.ravel, [np.ones((2, 3)), np.zeros((2, 3))]).shape
    (2, 6)
    """
    matrix = np.empty((0, 0), np.float32)
    for start in range(0, len(photos), _PHOTOS_AT_ONCE):
        rows = spread(encode, photos[start : start + _PHOTOS_AT_ONCE])
        if not start:
            matrix = np.empty((len(photos), len(rows[0])), np.float32)
        np.stack(rows, out=matrix[start : start + len(rows)])
    return matrix
