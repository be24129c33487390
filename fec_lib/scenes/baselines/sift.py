"""Dense RootSIFT (Lowe 2004; Arandjelovic and Zisserman 2012), read from one grid of cells per scale."""

from collections.abc import Sequence

import cv2
import numpy as np

from fec_lib.compiled import compiled_fast
from fec_lib.parallel import spread
from fec_lib.scenes.photos.decoding import Photo, read_photo, resized

SHORT_SIDES = (300, 212, 150)  # Pixels: three scales, half an octave apart.
CELL = 6  # Pixels, and also the step between descriptors.

_ACROSS, _DIRECTIONS = 4, 8  # A descriptor is 4 x 4 cells of 8 directions.
_LENGTH = _ACROSS * _ACROSS * _DIRECTIONS
_BLUR = 1.0  # Pixels, before gradients are taken.
_BELL = 2.0  # Cells: the deviation of the Gaussian that weighs a descriptor's middle above its rim.
_CEILING = 0.2  # Of a descriptor's length: Lowe's clip, so that one strong edge does not rule it.
_FLOOR = 1.0  # Grey levels, added to a descriptor's sum so that it fades to 0 where all is flat.
_SAMPLED_PHOTOS, _SAMPLES_PER_PHOTO = 400, 150  # 60,000 descriptors are enough for either vocabulary.


def dense_sift(photo: Photo) -> tuple[np.ndarray, np.ndarray]:
    """RootSIFT descriptors on a grid, at each of the `SHORT_SIDES`.

    Parameters
    ----------
    photo : path, PIL image or array

    Returns
    -------
    descriptors : float32 ndarray of shape (n, 128)
    places : float32 ndarray of shape (n, 2)
        Their centres, as x and y in fractions of the photo.

    Examples
    --------
    >>> dense_sift(np.zeros((300, 300)))[0].shape
    (3717, 128)
    """
    image = read_photo(photo, SHORT_SIDES[0]).convert("L")
    descriptors, places = zip(*(gray_sift(resized(image, side)) for side in SHORT_SIDES), strict=True)
    return np.concatenate(descriptors), np.concatenate(places)


def gray_sift(gray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`dense_sift` at one scale.

    Parameters
    ----------
    gray : ndarray of shape (height, width)

    Examples
    --------
    >>> gray_sift(np.zeros((24, 24)))[1].tolist()
    [[0.5, 0.5]]
    """
    dy, dx = np.gradient(cv2.GaussianBlur(gray.astype(np.float32), (0, 0), _BLUR))
    cells = _cells(np.sqrt(dx * dx + dy * dy), np.arctan2(dy, dx))
    corners = np.indices(np.subtract(cells.shape[:2], _ACROSS - 1), np.float32).reshape(2, -1)
    y, x = (corners + _ACROSS / 2) * CELL
    return _descriptors(cells), np.stack([x / gray.shape[1], y / gray.shape[0]], axis=1)


def sample_sift(photos: Sequence[Photo], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A bounded random sample of the photos' descriptors and their centres, to learn a vocabulary from.

    Parameters
    ----------
    photos : sequence of paths, PIL images or arrays
    rng : numpy.random.Generator

    Examples
    --------
    >>> sample_sift([np.zeros((30, 30))], np.random.default_rng(0))[0].shape
    (150, 128)
    """
    chosen = [(photos[i], int(rng.integers(2**32))) for i in rng.permutation(len(photos))[:_SAMPLED_PHOTOS]]
    descriptors, places = zip(*spread(_sample, chosen), strict=True)
    return np.concatenate(descriptors), np.concatenate(places)


def _sample(job: tuple[Photo, int]) -> tuple[np.ndarray, np.ndarray]:
    descriptors, places = dense_sift(job[0])
    kept = np.random.default_rng(job[1]).choice(len(places), _SAMPLES_PER_PHOTO, replace=False)
    return descriptors[kept], places[kept]


@compiled_fast
def _cells(strength: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Each pixel's gradient, shared between its two nearest directions and four nearest cells."""
    height, width = strength.shape
    # With a margin for the votes that fall outside: one cell before, and two after.
    cells = np.zeros((height // CELL + 3, width // CELL + 3, _DIRECTIONS), np.float32)
    line = np.empty(cells.shape[1:], np.float32)
    for y in range(height):
        line[:] = 0
        for x in range(width):
            direction = angle[y, x] * (_DIRECTIONS / (2 * np.pi)) + _DIRECTIONS
            upper = strength[y, x] * (direction - int(direction))
            lower = strength[y, x] - upper
            low, high = int(direction) % _DIRECTIONS, (int(direction) + 1) % _DIRECTIONS
            across = (x + 0.5) / CELL + 0.5
            column = int(across)
            right = across - column
            line[column, low] += lower * (1 - right)
            line[column, high] += upper * (1 - right)
            line[column + 1, low] += lower * right
            line[column + 1, high] += upper * right
        down = (y + 0.5) / CELL + 0.5
        row = int(down)
        cells[row] += line * np.float32(row + 1 - down)
        cells[row + 1] += line * np.float32(down - row)
    return cells[1:-2, 1:-2].copy()


@compiled_fast
def _descriptors(cells: np.ndarray) -> np.ndarray:
    """Every square of cells: weighted by the bell, clipped, and then the square roots of its shares."""
    rows, columns = cells.shape[0] - _ACROSS + 1, cells.shape[1] - _ACROSS + 1
    from_middle = np.arange(_ACROSS) - (_ACROSS - 1) / 2
    bell = np.exp(-((from_middle / _BELL) ** 2) / 2)
    window = np.repeat(np.outer(bell, bell), _DIRECTIONS).astype(np.float32)
    found = np.empty((rows * columns, _LENGTH), np.float32)
    for row in range(rows):
        for column in range(columns):
            n = row * columns + column
            for i in range(_ACROSS):
                for j in range(_ACROSS):
                    for direction in range(_DIRECTIONS):
                        found[n, (i * _ACROSS + j) * _DIRECTIONS + direction] = cells[row + i, column + j, direction]
            energy = np.float32(0)
            for d in range(_LENGTH):
                found[n, d] *= window[d]
                energy += found[n, d] * found[n, d]
            ceiling, total = np.float32(_CEILING) * np.sqrt(energy), np.float32(_FLOOR)
            for d in range(_LENGTH):
                found[n, d] = min(found[n, d], ceiling)
                total += found[n, d]
            for d in range(_LENGTH):
                found[n, d] = np.sqrt(found[n, d] / total)
    return found
