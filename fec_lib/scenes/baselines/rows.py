"""What every baseline ends with: one unit-length row per photo."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fec_lib.parallel import spread
from fec_lib.scenes.photos import Photo

_PHOTOS_AT_ONCE = 256


def unit_rows(encode: Callable[[Photo], np.ndarray], photos: Sequence[Photo], width: int) -> np.ndarray:
    """float32 [n, width], filled in blocks so that the matrix is never held twice."""
    matrix = np.empty((len(photos), width), np.float32)
    for start in range(0, len(photos), _PHOTOS_AT_ONCE):
        block = slice(start, start + _PHOTOS_AT_ONCE)
        matrix[block] = spread(partial(_unit_row, encode), photos[block])
    return matrix


def _unit_row(encode: Callable[[Photo], np.ndarray], photo: Photo) -> np.ndarray:
    row = encode(photo) + np.float32(1e-12)  # gives a blank photo a direction
    return row / np.linalg.norm(row)
