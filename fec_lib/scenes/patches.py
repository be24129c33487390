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
from fec_lib.scenes.features.whitening import Described, Whitening
from fec_lib.scenes.features.windows import Source, Windows
from fec_lib.scenes.recipes import SceneRecipe

KEPT, DUPLICATE, FEW_EDGES, MANY_EDGES = range(4)
FATES = ("kept", "near-duplicate", "too few edges", "too many edges")
_KEPT_BYTES = 2**30  # of windows that wait to be encoded: about 2,000 photos. Further photos are read a second time
_BLUR = 1.0  # pixels, before edges are found
_WEAK_EDGE, _STRONG_EDGE = 25.5, 51  # Canny's two gradients: near scikit-image's defaults, on a much quicker filter


@dataclass(frozen=True)
class Patches:
    """Feature vectors with the photos that they come from, photo by photo.

    Parameters
    ----------
    features : Packed
        `vectors` gives them as floats.
    photos : ndarray of shape (n,)
        The index of each patch's photo, ascending.
    boxes : ndarray of shape (n, 4)
        Left, top, right and bottom, as fractions of the photo.
    fates : ndarray of shape (photos, 4)
        How many of the windows drawn met each of `FATES`.

    Examples
    --------
    >>> Patches.from_vectors(np.eye(3), photos=np.array([0, 1, 1])).rows_of(np.array([1]))
    array([1, 2])
    """

    features: Packed
    photos: np.ndarray
    boxes: np.ndarray
    fates: np.ndarray

    @classmethod
    def from_vectors(cls, vectors: np.ndarray, photos: np.ndarray) -> Patches:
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
    """The windows drawn from one photo, and what became of each.

    Parameters
    ----------
    features, boxes
        As in `Patches`.
    fates : ndarray
        Indices into `FATES`.
    """

    features: Packed
    boxes: np.ndarray
    fates: np.ndarray


class Shelf:
    """Photos' windows that wait between the drawing of patches and encoding, so that they are computed once.

    It only saves time: a photo that is not on it, as it was full or another process had the photo, is read again.

    Examples
    --------
    >>> Shelf().take(["a.jpg"])
    ['a.jpg']
    """

    def __init__(self) -> None:
        self.bytes = 0
        self._photos: dict[int, Described] = {}

    def __getstate__(self) -> dict[str, object]:
        """Another process gets a shelf with no room, since nothing would be taken from it."""
        return {"bytes": _KEPT_BYTES, "_photos": {}}

    def put(self, index: int, photo: Described) -> Described:
        """Keep the windows of the photo with this index."""
        self._photos[index] = photo
        self.bytes += photo.features.values.nbytes
        return photo

    def take(self, sources: Sequence[Source]) -> list[Source | Described]:
        """The photos, each as its windows if they are here. The shelf is left empty."""
        return [self._photos.pop(index, source) for index, source in enumerate(sources)]


def sieve(source: Source, recipe: SceneRecipe, whitening: Whitening, seed: int | Sequence[int]) -> Sieved:
    """Draw windows from one photo, and pass them through both sieves.

    Parameters
    ----------
    source : photo or Tokens
    recipe : SceneRecipe
    whitening : Whitening
    seed : int or sequence of int
        For drawing the windows.

    Examples
    --------
    >>> photo = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
    >>> np.bincount(sieve(photo, SceneRecipe("plain", patches_per_photo=8), Whitening(), seed=0).fates)
    array([4, 0, 2, 2])
    """
    windows = Windows(source, recipe)
    drawn = _draw(windows, seed)
    return _sieve(windows, drawn, whitening.describe(windows, drawn)[0])


def _draw(windows: Windows, seed: int | Sequence[int]) -> np.ndarray:
    return np.random.default_rng(seed).permutation(len(windows))[: windows.recipe.patches_per_photo]


def _sieve(windows: Windows, drawn: np.ndarray, features: Packed) -> Sieved:
    recipe, boxes = windows.recipe, windows.grid.boxes[drawn]
    fates = np.full(len(drawn), KEPT, np.uint8)
    if recipe.duplicate_distance:
        fates[_repeats(features.values, features.steps, recipe.duplicate_distance)] = DUPLICATE
    if recipe.edge_band < 1:
        left = np.flatnonzero(fates == KEPT)
        density = edge_density(edges(windows.pixels, recipe), boxes[left])
        ranked = left[np.argsort(density, kind="stable")]
        n_kept = max(len(ranked) - round(len(ranked) * (1 - recipe.edge_band)), 1)
        first_kept = (len(ranked) - n_kept) // 2
        fates[ranked[:first_kept]] = FEW_EDGES
        fates[ranked[first_kept + n_kept :]] = MANY_EDGES
    return Sieved(features, boxes, fates)


