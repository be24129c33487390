"""Bag of parts (section 4): slide every part and its mirror image over a photo, and pool on 1 x 1 and 2 x 2 grids."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fec_lib.scenes.features.integer_product import Columns, Rows, max_per_group, products
from fec_lib.scenes.features.whitening import Whitening
from fec_lib.scenes.features.windows import Source, Tokens, Windows
from fec_lib.scenes.recipes import SceneRecipe
from fec_lib.scenes.vectors import filled

REGIONS = 5
_TOKEN_WEIGHT = 0.5


@dataclass(frozen=True)
class Encoder:
    """Turns photos into vectors. A part's response to a window is the cosine between the window and its centre."""

    recipe: SceneRecipe
    whitening: Whitening
    centres: np.ndarray  # [parts, dimensions]

    @cached_property
    def _columns(self) -> Columns:
        return Columns.of(Rows.of(self.centres, unit=True))

    def encode(self, source: Source) -> np.ndarray:
        """[5 x parts], region by region: the whole photo, then its quarters. The global token follows, if joined."""
        windows = Windows(source, self.recipe)
        features, n_even = self.whitening.describe(windows)
        quarters = max_per_group(features, windows.grid.quadrants, 4, self._columns, n_even).clip(0) ** 2
        whole = quarters.max(0)
        if self.recipe.mirror_grid:
            quarters = 0.65 * (quarters + quarters[[1, 0, 3, 2]])  # a mean spreads less, so it is weighted up
        vector = _unit(np.concatenate([whole, quarters.ravel() / 2]))  # halved, so that both grids weigh the same
        if isinstance(windows.source, Tokens) and self.recipe.global_token:
            return np.concatenate([vector, _TOKEN_WEIGHT * _unit(windows.source.overall)])
        return vector

    def encode_all(self, sources: Sequence[Source]) -> np.ndarray:
        return filled(self.encode, sources)

    def detect(self, source: Source) -> "Detections":
        windows = Windows(source, self.recipe)
        features, n_even = self.whitening.describe(windows)
        responses = products(features, self._columns, n_even)
        return Detections(responses.max(0), windows.grid.boxes[responses.argmax(0)])


class Detections(NamedTuple):
    """Each part's best window in one photo."""

    responses: np.ndarray  # [parts] cosines
    boxes: np.ndarray  # [parts, 4] left, top, right, bottom, as fractions of the photo


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / max(np.sqrt(np.square(vector).sum()), np.float32(1e-12))
