"""One tile as the LiDAR notebooks use it: each step through the cache, over seeds, and out to files for a GIS."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fec_lib.errors import InputError
from fec_lib.lidar import labelling, metrics
from fec_lib.lidar.classes import OTHER, SCORED, merged
from fec_lib.lidar.io.labelled import write_labelled
from fec_lib.lidar.io.las import read_tile
from fec_lib.lidar.io.rasters import Kind
from fec_lib.lidar.labelling import Description, Labels
from fec_lib.lidar.products.top_view import TopView
from fec_lib.lidar.recipes import RECIPES, LidarRecipe
from fec_lib.lidar.terrain.density import cell_size
from fec_lib.parallel import spread
from fec_lib.recipe import checked, look_up_all
from fec_lib.steps import Memo
from fec_lib.study.cache import Cache, digest
from fec_lib.study.checks.tiles import subset
from fec_lib.study.demo import demo_towns
from fec_lib.study.report.page import Page
from fec_lib.study.running.parameters import Namespace, project_path, take_parameters

PER_POINT, PER_CELL = "per point", "per cell"
_SEEDS_PER_ENTRY = 5  # of the cache, so that a study of ten seeds serves one of five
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
        self.runs = TileRuns(path, given["bbox"], memo, given["crs"])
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


def paper_variants(paper: LidarRecipe) -> dict[str, LidarRecipe]:
    """The paper's recipe with each base clusterer, boosted and alone, by the name to show.

    >>> list(paper_variants(RECIPES["paper"]))
    ['boosted k-means', 'k-means', 'boosted fuzzy c-means', 'fuzzy c-means']
    """
    return {
        "boosted k-means": paper.override(base="kmeans"),
        "k-means": unboosted(paper),
        "boosted fuzzy c-means": paper.override(base="fuzzy"),
        "fuzzy c-means": paper.override(base="fuzzy", boost_rounds=0),
    }


def ablation_steps(paper: LidarRecipe, improved: LidarRecipe) -> dict[str, LidarRecipe]:
    """The way from one recipe to the other, one more setting at each step, by the name to show.

    >>> list(ablation_steps(RECIPES["paper"], RECIPES["improved"]))[:2]
    ['paper', 'with terrain = True']
    """
    steps, recipe = {"paper": paper}, paper
    for name, value in improved.differences(paper).items():
        steps[f"with {name} = {value}"] = recipe = recipe.override(**{name: value})
    return steps


@dataclass(frozen=True)
class _Groups:
    """Points that share their features, and so their class in every run. Labelling one of each is much quicker."""

    description: Description
    group: np.ndarray  # of each point
    counts: dict[str, np.ndarray]  # per point and per cell: (groups, classes), by reference class

    def accuracy(self, classes: np.ndarray, scoring: str) -> float:
        counts = self.counts[scoring]
        hits = counts[np.arange(len(classes)), classes].sum()
        return 100 * int(hits) / int(counts.sum()) if counts.any() else np.nan


class TileRuns:
    """The study's runs on one tile, each through the cache.

    Parameters
    ----------
    path : Path
        A LAS or LAZ file.
    bbox : str
        "west,south,east,north" of the points to use, or "" for all.
    memo : Memo
    crs : str
        For a file that declares none.

    Attributes
    ----------
    tile : Tile
    reference : ndarray
        The tile's own classes.
    scored : list of str
        Which of ground, vegetation and building they have.

    Examples
    --------
    >>> TileRuns(demo_towns()[0], "", Cache()).scored
    ['ground', 'vegetation', 'building']
    """

    def __init__(self, path: Path, bbox: str, memo: Memo, crs: str = "") -> None:
        self.path, self.memo, self._crs = path, memo, crs
        whole = read_tile(path, crs)
        self._kept = subset(whole, bbox)
        self.tile = whole if self._kept.all() else whole.select(self._kept)
        self.reference = self.tile.classes
        self._truth = np.where(self.tile.ignored, OTHER, merged(self.reference))  # these keep their class: no test
        self.scored = [name for code, name in SCORED.items() if (self._truth == code).any()]
        self._key = digest([path]), bbox, crs
        self._descriptions: dict[object, tuple[Description, float]] = {}
        self._groups: dict[object, _Groups] = {}

    @cached_property
    def view(self) -> TopView:
        """The tile from above."""
        return TopView(self.tile)

    def describe(self, recipe: LidarRecipe) -> Description:
        """The tile's terrain and features."""
        return self._described(recipe)[0]

    def labels(self, recipe: LidarRecipe, seed: int) -> tuple[Labels, float]:
        """Each point's labels, and the seconds from points to labels."""
        description, describing = self._described(recipe)
        compute = partial(labelling.label, description, recipe, seed)
        labels, clustering = self.memo("lidar.labels", (self._key, recipe.settings(), seed), compute)
        return labels, describing + clustering

    def accuracies(
        self, recipes: Mapping[str, LidarRecipe], seeds: Sequence[int], scoring: str = PER_POINT
    ) -> pd.DataFrame:
        """Accuracy in per cent, `PER_POINT` or `PER_CELL`, with a row per seed and a column per recipe."""
        columns = {}
        for name, recipe in recipes.items():
            groups = self._grouped(recipe)
            columns[name] = [groups.accuracy(classes, scoring) for classes in self._classes(recipe, seeds)]
        return pd.DataFrame(columns, pd.Index(seeds, name="seed"))

    def accuracy_interval(self, recipe: LidarRecipe, seeds: Sequence[int]) -> list[float]:
        """A 95% interval, over squares of the map, for the mean accuracy per point of those seeds."""
        runs, scored = np.array(self._classes(recipe, seeds)), self._truth != OTHER
        share_given = np.array([np.mean(runs == code, axis=0) for code in range(max(SCORED) + 1)])
        right = share_given[self._truth[scored], self._grouped(recipe).group[scored]]
        return metrics.accuracy_interval(right, self.tile.xyz[scored], seeds[0])

    def error_matrix(self, recipe: LidarRecipe, seeds: Sequence[int]) -> pd.DataFrame:
        """The mean of those seeds' error matrices."""
        group = self._grouped(recipe).group
        matrices = [metrics.error_matrix(self._truth, classes[group]) for classes in self._classes(recipe, seeds)]
        return pd.concat(matrices).groupby(level=0, sort=False).mean()

    def accuracy_without_clusters(self, recipe: LidarRecipe) -> float:
        """Accuracy per point when the rules decide alone."""
        return metrics.accuracy(self._truth, labelling.label_by_rules(self.describe(recipe), recipe).classes)

    def write_files(self, page: Page, labels: Labels) -> None:
        """Write labelled.laz, labels.tif, terrain.tif and height.tif, in the input's CRS and units."""
        if (page.folder / "labelled.laz").resolve() == self.path.resolve():
            raise InputError(f"{self.path} is the input, and would be overwritten; choose another output folder")
        filtered = self.describe(RECIPES["improved"])  # the paper's recipe has no terrain
        with page.file("labelled.laz") as draft:
            extras: dict[str, Any] = {"height": filtered.height, "confidence": labels.confidence}
            write_labelled(self.path, draft, labels.classes, self._kept, **extras, crs=self._crs)
        rasters: dict[str, tuple[np.ndarray, Kind]] = {
            "labels": (self.view.of(labels.classes), "classes"),
            "terrain": (self.terrain(), "elevation"),
            "height": (self.view.of(filtered.height), "height"),
        }
        for name, (raster, kind) in rasters.items():
            with page.file(f"{name}.tif") as draft:
                self.view.write(draft, raster, kind)

    def terrain(self) -> np.ndarray:
        """A raster of the terrain in metres."""
        filtered = self.describe(RECIPES["improved"])
        compute = partial(self.view.terrain, self.tile, filtered.height, filtered.ground)
        return self.memo("lidar.terrain", self._key, compute)[0]

    def _described(self, recipe: LidarRecipe) -> tuple[Description, float]:
        key = self._key, recipe.terrain, recipe.lidar_features
        if key not in self._descriptions:
            self._descriptions[key] = self.memo("lidar.features", key, partial(labelling.describe, self.tile, recipe))
        return self._descriptions[key]

    def _classes(self, recipe: LidarRecipe, seeds: Sequence[int]) -> list[np.ndarray]:
        """For each seed, the class of each group of points."""
        label, found = partial(_merged_classes, self._grouped(recipe).description, recipe), []
        for start in range(0, len(seeds), _SEEDS_PER_ENTRY):
            batch = list(seeds[start : start + _SEEDS_PER_ENTRY])
            found += self.memo("lidar.classes", (self._key, recipe.settings(), batch), partial(spread, label, batch))[0]
        return found

    def _grouped(self, recipe: LidarRecipe) -> _Groups:
        key = recipe.terrain, recipe.lidar_features
        if key not in self._groups:
            whole = self.describe(recipe)
            group, names = pd.factorize(2 * whole.row.astype(np.int64) + whole.ground)
            one = np.empty(len(names), int)
            one[group] = np.arange(len(group))
            kept = np.full(len(one), -1, whole.kept.dtype)  # points that keep their class are not scored
            description = replace(
                whole, height=whole.height[one], ground=whole.ground[one], kept=kept, row=whole.row[one]
            )
            counts = {}
            for scoring, rows in self._scored_rows.items():
                counts[scoring] = np.zeros((len(one), max(SCORED) + 1), np.int32)
                np.add.at(counts[scoring], (group[rows], self._truth[rows]), np.int32(1))
            self._groups[key] = _Groups(description, group, counts)
        return self._groups[key]

    @cached_property
    def _scored_rows(self) -> dict[str, np.ndarray]:
        """Per cell, the raster is that of the paper's features."""
        real = np.flatnonzero(~self.tile.ignored)
        centred = self.tile.xyz[real] - self.tile.centre()
        tops = metrics.cell_tops(self._truth[real], centred, cell_size(self.tile.spacing()))
        return {PER_POINT: np.flatnonzero(self._truth != OTHER), PER_CELL: real[tops]}


def _merged_classes(description: Description, recipe: LidarRecipe, seed: int) -> np.ndarray:
    return merged(labelling.label(description, recipe, seed).classes)
