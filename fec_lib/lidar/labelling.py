"""The chain from points to classes: describe each point, boost-cluster a sample, name the clusters, look them up.

A point's features are rounded and packed into one code. A survey is then summed up by a count per code, which
depends neither on the order of its points nor on how it is cut into tiles.
"""

from dataclasses import dataclass, replace
from os import PathLike
from types import ModuleType

import laspy
import numpy as np
from numpy.typing import ArrayLike

from fec_lib.errors import InputError
from fec_lib.lidar.boosting import BASES, Ensemble, boost, nearest_centre
from fec_lib.lidar.classes import BUILDING, GROUND, LOW_VEGETATION, MEDIUM_VEGETATION, OTHER, VEGETATION
from fec_lib.lidar.features import geometry, pulses
from fec_lib.lidar.io.las import Tile, read_tile, tile_from_arrays, tile_from_las
from fec_lib.lidar.recipes import RECIPES, LidarRecipe
from fec_lib.lidar.terrain.ground import height_above_terrain
from fec_lib.recipe import checked

FEATURES: dict[str, ModuleType] = {"pulses": pulses, "geometry": geometry}
_BITS = 20
_NOT_CLUSTERED = 1 << _BITS
_SAMPLE = 3000


@dataclass(frozen=True)
class Labels:
    """Per point: its LAS class, its height above the terrain in metres (NaN if unknown), and a confidence of 0 to 1."""

    classes: np.ndarray
    height: np.ndarray
    confidence: np.ndarray

    def __getitem__(self, rows: slice) -> np.ndarray:  # for writers that still take bare classes
        return self.classes[rows]


@dataclass(frozen=True)
class Description:
    """Per point: its features as a code, its height in metres (NaN if unknown), and whether the filter found ground."""

    codes: np.ndarray
    height: np.ndarray
    ground: np.ndarray
    fixed: np.ndarray  # the class that the input dictates, and 0 elsewhere

    def counts(self) -> np.ndarray:
        """How many points have each code."""
        return np.bincount(self.codes, minlength=_NOT_CLUSTERED + 1)[:-1]

    def features(self, recipe: LidarRecipe) -> np.ndarray:
        """(n, features) between 0 and 1; NaN for points that are not clustered."""
        return np.where((self.codes == _NOT_CLUSTERED)[:, None], np.nan, decode(self.codes, recipe))


@dataclass(frozen=True)
class Clustering:
    """The sample and its classes, the rounds that clustered it, and the class of every code."""

    sample: np.ndarray
    sample_classes: np.ndarray
    ensemble: Ensemble
    table: np.ndarray


def label_points(
    points: str | PathLike[str] | laspy.LasData | Tile | ArrayLike,
    return_number: ArrayLike | None = None,
    number_of_returns: ArrayLike | None = None,
    *,
    recipe: str | LidarRecipe = "improved",
    seed: int = 0,
) -> np.ndarray:
    """The LAS class of each point: 2 ground, 3 to 5 vegetation by height, 6 building, 1 other. Noise stays noise.

    `points` is a LAS or LAZ file or laspy's `LasData`, read in its declared units, or an (n, 3) array in metres,
    which may come with its return numbers.

    >>> lawn = np.mgrid[:30, :30, :1].reshape(3, -1).T
    >>> set(label_points(lawn).tolist())
    {2}
    """
    if not isinstance(recipe, LidarRecipe):
        if recipe not in RECIPES:
            raise InputError(f"recipe must be one of {', '.join(RECIPES)}, not {recipe!r}")
        recipe = RECIPES[recipe]
    seed = checked("seed", seed, int, 0)
    if isinstance(points, str | PathLike):
        tile = read_tile(points)
    elif isinstance(points, laspy.LasData):
        tile = tile_from_las(points)
    else:
        tile = points if isinstance(points, Tile) else tile_from_arrays(points, return_number, number_of_returns)
    description = describe(tile, recipe)
    return classify(description, class_table(description.counts(), recipe, seed), tile.classes_of_noise(), recipe)


def describe(tile: Tile, recipe: LidarRecipe) -> Description:
    """Heights, ground and features of a tile's points."""
    return describe_centred(replace(tile, xyz=tile.xyz - tile.centre()), recipe, tile.spacing())


def describe_centred(tile: Tile, recipe: LidarRecipe, spacing: float) -> Description:
    """The same with the survey's centre as the origin. Grids hang on it, so they move and turn with the data."""
    n, usable = len(tile.xyz), ~tile.noise
    codes, height = np.full(n, _NOT_CLUSTERED, np.int32), np.full(n, np.nan, np.float32)
    result = Description(codes, height, np.zeros(n, bool), tile.classes_of_noise())
    if not usable.any():
        return result
    xyz, early = (tile.xyz, tile.early) if usable.all() else (tile.xyz[usable], tile.early[usable])
    if recipe.terrain:
        result.height[usable], result.ground[usable] = height_above_terrain(xyz, early, spacing)
    else:
        result.height[usable] = xyz[:, 2] - np.quantile(xyz[:, 2], 0.01)
    del xyz

    if recipe.lidar_features == "geometry":
        if not recipe.terrain:
            result.ground[:] = np.abs(result.height) < 0.5
        rows = np.flatnonzero(~result.ground & (result.height > -1))
    else:
        rows = np.flatnonzero(np.isfinite(result.height))
    if len(rows):
        describe_rows = FEATURES[recipe.lidar_features].describe
        result.codes[rows] = _encode(
            describe_rows(tile.xyz.take(rows, axis=0), result.height[rows], tile.early[rows], spacing)
        )
    return result


