"""One tile as the LiDAR notebooks use it: each step through the cache, over seeds, and out to files for a GIS."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fec_lib.errors import InputError
from fec_lib.files import atomic
from fec_lib.lidar import labelling, metrics
from fec_lib.lidar.classes import COLOURS, SCORED, merged
from fec_lib.lidar.io.las import read_tile, write_labelled
from fec_lib.lidar.io.rasters import TopView
from fec_lib.lidar.labelling import Description
from fec_lib.lidar.recipes import RECIPES, LidarRecipe
from fec_lib.parallel import spread
from fec_lib.steps import Memo
from fec_lib.study.cache import digest
from fec_lib.study.commands.label import subset


def chosen_recipes(names: str, variables: Mapping[str, Any]) -> dict[str, LidarRecipe]:
    """The recipes in a list such as "paper,improved", with any settings in `variables`, by the name to show."""
    chosen = {}
    for name in map(str.strip, names.split(",")):
        if name not in RECIPES:
            raise InputError(f"recipes must be among {', '.join(RECIPES)}, not {name!r}")
        recipe = RECIPES[name].override(**{key: variables.get(key) for key in LidarRecipe.setting_names()})
        chosen[name if recipe == RECIPES[name] else f"{name} (modified)"] = recipe
    return dict(sorted(chosen.items(), key=lambda item: list(RECIPES).index(item[1].name)))


def unboosted(recipe: LidarRecipe) -> LidarRecipe:
    """Plain k-means on the same features and sample."""
    return recipe.override(boost_rounds=0, base="kmeans")


class TileRuns:
    """A tile, or its points in `bbox`. `scored` names the classes that its reference has."""

    def __init__(self, path: Path, bbox: str, memo: Memo) -> None:
        self.path, self.memo, whole = path, memo, read_tile(path)
        self._kept = subset(whole, bbox)
        self.tile = whole if self._kept.all() else whole.select(self._kept)
        self.view = TopView(self.tile)
        self.reference = self.tile.classes
        self.scored = [name for code, name in SCORED.items() if (merged(self.reference) == code).any()]
        self._key = digest([path]), bbox
        self._descriptions: dict[object, tuple[Description, float]] = {}

    def describe(self, recipe: LidarRecipe) -> Description:
        return self._described(recipe)[0]

    def labels(self, recipe: LidarRecipe, seed: int) -> tuple[np.ndarray, float]:
        """Each point's class, and the seconds from points to classes."""
        description, describing = self._described(recipe)
        compute = partial(_classes, description, self.tile.classes_of_noise(), recipe, seed)
        classes, clustering = self.memo("lidar.labels", (self._key, recipe.settings(), seed), compute)
        return classes, describing + clustering

    def accuracies(self, recipes: Mapping[str, LidarRecipe], seeds: Iterable[int]) -> pd.DataFrame:
        """Accuracy in per cent, with a row per seed and a column per recipe."""
        seeds, columns = list(seeds), {}
        for name, recipe in recipes.items():
            score = partial(_accuracy, self.describe(recipe), self.reference, recipe)
            key = self._key, recipe.settings(), seeds
            columns[name] = self.memo("lidar.accuracies", key, partial(spread, score, seeds))[0]
        return pd.DataFrame(columns, pd.Index(seeds, name="seed"))

    def accuracy_without_clusters(self, recipe: LidarRecipe) -> float:
        """Accuracy when the naming rule sees each point's own features."""
        description = self.describe(recipe)
        table = labelling.unclustered_table(description.counts(), recipe)
        return metrics.accuracy(
            self.reference, labelling.classify(description, table, self.tile.classes_of_noise(), recipe)
        )

    def write_files(self, folder: Path, classes: np.ndarray) -> None:
        """Write labelled.laz, labels.tif, terrain.tif and height.tif, in the input's CRS and units."""
        if (folder / "labelled.laz").resolve() == self.path.resolve():
            raise InputError(f"{self.path} is the input, and would be overwritten; choose another output folder")
        with atomic(folder / "labelled.laz") as draft:
            write_labelled(self.path, draft, classes, self._kept)
        height = self.describe(RECIPES["improved"]).height
        colours = {code: (*bytes.fromhex(colour[1:]), 255) for code, colour in COLOURS.items()}
        rasters = {
            "labels": self.view.of(classes),
            "terrain": self.view.terrain(self.tile, height),
            "height": self.view.of(height),
        }
        for name, raster in rasters.items():
            with atomic(folder / f"{name}.tif") as draft:
                self.view.write(draft, raster, colours if name == "labels" else None)

    def _described(self, recipe: LidarRecipe) -> tuple[Description, float]:
        key = self._key, recipe.terrain, recipe.lidar_features
        if key not in self._descriptions:
            self._descriptions[key] = self.memo("lidar.features", key, partial(labelling.describe, self.tile, recipe))
        return self._descriptions[key]


def _classes(description: Description, noise: np.ndarray, recipe: LidarRecipe, seed: int) -> np.ndarray:
    return labelling.classify(description, labelling.class_table(description.counts(), recipe, seed), noise, recipe)


def _accuracy(description: Description, reference: np.ndarray, recipe: LidarRecipe, seed: int) -> float:
    return metrics.accuracy(reference, _classes(description, np.zeros_like(reference), recipe, seed))
