"""What every baseline ends with: one unit-length row per photo."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fec_lib.scenes.photos.decoding import Photo
from fec_lib.scenes.vectors import filled

_LEAST = np.float32(1e-12)  # Added to every value, so that a blank photo has a direction.


def unit_rows(encode: Callable[[Photo], np.ndarray], photos: Sequence[Photo]) -> np.ndarray:
    """Describe every photo, and scale each row to unit length.

    Parameters
    ----------
    encode : callable
        From a photo to a vector.
    photos : sequence of paths, PIL images or arrays

    Examples
    --------
    >>> unit_rows(np.ravel, [np.array([[3.0, 4.0]])]).round(2)
    array([[0.6, 0.8]], dtype=float32)
    """
    return filled(partial(_unit_row, encode), photos)


def _unit_row(encode: Callable[[Photo], np.ndarray], photo: Photo) -> np.ndarray:
    row = encode(photo) + _LEAST
    return row / np.linalg.norm(row)
