"""The floor: one HOG (Dalal and Triggs 2005) of the whole photo, squeezed to a square."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from skimage.feature import hog

from fec_lib.scenes.baselines.rows import unit_rows
from fec_lib.scenes.photos.decoding import Photo, read_photo

_SIDE, _CELL, _BLOCK, _ORIENTATIONS = 128, 16, 2, 9


def vectors(train: Sequence[Photo], test: Sequence[Photo], seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Unit-length rows for the training and the test photos. Nothing is learned, so `seed` has no effect."""
    return unit_rows(_encode, train), unit_rows(_encode, test)


def _encode(photo: Photo) -> np.ndarray:
    gray = read_photo(photo, _SIDE).convert("L").resize((_SIDE, _SIDE), Image.Resampling.BILINEAR)
    return hog(np.asarray(gray), _ORIENTATIONS, (_CELL, _CELL), (_BLOCK, _BLOCK))
