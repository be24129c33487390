"""The floor: one HOG (Dalal and Triggs 2005) of the whole photo, squeezed to a square."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from skimage.feature import hog

from fec_lib.scenes.baselines.rows import unit_rows
from fec_lib.scenes.photos.decoding import Photo, read_photo

_SIDE, _CELL = 128, 16  # Pixels: 8 x 8 cells, coarse enough for the layout of a scene.
_BLOCK, _ORIENTATIONS = 2, 9  # Cells along a block's side, and bins in a cell, as Dalal and Triggs have them.


def vectors(train: Sequence[Photo], test: Sequence[Photo], seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Unit-length rows for the training and the test photos.

    Parameters
    ----------
    train, test : sequence of paths, PIL images or arrays
    seed : int
        Has no effect, since nothing is learned.

    Returns
    -------
    tuple of two float32 ndarray of shape (photos, width)

    Examples
    --------
    >>> photos = list(np.random.default_rng(0).random((3, 40, 40)))
    >>> [len(rows) for rows in vectors(photos[:2], photos[2:])]
    [2, 1]
    """
    return unit_rows(_encode, train), unit_rows(_encode, test)


def _encode(photo: Photo) -> np.ndarray:
    gray = read_photo(photo, _SIDE).convert("L").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    return hog(np.asarray(gray), _ORIENTATIONS, (_CELL, _CELL), (_BLOCK, _BLOCK))
