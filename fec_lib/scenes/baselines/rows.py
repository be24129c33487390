"""What every baseline ends with: one unit-length row per photo."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fec_lib.scenes.photos.decoding import Photo
from fec_lib.scenes.vectors import filled


def unit_rows(encode: Callable[[Photo], np.ndarray], photos: Sequence[Photo]) -> np.ndarray:
    return filled(partial(_unit_row, encode), photos)


def _unit_row(encode: Callable[[Photo], np.ndarray], photo: Photo) -> np.ndarray:
    row = encode(photo) + np.float32(1e-12)  # gives a blank photo a direction
    return row / np.linalg.norm(row)