def select_patches(
    sources: Sequence[Source], recipe: SceneRecipe, whitening: Whitening, seed: int, keep: Shelf | None = None
) -> Patches:
    """The kept patches of all the photos.

    Parameters
    ----------
    sources : sequence of photos or Tokens
    recipe, whitening, seed
        As for `sieve`.
    keep : Shelf, optional
        Where to leave the photos' windows, if they are about to be encoded too.

    Examples
    --------
    >>> photos = np.random.default_rng(0).integers(0, 256, (2, 300, 300, 3), np.uint8)
    >>> select_patches(photos, SceneRecipe("plain", patches_per_photo=4), Whitening(), seed=0).photos
    array([0, 0, 1, 1])
    """
    features, boxes, counts = zip(*spread(partial(_kept, recipe, whitening, seed, keep), enumerate(sources)))
    photos = np.repeat(np.arange(len(sources)), [len(rows) for rows in features])
    return Patches(Packed.joined(features), photos, np.concatenate(boxes), np.array(counts))


def _kept(
    recipe: SceneRecipe, whitening: Whitening, seed: int, keep: Shelf | None, job: tuple[int, Source]
) -> tuple[Packed, np.ndarray, np.ndarray]:
    index, source = job
    windows = Windows(source, recipe)
    drawn = _draw(windows, [seed, index])
    if keep is not None and keep.bytes < _KEPT_BYTES:
        features = keep.put(index, whitening.describe_all(windows)).features[drawn]
    else:
        features = whitening.describe(windows, drawn)[0]
    sieved = _sieve(windows, drawn, features)
    kept = sieved.fates == KEPT
    return sieved.features[kept], sieved.boxes[kept], np.bincount(sieved.fates, minlength=len(FATES))


def edges(pixels: np.ndarray, recipe: SceneRecipe) -> np.ndarray:
    """Canny's edge pixels, with the photo at the recipe's short side.

    Parameters
    ----------
    pixels : uint8 ndarray of shape (height, width, 3)
    recipe : SceneRecipe

    Examples
    --------
    >>> edges(np.zeros((100, 200, 3), np.uint8), SceneRecipe("plain")).shape
    (300, 600)
    """
    smooth = cv2.GaussianBlur(rescaled(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), recipe.short_side), (0, 0), _BLUR)
    return cv2.Canny(smooth, _WEAK_EDGE, _STRONG_EDGE, L2gradient=True) > 0


def edge_density(edge_map: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The share of each box's pixels that are edges.

    Parameters
    ----------
    edge_map : bool ndarray of shape (height, width)
    boxes : ndarray of shape (n, 4)
        Left, top, right and bottom, as fractions of the map.

    Examples
    --------
    >>> edge_density(np.eye(4, dtype=bool), np.array([[0, 0, 0.5, 0.5], [0.5, 0, 1, 0.5]]))
    array([0.5, 0. ])
    """
    total = cv2.integral(edge_map.view(np.uint8))
    left, top, right, bottom = np.rint(boxes * np.tile(edge_map.shape[::-1], 2)).astype(int).T
    inside = total[bottom, right] - total[top, right] - total[bottom, left] + total[top, left]
    return inside / np.maximum((right - left) * (bottom - top), 1)


@compiled_fast
def _repeats(values: np.ndarray, steps: np.ndarray, limit: float) -> np.ndarray:
    """Which rows lie within a city-block distance of `limit` of an earlier row that is kept."""
    repeats = np.zeros(len(values), np.bool_)
    firsts = values[:, 0] * steps
    for i in range(len(values)):
        for earlier in range(i):
            if abs(firsts[i] - firsts[earlier]) >= limit:  # most pairs are told apart at once
                continue
            distance, j = 0.0, 0
            while j < values.shape[1] and distance < limit:
                distance += abs(values[i, j] * steps[i] - values[earlier, j] * steps[earlier])
                j += 1
            if distance < limit and not repeats[earlier]:
                repeats[i] = True
                break
    return repeats
