"""One tile as the LiDAR notebooks use it: each step through the cache, over seeds, and out to files for a GIS."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fec_lib.errors import InputError
from fec_lib.lidar import labelling, metrics
from fec_lib.lidar.classes import COLOURS, SCORED, merged
from fec_lib.lidar.io.las import read_tile, write_labelled
from fec_lib.lidar.io.rasters import TopView
from fec_lib.lidar.labelling import Description
from fec_lib.lidar.recipes import RECIPES, LidarRecipe
from fec_lib.parallel import spread
from fec_lib.recipe import checked, look_up_all
from fec_lib.steps import Memo
from fec_lib.study.cache import Cache, digest
from fec_lib.study.commands.label import subset
from fec_lib.study.demo import demo_towns
from fec_lib.study.report.page import Page
from fec_lib.study.running.parameters import Namespace, project_path, take_parameters

_DEFAULTS: dict[str, Any] = {
    "data": "",
    "out": "",
    "bbox": "",
    "crs": "",
    "seed": 0,
    "recipes": "paper,improved",
    "scheduler": "",
}


class LidarStudy:
    """A LiDAR notebook's parameters, tile, recipes and page.

    Parameters
    ----------
    notebook : str
        The notebook's name.
    namespace : dict
        Its `globals()`, just after the parameters cell. A parameter may be any setting of a recipe.
    **own
        The notebook's further parameters, each with its default.

    Attributes
    ----------
    recipes : dict
        The chosen recipes, by the name to show.
    """

    def __init__(self, notebook: str, namespace: Namespace, **own: Any) -> None:
        given = self._given = take_parameters(namespace, _DEFAULTS | own, LidarRecipe.setting_names())
        self.seed: int = checked("seed", given["seed"], int, 0, 2**31 - 1)
        self.recipes = chosen_recipes(given["recipes"], given)
        path, memo = project_path(given["data"]) if given["data"] else demo_towns()[0], Cache()
        self.runs = TileRuns(path, given["bbox"], memo)
        self.page = Page(
            given["out"],
            notebook,
            dataset=path.stem,
            data=path,
            study="lidar",
            parameters=given,
            scheduler=given["scheduler"],
        )
        self.page.memo = memo

    def recipe(self, name: str) -> LidarRecipe:
        """Either recipe, chosen or not, with the overrides."""
        return next(iter(chosen_recipes(name, self._given).values()))


def chosen_recipes(names: str, variables: Mapping[str, Any]) -> dict[str, LidarRecipe]:
    """The recipes in a list such as "paper,improved", with any settings in `variables`, by the name to show."""
    chosen = look_up_all(RECIPES, names, **{key: variables.get(key) for key in LidarRecipe.setting_names()})
    return {name if recipe == RECIPES[name] else f"{name} (modified)": recipe for name, recipe in chosen.items()}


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

    def write_files(self, page: Page, classes: np.ndarray) -> None:
        """Write labelled.laz, labels.tif, terrain.tif and height.tif, in the input's CRS and units."""
        if (page.folder / "labelled.laz").resolve() == self.path.resolve():
            raise InputError(f"{self.path} is the input, and would be overwritten; choose another output folder")
        with page.file("labelled.laz") as draft:
            write_labelled(self.path, draft, classes, self._kept)
        height = self.describe(RECIPES["improved"]).height
        colours = {code: (*bytes.fromhex(colour[1:]), 255) for code, colour in COLOURS.items()}
        rasters = {
            "labels": self.view.of(classes),
            "terrain": self.view.terrain(self.tile, height),
            "height": self.view.of(height),
        }
        for name, raster in rasters.items():
            with page.file(f"{name}.tif") as draft:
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
