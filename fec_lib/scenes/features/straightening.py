"""Turning a photo until its main edges lie level, for photos that have no up, such as those taken from above.

A road or a row of houses then looks the same whichever way it ran, and one part serves for all of its turns.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from fec_lib.parallel import spread
from fec_lib.scenes.features.gradients import DIRECTIONS, ORIENTATIONS, gradient_histograms
from fec_lib.scenes.features.hog import CELL, rescaled
from fec_lib.scenes.photos.decoding import Photo, read_photo

_CELLS_ACROSS = 16  # of the small copy whose edges are measured
_MOST_ASPECT = 2  # A longer photo takes only quarter turns, as any other would push much of it out of the frame.
_PHOTOS, _FEWEST_PHOTOS = 160, 40  # that are sampled, and that it takes to tell a gain from chance
_OF_A_CLASS = 4  # photos that are sampled together, so that there are pairs however many classes there are
_LEAST_GAIN = 0.06  # in likeness. Overhead photos gain about 0.2, and those taken from the ground lose about 0.04.
_TINY = 1e-9


@dataclass(frozen=True)
class Turn:
    """A rotation of a photo about its middle, into a frame that keeps nearly all of it.

    Parameters
    ----------
    angle : float
        In radians, anticlockwise.
    size : (int, int)
        The photo's width and height.

    Examples
    --------
    >>> Turn(np.pi / 2, (40, 20)).back(np.array([[0, 0, 1, 0.25]])).round(2).tolist()  # The top was the right.
    [[0.75, 0.0, 1.0, 1.0]]
    """

    angle: float
    size: tuple[int, int]

    @classmethod
    def levelling(cls, pixels: np.ndarray) -> Turn:
        """The turn after which the strongest edges of these RGB or grey pixels are level."""
        height, width = pixels.shape[:2]
        angle = _edge_angle(_small_gray(pixels))
        if max(height, width) > _MOST_ASPECT * min(height, width):
            angle = round(angle / (np.pi / 2)) * np.pi / 2
        return cls(angle, (width, height))

    @property
    def _rotation(self) -> np.ndarray:
        cosine, sine = np.cos(self.angle), np.sin(self.angle)
        return np.array([[cosine, sine], [-sine, cosine]])

    @property
    def _sides(self) -> slice:
        """Swaps a width and a height, if the turn is nearer to a right angle than to none."""
        return slice(None, None, -1 if abs(np.sin(self.angle)) > abs(np.cos(self.angle)) else 1)

    def of(self, pixels: np.ndarray) -> np.ndarray:
        """The photo, at any scale, turned. Its empty corners are filled with reflections."""
        size = pixels.shape[1], pixels.shape[0]
        middle = np.subtract(size, 1) / 2
        matrix = np.column_stack([self._rotation, middle[self._sides] - self._rotation @ middle])
        return cv2.warpAffine(pixels, matrix, size[self._sides], borderMode=cv2.BORDER_REFLECT)

    def back(self, boxes: np.ndarray) -> np.ndarray:
        """For boxes in the turned photo, upright ones of the same size about the same middles, inside the photo."""
        middles = ((boxes[:, :2] + boxes[:, 2:]) / 2 - 0.5) * self.size[self._sides] @ self._rotation / self.size + 0.5
        middles = 1 - np.abs(1 - np.abs(middles))  # A reflection stands for what it reflects.
        halves = (boxes[:, 2:] - boxes[:, :2])[:, self._sides] / 2
        middles = middles.clip(halves, 1 - halves)
        return np.hstack([middles - halves, middles + halves]).astype(np.float32).clip(0, 1)


def have_no_up(photos: Sequence[Photo], labels: np.ndarray, seed: int) -> bool:
    """Whether straightening makes the photos of a class clearly more alike, beside those of other classes.

    Parameters
    ----------
    photos : sequence of paths or arrays
    labels : ndarray
        Each photo's class.
    seed : int
        For drawing the sample.

    Examples
    --------
    >>> from fec_lib.scenes.toys import stripes
    >>> photos, labels = stripes()
    >>> have_no_up(photos * 4, np.tile(labels, 4), seed=0)
    False
    """
    if len(photos) < _FEWEST_PHOTOS:
        return False
    rng = np.random.default_rng(seed)
    by_class = np.lexsort((rng.random(len(labels)), labels))
    groups = by_class[: len(by_class) // _OF_A_CLASS * _OF_A_CLASS].reshape(-1, _OF_A_CLASS)
    sample = rng.permutation(groups).ravel()[:_PHOTOS]
    as_taken, straightened = np.stack(spread(_outlines, [photos[i] for i in sample]), axis=1)
    return _likeness(straightened, labels[sample]) > _likeness(as_taken, labels[sample]) + _LEAST_GAIN


def _outlines(photo: Photo) -> np.ndarray:
    """The shares of edge in each orientation and quarter: a row for the photo as it is, and one for it straightened."""
    gray = _small_gray(np.asarray(read_photo(photo, CELL * _CELLS_ACROSS)))
    rows = []
    for pixels in (gray, Turn.levelling(gray).of(gray)):
        cells = gradient_histograms(pixels, CELL // 2)
        quarters = cells.reshape(2, len(cells) // 2, 2, -1, 2, ORIENTATIONS).sum((1, 3, 4))
        rows.append(np.sqrt(quarters.ravel() / max(quarters.sum(), _TINY)))
    return np.array(rows)


def _likeness(outlines: np.ndarray, labels: np.ndarray) -> float:
    """The mean correlation between photos of one class, less that between photos of two."""
    centred = outlines - outlines.mean(0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(_TINY)
    first, second = np.triu_indices(len(labels), 1)
    correlations, same = (centred @ centred.T)[first, second], labels[first] == labels[second]
    return float(correlations[same].mean() - correlations[~same].mean()) if 0 < same.mean() < 1 else 0.0


def _small_gray(pixels: np.ndarray) -> np.ndarray:
    return rescaled(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY) if pixels.ndim == 3 else pixels, _CELLS_ACROSS, CELL)


def _edge_angle(gray: np.ndarray) -> float:
    """How far clockwise of level the main edges lie, from -90 to 90 degrees, in radians.

    Made things have edges at right angles, and four times an angle is the same for both. So that gives the axes, and
    twice the angle says which of the two is stronger.
    """
    strengths = gradient_histograms(gray, CELL).sum((0, 1))
    edges = 2 * np.pi * np.arange(DIRECTIONS) / DIRECTIONS + np.pi / 2  # An edge crosses its gradient.
    axis = np.angle(strengths @ np.exp(4j * edges)) / 4
    is_stronger = strengths @ np.cos(2 * (edges - axis)) >= 0
    return float(axis if is_stronger else axis - np.copysign(np.pi / 2, axis))
