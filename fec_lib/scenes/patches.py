"""Patch selection (section 3.1): draw windows, drop near-duplicates, keep those with a medium share of edges."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import cv2
import numpy as np

from fec_lib.compiled import compiled_fast
from fec_lib.parallel import spread
from fec_lib.scenes.features.hog import rescaled
from fec_lib.scenes.features.integer_product import Packed
from fec_lib.scenes.features.whitening import Whitening
from fec_lib.scenes.features.windows import Source, Windows
from fec_lib.scenes.recipes import SceneRecipe

KEPT, DUPLICATE, FEW_EDGES, MANY_EDGES = range(4)
FATES = ("kept", "near-duplicate", "too few edges", "too many edges")


@dataclass(frozen=True)
class Patches:
    """Feature vectors with the photos that they come from, photo by photo."""

    features: Packed
    photos: np.ndarray  # [n] index of each patch's photo, ascending
    boxes: np.ndarray  # [n, 4] left, top, right, bottom, as fractions of the photo
    fates: np.ndarray  # [photos, 4] how many of the windows drawn met each of FATES

    @classmethod
    def from_vectors(cls, vectors: np.ndarray, photos: np.ndarray) -> "Patches":
        """Any feature vectors as patches. `photos` must be ascending."""
        return cls(Packed.of(vectors), photos, boxes=np.empty((len(photos), 0)), fates=np.empty(0))

    def __len__(self) -> int:
        return len(self.photos)

    @property
    def dimensions(self) -> int:
        """The length of a feature vector, rounded up to an even number."""
        return self.features.width

    def vectors(self, index: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The feature vectors of some patches, as floats."""
        return self.features[index].floats()

    def closeness(self, centres: np.ndarray) -> np.ndarray:
        """[patches, centres]: see `offsets`."""
        return self.features.dot(centres) + self.offsets[:, None]

    @cached_property
    def offsets(self) -> np.ndarray:
        """-|x|²/2. Added to x . c it gives *closeness*, which ranks patches as their distance from c does."""
        return -self.features.squared_lengths() / 2

    def rows_of(self, photos: np.ndarray) -> np.ndarray:
        """Indices of the patches of these photos."""
        starts, ends = np.searchsorted(self.photos, [photos, photos + 1])
        return np.concatenate([np.arange(0), *map(np.arange, starts, ends)])


@dataclass(frozen=True)
class Sieved:
    """The windows drawn from one photo, and what became of each."""

    features: Packed
    boxes: np.ndarray
    fates: np.ndarray  # indices into FATES


def sieve(source: Source, recipe: SceneRecipe, whitening: Whitening, seed: int | Sequence[int]) -> Sieved:
    windows = Windows(source, recipe)
    drawn = np.random.default_rng(seed).permutation(len(windows))[: recipe.patches_per_photo]
    features, boxes = whitening.describe(windows, drawn)[0], windows.grid.boxes[drawn]
    fates = np.full(len(drawn), KEPT, np.uint8)
    if recipe.duplicate_distance:
        fates[_repeats(features.values, features.steps, recipe.duplicate_distance)] = DUPLICATE
    if recipe.edge_band < 1:
        left = np.flatnonzero(fates == KEPT)
        ranked = left[np.argsort(edge_density(edges(windows.pixels, recipe), boxes[left]), kind="stable")]
        dropped = min(round(len(ranked) * (1 - recipe.edge_band)), len(ranked) - 1)
        fates[ranked[: dropped // 2]] = FEW_EDGES
        fates[ranked[len(ranked) - (dropped + 1) // 2 :]] = MANY_EDGES
    return Sieved(features, boxes, fates)


def select_patches(sources: Sequence[Source], recipe: SceneRecipe, whitening: Whitening, seed: int) -> Patches:
    """The kept patches of all the photos."""
    features, boxes, counts = zip(*spread(partial(_kept, recipe, whitening, seed), enumerate(sources)))
    photos = np.repeat(np.arange(len(sources)), [len(rows) for rows in features])
    return Patches(Packed.joined(features), photos, np.concatenate(boxes), np.array(counts))


def _kept(
    recipe: SceneRecipe, whitening: Whitening, seed: int, job: tuple[int, Source]
) -> tuple[Packed, np.ndarray, np.ndarray]:
    sieved = sieve(job[1], recipe, whitening, [seed, job[0]])
    kept = sieved.fates == KEPT
    return sieved.features[kept], sieved.boxes[kept], np.bincount(sieved.fates, minlength=len(FATES))


def edges(pixels: np.ndarray, recipe: SceneRecipe) -> np.ndarray:
    """Canny's edge pixels, with the photo at the recipe's short side."""
    smooth = cv2.GaussianBlur(rescaled(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), recipe.short_side), (0, 0), 1.0)
    return cv2.Canny(smooth, 25.5, 51, L2gradient=True) > 0  # near scikit-image's defaults, and much quicker


def edge_density(edge_map: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The share of each box's pixels that are edges."""
    total = cv2.integral(edge_map.view(np.uint8))
    left, top, right, bottom = np.rint(boxes * np.tile(edge_map.shape[::-1], 2)).astype(int).T
    inside = total[bottom, right] - total[top, right] - total[bottom, left] + total[top, left]
    return inside / np.maximum((right - left) * (bottom - top), 1)


@compiled_fast
def _repeats(values: np.ndarray, steps: np.ndarray, limit: float) -> np.ndarray:
    """Which rows lie within a city-block distance of `limit` of an earlier row that is kept."""
    repeats = np.zeros(len(values), np.bool_)
    for i in range(len(values)):
        for earlier in range(i):
            distance, j = 0.0, 0
            while j < values.shape[1] and distance < limit:  # most pairs are told apart at once
                distance += abs(values[i, j] * steps[i] - values[earlier, j] * steps[earlier])
                j += 1
            if distance < limit and not repeats[earlier]:
                repeats[i] = True
                break
    return repeats
