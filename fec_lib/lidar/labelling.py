"""The chain from points to classes: describe them, boost-cluster a sample, name the clusters, and take the vote."""

from __future__ import annotations  # or `help` would fail on names that are imported only for typing

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING

import laspy
import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from fec_lib.errors import InputError
from fec_lib.lidar import rules
from fec_lib.lidar.classes import BUILDING, GROUND, LOW_VEGETATION, MEDIUM_VEGETATION, OTHER, VEGETATION
from fec_lib.lidar.description import Cubes, Description, describe, feature_names
from fec_lib.lidar.features import pulses
from fec_lib.lidar.features.neighbours import cover
from fec_lib.lidar.features.voxels import SIDE
from fec_lib.lidar.io.las import read_tile, tile_from_arrays, tile_from_las
from fec_lib.lidar.io.tile import Tile
from fec_lib.lidar.recipes import RECIPES, LidarRecipe
from fec_lib.lidar.voting import Clustering, cluster_pool, pooled
from fec_lib.parallel import spread
from fec_lib.recipe import checked, look_up

if TYPE_CHECKING:
    import pandas as pd

__all__ = [
    "Description",
    "Labels",
    "cluster",
    "describe",
    "describe_points",
    "feature_names",
    "label",
    "label_by_rules",
    "label_points",
]

type Points = str | PathLike[str] | laspy.LasData | Tile | ArrayLike

_LOW, _MEDIUM = 0.5, 2.0  # metres: the tops of low and of medium vegetation
_LOWEST_EAVES = 2.0  # metres; only a building's part above this has walls beneath it
_WALL_REACH = 0.5  # metres from a roof's plumb line at which its hold on a point has faded, in the densest data
_WALL_REACH_PER_STEP = 3.0  # and more as the points thin out, for they may miss the roof's very edge
_LONGEST_WALL_REACH = 1.0
_WALL_DROP = 0.6  # metres; a wall is at least so far under its roof, where a hedge beside it is level
_GROUND_EDGE = 0.15  # metres above the terrain at which ground and grass cannot be told apart
_CLEAR_OF_GROUND = 0.5  # metres; from here up the terrain's error no longer matters
_PIECE = 100_000  # rows that are voted on at once


@dataclass(frozen=True)
class Labels:
    """What labelling finds out about each point.

    Attributes
    ----------
    classes : ndarray of uint8
        LAS classes.
    height : ndarray of float32
        Metres above the terrain; NaN for noise and withheld points, and where no terrain is near.
    confidence : ndarray of float32
        From 0 to 1: the class's share of the vote, lowered near the top of the ground. It ranks doubts, and is not
        a calibrated probability.
    """

    classes: ndarray
    height: ndarray
    confidence: ndarray

    def select(self, rows: ndarray | slice) -> Labels:
        """The labels of some of the points."""
        return Labels(self.classes[rows], self.height[rows], self.confidence[rows])


def label_points(
    points: Points,
    return_number: ArrayLike | None = None,
    number_of_returns: ArrayLike | None = None,
    *,
    recipe: str | LidarRecipe = "improved",
    seed: int = 0,
    crs: str = "",
    keep: Collection[int] = (),
    examples: str | PathLike[str] | None = None,
) -> ndarray:
    """The LAS class of each point.

    Parameters
    ----------
    points : path, laspy.LasData or (n, 3) array
        A LAS or LAZ file or its data, read in its declared units, or an array in metres.
    return_number, number_of_returns : (n,) array, optional
        For an array.
    recipe : {"improved", "paper"} or LidarRecipe
    seed : int
        Of the clustering.
    crs : str, optional
        The CRS, and so the units, of a file that declares none.
    keep : collection of int, optional
        Input classes that stay exactly as they are, and that no other point gets. A kept ground is the terrain.
    examples : path, optional
        A file of polygons with a `class` field, whose points teach the naming of the clusters.

    Returns
    -------
    (n,) ndarray of uint8
        2 ground, 3 to 5 vegetation by height, 6 building, 14 wire, 1 other. Noise and withheld points keep their class.

    See Also
    --------
    describe_points : The same with heights and confidence.

    Examples
    --------
    >>> lawn = np.mgrid[:30, :30, :1].reshape(3, -1).T
    >>> set(label_points(lawn).tolist())
    {2}
    """
    return _labelled(_tile(points, return_number, number_of_returns, crs), recipe, seed, keep, examples).classes


