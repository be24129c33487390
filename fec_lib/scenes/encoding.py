"""Bag of parts (section 4): slide every part and its mirror image over a photo, and pool on 1 x 1 and 2 x 2 grids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fec_lib.scenes.features.integer_product import Packed
from fec_lib.scenes.features.whitening import Described, Whitening
from fec_lib.scenes.features.windows import Source, Tokens, Windows
from fec_lib.scenes.recipes import SceneRecipe
from fec_lib.scenes.vectors import filled

REGIONS = 5  # the whole photo and its four quarters
_QUARTER_WEIGHT = 0.5  # so that the four quarters together weigh as much as the whole
_MIRRORED_QUARTERS = [1, 0, 3, 2]
_MIRROR_WEIGHT = 0.65  # on the sum of two quarters: more than a half, since their mean spreads less than either
_TOKEN_WEIGHT = 0.5  # of the backbone's global token, beside the bag's 1


class Detections(NamedTuple):
    """Each part's best window in one photo."""

    responses: np.ndarray  # [parts] cosines
    boxes: np.ndarray  # [parts, 4] left, top, right, bottom, as fractions of the photo


@dataclass(frozen=True)
class Encoder:
    """Turns photos into vectors. Index it, as an array, for the encoder of some of its parts.

    Parameters
    ----------
    recipe : SceneRecipe
        Its `response` says how a part answers a window: see `response`.
    whitening : Whitening
        The space in which the parts lie.
    centres : ndarray of shape (parts, dimensions)
    radii : ndarray of shape (parts,), optional
        Of the parts' balls. The response "cosine" needs none.

    Examples
    --------
    >>> recipe = SceneRecipe("plain", window_cells=2)
    >>> encoder = Encoder(recipe, Whitening(), centres=np.ones((3, 124)))
    >>> encoder.encode(np.zeros((40, 40, 3), np.uint8)).shape
    (15,)
    """

    recipe: SceneRecipe
    whitening: Whitening
    centres: np.ndarray
    radii: np.ndarray | None = None

    def __getitem__(self, parts: Any) -> Encoder:
        return replace(self, centres=self.centres[parts], radii=None if self.radii is None else self.radii[parts])

    @cached_property
    def _directions(self) -> Packed:
        return Packed.of(self.centres, unit=True)

    @cached_property
    def _lengths(self) -> np.ndarray:
        return np.linalg.norm(self.centres, axis=1)

    def response(self, cosines: np.ndarray) -> np.ndarray:
        """Each part's response, from the cosines [..., parts] between windows and its centre.

        "inside" is 1 for a window in the ball and 0 for any other, "depth" is the radius minus the window's
        distance from the centre, and "cosine" is the squared cosine. None falls as the cosine rises.
        """
        if self.recipe.response == "cosine":
            return cosines.clip(0) ** 2
        # Windows have unit length, so the law of cosines gives their distance.
        squared_distances = 1 + self._lengths**2 - 2 * self._lengths * cosines.clip(-1)
        depths = self.radii - np.sqrt(squared_distances.clip(0))
        return (depths if self.recipe.response == "depth" else depths >= 0).astype(np.float32)

    def describe(self, source: Source) -> Described:
        """A photo's windows, in the space of the parts."""
        return self.whitening.describe_all(Windows(source, self.recipe))

    def cosines(self, source: Source) -> tuple[np.ndarray, np.ndarray]:
        """[windows, parts]: the cosine of each window, or of its mirror image if larger; and the windows' boxes."""
        photo = self.describe(source)
        return photo.features.dot(self._directions, photo.n_even), photo.grid.boxes

    def respond(self, source: Source) -> tuple[np.ndarray, np.ndarray]:
        """[windows, parts]: the responses of which a bag keeps the largest; and the windows' boxes."""
        cosines, boxes = self.cosines(source)
        return self.response(cosines), boxes

    def detect(self, source: Source) -> Detections:
        """Each part's best window in a photo."""
        cosines, boxes = self.cosines(source)
        return Detections(cosines.max(0), boxes[cosines.argmax(0)])

    def encode(self, source: Source | Described) -> np.ndarray:
        """[5 x parts], region by region: the whole photo, then its quarters. The global token follows, if joined."""
        photo = source if isinstance(source, Described) else self.describe(source)
        return self.bag(self.best_cosines(photo), photo.source)

    def encode_all(self, sources: Sequence[Source | Described]) -> np.ndarray:
        """[photos, width]: `encode` for each, on every core."""
        return filled(self.encode, sources)

    def best_cosines(self, photo: Described) -> np.ndarray:
        """[4, parts]: the largest cosine in each quarter of the photo."""
        return photo.features.max_per_group(self._directions, photo.grid.quadrants, 4, photo.n_even)

    def bag(self, best_cosines: np.ndarray, source: Source) -> np.ndarray:
        """A photo's vector, from its `best_cosines`."""
        quarters = self.response(best_cosines)
        whole = quarters.max(0)
        if self.recipe.mirror_grid:
            quarters = _MIRROR_WEIGHT * (quarters + quarters[_MIRRORED_QUARTERS])
        vector = _unit(np.concatenate([whole, _QUARTER_WEIGHT * quarters.ravel()]))
        if isinstance(source, Tokens) and self.recipe.global_token:
            return np.concatenate([vector, _TOKEN_WEIGHT * source.overall])
        return vector


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(np.sqrt(np.square(vector).sum()), np.float32(1e-12))