def feature_names(recipe: LidarRecipe) -> tuple[str, ...]:
    """The names of the columns of `Description.features`."""
    return FEATURES[recipe.lidar_features].NAMES


def label(description: Description, recipe: LidarRecipe, seed: int) -> Labels:
    """Cluster a described tile, and label its points."""
    return labels_from(description, class_table(description.counts(), recipe, seed), recipe)


def label_by_rules(description: Description, recipe: LidarRecipe) -> Labels:
    """Label each point by the rules alone, to show what clustering adds."""
    return labels_from(description, unclustered_table(description.counts(), recipe), recipe)


def labels_from(description: Description, table: np.ndarray, recipe: LidarRecipe) -> Labels:
    classes = classify(description, table, description.fixed, recipe)
    return Labels(classes, description.height, np.ones(len(classes), np.float32))


def cluster(counts: np.ndarray | Description, recipe: LidarRecipe, seed: int) -> Clustering:
    """Boost-cluster a sample of the counted codes, and name each cluster by the mean features of its members."""
    counts = counts.counts() if isinstance(counts, Description) else counts
    codes = np.flatnonzero(counts)
    if not len(codes):
        raise InputError("there is nothing to cluster: every point is ground or noise")
    share = np.cumsum(counts[codes] ** recipe.sample_power)
    drawn = np.searchsorted(share, (np.arange(_SAMPLE) + 0.5) / _SAMPLE * share[-1])
    rows = decode(codes, recipe)
    sample = rows[drawn]
    base, rng = BASES[recipe.base], np.random.default_rng(seed)
    if recipe.boost_rounds:
        ensemble = boost(sample, recipe.clusters, recipe.boost_rounds, base, recipe.quality, rng)
    else:  # one round with the only vote, on the whole sample
        ensemble = Ensemble(base(sample, recipe.clusters, rng)[None], np.zeros(1), np.full((1, _SAMPLE), 1 / _SAMPLE))

    name = FEATURES[recipe.lidar_features].name
    if recipe.vote == "classes":
        tally = np.zeros((len(rows), BUILDING + 1))
        for vote, centres in zip(ensemble.votes, ensemble.centres, strict=True):
            tally[np.arange(len(rows)), name(centres)[nearest_centre(rows, centres)]] += vote
        classes = tally.argmax(axis=1)
    else:
        _, found = np.unique(ensemble.predict(rows), return_inverse=True)  # a cluster may win no row
        weights = np.diff(share, prepend=0)
        sums = np.column_stack([np.bincount(found, weights * column) for column in rows.T])
        classes = name(sums / np.bincount(found, weights)[:, None])[found]
    return Clustering(sample, classes[drawn], ensemble, _table(codes, classes))


def class_table(counts: np.ndarray, recipe: LidarRecipe, seed: int) -> np.ndarray:
    """The class of every code, by boost-clustering."""
    return cluster(counts, recipe, seed).table if counts.any() else _table([], [])


def unclustered_table(counts: np.ndarray, recipe: LidarRecipe) -> np.ndarray:
    """The class of every code by the naming rule alone, to show what clustering adds."""
    codes = np.flatnonzero(counts)
    return _table(codes, FEATURES[recipe.lidar_features].name(decode(codes, recipe)))


def classify(description: Description, table: np.ndarray, noise: np.ndarray, recipe: LidarRecipe) -> np.ndarray:
    """Each point's LAS class. `noise` holds the class of flagged noise, and 0 elsewhere."""
    classes = table[description.codes]
    if recipe.terrain:  # the filter has the last word on ground
        classes[classes == GROUND] = VEGETATION
        leafy = classes == VEGETATION
        classes[leafy & (description.height < 2)] = MEDIUM_VEGETATION
        classes[leafy & (description.height < 0.5)] = LOW_VEGETATION
    classes[description.ground] = GROUND
    return np.where(noise > 0, noise, classes)


def decode(codes: np.ndarray, recipe: LidarRecipe) -> np.ndarray:
    """The features, (n, features), that codes stand for."""
    n = len(FEATURES[recipe.lidar_features].NAMES)
    top = (1 << _BITS // n) - 1
    return np.column_stack([(codes >> _BITS // n * place & top) / top for place in range(n)])


def _encode(features: np.ndarray) -> np.ndarray:
    bits = _BITS // features.shape[1]
    codes = np.zeros(len(features), np.int32)
    for place, column in enumerate(features.T):
        codes |= np.rint(np.fmax(column, 0, dtype=np.float32) * ((1 << bits) - 1)).astype(np.int32) << bits * place
    return np.where(np.isnan(features[:, 0]), _NOT_CLUSTERED, codes)


def _table(codes: ArrayLike, classes: ArrayLike) -> np.ndarray:
    table = np.full(_NOT_CLUSTERED + 1, OTHER, np.uint8)
    table[np.asarray(codes, int)] = classes
    return table