def describe_points(
    points: Points,
    return_number: ArrayLike | None = None,
    number_of_returns: ArrayLike | None = None,
    *,
    recipe: str | LidarRecipe = "improved",
    seed: int = 0,
    crs: str = "",
    keep: Collection[int] = (),
    examples: str | PathLike[str] | None = None,
) -> pd.DataFrame:
    """Each point's class, height above the ground and confidence.

    Parameters
    ----------
    points, return_number, number_of_returns, recipe, seed, crs, keep, examples
        As for `label_points`.

    Returns
    -------
    DataFrame
        A row per point, in order: its LAS `class`, its `height` in metres (NaN if unknown), and a `confidence`
        from 0 to 1.

    Examples
    --------
    >>> lawn = np.mgrid[:30, :30, :1].reshape(3, -1).T
    >>> describe_points(lawn).head(1).abs().round(2)
       class  height  confidence
    0      2     0.0         1.0
    """
    import pandas as pd

    labels = _labelled(_tile(points, return_number, number_of_returns, crs), recipe, seed, keep, examples)
    return pd.DataFrame({"class": labels.classes, "height": labels.height, "confidence": labels.confidence})


def cluster(description: Description, recipe: LidarRecipe, seed: int) -> Clustering:
    """Boost-cluster a sample of one described tile, and name the clusters. An `InputError` if all is ground.

    Parameters
    ----------
    description : Description
        From `describe`, with the same recipe.
    recipe : LidarRecipe
    seed : int
    """
    return cluster_pool(pooled([description.table], recipe), recipe, seed)


def label(description: Description, recipe: LidarRecipe, seed: int) -> Labels:
    """Cluster one described tile, and label its points by the vote.

    Parameters
    ----------
    description, recipe, seed
        As for `cluster`.

    Examples
    --------
    >>> x, y = np.mgrid[:30, :30].reshape(2, -1)
    >>> house = np.column_stack([x, y, 6 * ((abs(x - 15) < 5) & (abs(y - 15) < 5))])
    >>> description = describe(tile_from_arrays(house, None, None), RECIPES["improved"])
    >>> int((label(description, RECIPES["improved"], seed=0).classes == 6).sum())
    81
    """
    clustering = cluster(description, recipe, seed) if description.table.weights.any() else None
    return label_by_vote(description, clustering, recipe)


def label_by_vote(description: Description, clustering: Clustering | None, recipe: LidarRecipe) -> Labels:
    """Label described points by the clustering of their survey.

    Parameters
    ----------
    description : Description
    clustering : Clustering or None
        None if the survey had nothing to cluster.
    recipe : LidarRecipe
    """
    if clustering is None:
        return label_by_rules(description, recipe)
    return _labels(description, clustering.chances, clustering.classes, recipe)


def label_by_rules(description: Description, recipe: LidarRecipe) -> Labels:
    """Label described points with no clustering, to show what it adds. The rules then decide their doubts too.

    Parameters
    ----------
    description, recipe
        As for `cluster`.
    """
    if recipe.lidar_features == "geometry":
        return _labels(description, partial(rules.chances, lean=recipe.lean), rules.CLASSES, recipe)
    values = description.table.values
    named = pulses.name(values).astype(np.uint8) if len(values) else np.zeros(0, np.uint8)
    return _per_point(description, named, np.ones(len(named)), recipe)


def checked_keep(keep: Collection[int]) -> tuple[int, ...]:
    """`keep` as LAS classes, or an `InputError`.

    >>> checked_keep([9, 2, 2])
    (2, 9)
    """
    if isinstance(keep, str) or not isinstance(keep, Collection):
        raise InputError(f"keep must be a list of LAS classes, such as [2, 9], not {keep!r}")
    return tuple(sorted({checked("each class to keep", code, int, 0, 255) for code in keep}))


def _tile(points: Points, return_number: ArrayLike | None, number_of_returns: ArrayLike | None, crs: str) -> Tile:
    if isinstance(points, str | PathLike):
        return read_tile(points, crs)
    if isinstance(points, laspy.LasData):
        return tile_from_las(points, crs)
    if crs:
        raise InputError("crs is for LAS data; an array is always taken to be in metres")
    return points if isinstance(points, Tile) else tile_from_arrays(points, return_number, number_of_returns)


