"""Dense RootSIFT (Lowe 2004; Arandjelovic and Zisserman 2012), read from one grid of cells per scale."""

from collections.abc import Sequence

import cv2
import numpy as np

from fec_lib.compiled import compiled_fast
from fec_lib.parallel import spread
from fec_lib.scenes.photos.decoding import Photo, read_photo, resized

SHORT_SIDES = (300, 212, 150)
CELL = 6  # pixels, and also the step between descriptors
_BLUR = 1.0
_SAMPLED_PHOTOS, _SAMPLES_PER_PHOTO = 400, 150


def dense_sift(photo: Photo) -> tuple[np.ndarray, np.ndarray]:
    """Descriptors [n, 128] and their centres [n, 2], as x and y in fractions of the photo. Both are float32."""
    image = read_photo(photo, SHORT_SIDES[0]).convert("L")
    descriptors, places = zip(*(gray_sift(resized(image, side)) for side in SHORT_SIDES), strict=True)
    return np.concatenate(descriptors), np.concatenate(places)


def gray_sift(gray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`dense_sift` at one scale. A descriptor is 4 x 4 cells of 8 directions, and fades to 0 where all is flat."""
    dy, dx = np.gradient(cv2.GaussianBlur(gray.astype(np.float32), (0, 0), _BLUR))
    cells = _cells(np.sqrt(dx * dx + dy * dy), np.arctan2(dy, dx))
    rows, columns = np.indices((len(cells) - 3, cells.shape[1] - 3), np.float32).reshape(2, -1)
    places = np.stack([(columns + 2) * CELL / gray.shape[1], (rows + 2) * CELL / gray.shape[0]], axis=1)
    return _descriptors(cells), places


def sample_sift(photos: Sequence[Photo], rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A bounded random sample of the photos' descriptors and their centres, to learn a vocabulary from."""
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
    cells = np.zeros((height // CELL + 3, width // CELL + 3, 8), np.float32)
    line = np.empty(cells.shape[1:], np.float32)
    for y in range(height):
        line[:] = 0
        for x in range(width):
            direction, across = angle[y, x] * (4 / np.pi) + 8, (x + 0.5) / CELL + 0.5
            low, column = int(direction), int(across)
            upper = strength[y, x] * (direction - low)
            lower, right = strength[y, x] - upper, across - column
            line[column, low & 7] += lower * (1 - right)
            line[column, (low + 1) & 7] += upper * (1 - right)
            line[column + 1, low & 7] += lower * right
            line[column + 1, (low + 1) & 7] += upper * right
        down = (y + 0.5) / CELL + 0.5
        row = int(down)
        cells[row] += line * np.float32(row + 1 - down)
        cells[row + 1] += line * np.float32(down - row)
    return cells[1:-2, 1:-2].copy()


@compiled_fast
def _descriptors(cells: np.ndarray) -> np.ndarray:
    rows, columns = cells.shape[0] - 3, cells.shape[1] - 3
    bell = np.exp(-((np.arange(4) - 1.5) ** 2) / 8)
    window = np.repeat(np.outer(bell, bell), 8).astype(np.float32)
    found = np.empty((rows * columns, 128), np.float32)
    for row in range(rows):
        for column in range(columns):
            n, energy, total = row * columns + column, np.float32(0), np.float32(1)
            for i in range(4):
                for j in range(4):
                    for direction in range(8):
                        found[n, 32 * i + 8 * j + direction] = cells[row + i, column + j, direction]
            for d in range(128):
                found[n, d] *= window[d]
                energy += found[n, d] * found[n, d]
            cap = np.float32(0.2) * np.sqrt(energy)
            for d in range(128):
                found[n, d] = min(found[n, d], cap)
                total += found[n, d]
            for d in range(128):
                found[n, d] = np.sqrt(found[n, d] / total)
    return found