def _labelled(
    tile: Tile, recipe: str | LidarRecipe, seed: int, keep: Collection[int], examples: str | PathLike[str] | None
) -> Labels:
    recipe = recipe if isinstance(recipe, LidarRecipe) else look_up(RECIPES, recipe)
    seed = checked("seed", seed, int, 0)
    polygons = None
    if examples is not None:
        from fec_lib.lidar.examples import read_examples

        polygons = read_examples(examples, recipe)
    description = describe(tile, recipe, keep=checked_keep(keep), examples=polygons)
    if polygons is not None and not description.table.taught.any():
        raise polygons.missed()
    return label(description, recipe, seed)


def _labels(
    description: Description, chances_of: Callable[[ndarray], ndarray], classes: ndarray, recipe: LidarRecipe
) -> Labels:
    table, cubes = description.table, description.cubes
    chances = np.vstack(spread(chances_of, np.array_split(table.values, len(table.values) // _PIECE + 1)))
    named, confidence = classes[chances.argmax(axis=1)], chances.max(axis=1)
    if cubes is not None:
        given = np.where(table.taught > 0, table.taught, cubes.settled)
        is_given = given > 0
        named[is_given], confidence[is_given] = given[is_given], 1

        hold = np.where(is_given, 0, _hold_of_roofs(cubes, named, confidence))
        wall = hold > 0.5
        named[wall] = BUILDING
        overruled = 1.5 - confidence  # the surer the vote that a roof overrules, the more doubt is left
        confidence = np.where(wall, np.minimum(hold, overruled), np.minimum(confidence, 1 - hold))
    return _per_point(description, named, confidence, recipe)


def _hold_of_roofs(cubes: Cubes, named: ndarray, confidence: ndarray) -> ndarray:
    """A wall belongs to its roof. For each cube that is no building, from 0 to 1: how surely it hangs under one."""
    roofs = (named == BUILDING) & (cubes.height > _LOWEST_EAVES)
    rows = np.flatnonzero(named != BUILDING)
    xyz = cubes.xyz.astype(float)
    reach = np.minimum(_WALL_REACH + _WALL_REACH_PER_STEP * (cubes.step[rows] - SIDE), _LONGEST_WALL_REACH)
    hold = np.zeros(len(named), np.float32)
    eaves = xyz[roofs] - (0, 0, _WALL_DROP)
    hold[rows] = cover(xyz[rows], reach / 4, reach, eaves, confidence[roofs])
    return hold


def _per_point(description: Description, named: ndarray, sureness: ndarray, recipe: LidarRecipe) -> Labels:
    """From the class and the confidence of each row of the table to those of each point."""
    height, ground = description.height, description.ground
    classes = np.append(named, np.uint8(OTHER))[description.row]  # the row -1 is the last
    confidence = np.append(sureness, 1).astype(np.float32)[description.row]
    if recipe.terrain:  # the filter has the last word on ground
        classes[classes == GROUND] = VEGETATION
        leafy = classes == VEGETATION
        classes[leafy & (height < _MEDIUM)] = MEDIUM_VEGETATION
        classes[leafy & (height < _LOW)] = LOW_VEGETATION
        confidence = np.fmin(np.where(ground, 1, confidence), _clear_of_the_edge(height))
    classes[ground] = GROUND

    refused = np.isin(classes, description.reserved)
    classes[refused], confidence[refused] = OTHER, 0.5
    if OTHER in description.reserved:
        classes[refused] = 0  # never classified
    stays = description.kept >= 0
    classes[stays], confidence[stays] = description.kept[stays], 1
    return Labels(classes, height, confidence)


def _clear_of_the_edge(height: ndarray) -> ndarray:
    """A half at the top of the ground, rising to 1 on the terrain itself and well above it."""
    below = np.minimum(np.maximum(height, 0) / np.float32(_GROUND_EDGE), 1) ** 2
    above = np.clip((height - np.float32(_GROUND_EDGE)) / np.float32(_CLEAR_OF_GROUND - _GROUND_EDGE), 0, 1)
    return 1 - (below - above) / 2
