"""What every scene notebook starts from: its parameters, checked and turned into a page, a data set and recipes."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from fec_lib.errors import InputError
from fec_lib.recipe import checked
from fec_lib.scenes.dataset import Dataset, load_dataset
from fec_lib.scenes.evaluation import Result, Trial
from fec_lib.scenes.recipes import SceneRecipe, scene_recipe
from fec_lib.study.cache import Cache
from fec_lib.study.demo import demo_scenes, is_synthetic
from fec_lib.study.page import Page

_DEFAULTS = {
    **{"data": "", "out": "", "scheduler": "", "recipes": "paper,improved"},
    **{"seed": 0, "split": "listed", "fold": 0, "photos_per_class": None},
}


class SceneStudy:
    """`SceneStudy("1_select_patches", globals())`. Any global that is named after a recipe setting overrides it.

    `recipes` holds the chosen recipes by name. `main` is the name of `improved`, or of the only one chosen.
    """

    def __init__(self, notebook: str, namespace: Mapping[str, Any]) -> None:
        self._changes = {name: namespace.get(name) for name in SceneRecipe.setting_names()}
        defaults: dict[str, Any] = dict.fromkeys(_declared(namespace.get("In", []))) | _DEFAULTS | self._changes
        given = self._given = {name: namespace.get(name, default) for name, default in defaults.items()}
        self.seed: int = checked("seed", given["seed"], int, 0, 2**31 - 1)
        self.recipes = {name: self.recipe(name) for name in map(str.strip, str(given["recipes"]).split(","))}
        self.main = "improved" if "improved" in self.recipes else next(iter(self.recipes))
        data = str(given["data"])  # papermill reads a folder called 2024 as a number
        self._folder, self._memo = data or demo_scenes(), Cache()
        self.dataset = self.fold(given["fold"])
        self.page = Page(
            str(given["out"]),
            notebook,
            dataset=self.dataset.name,
            synthetic=is_synthetic(data),
            parameters=given,
            scheduler=str(given["scheduler"]),
        )
        self.page.memo = self._memo

    def recipe(self, name: str) -> SceneRecipe:
        """Either recipe, chosen or not, with the overrides."""
        return scene_recipe(name, **self._changes)

    def trial(self, name: str) -> Trial:
        """A new chain each time. Steps come from the cache, and their memory is freed once the chain is dropped."""
        return Trial(self.dataset, self.recipe(name), self.seed, self._memo)

    def fold(self, k: int) -> Dataset:
        """The data set under split `k`."""
        given = self._given
        return load_dataset(self._folder, given["split"], k, self.seed, given["photos_per_class"], self._memo)

    def without_test_photos(self) -> Dataset:
        """The training photos alone, a quarter of each class standing in as the test photos: for choosing settings."""
        data = self.dataset
        shuffled = pd.Series(data.train_labels).sample(frac=1, random_state=self.seed)
        classes = shuffled.groupby(shuffled)
        held = (classes.cumcount() < (classes.transform("size") + 1) // 4).sort_index().to_numpy()
        if not held.any():
            raise InputError(f"{data.name}: no class has the 3 training photos that it takes to hold one out")
        sides = {}
        for side, chosen in (("train", ~held), ("test", held)):
            sides[side] = [photo for photo, keep in zip(data.train, chosen) if keep]
            sides[f"{side}_labels"] = data.train_labels[chosen]
            sides[f"{side}_fingerprint"] = f"{data.train_fingerprint} {side} part {self.seed}"
        return replace(data, **sides)  # type: ignore[arg-type]

    def say_modifications(self) -> None:
        """Name the overridden settings, if there are any."""
        for name, recipe in self.recipes.items():
            if changes := recipe.differences(scene_recipe(name)):
                listed = ", ".join(f"{setting} = {value}" for setting, value in changes.items())
                self.page.say("> **Modified recipe.** Here `{name}` runs with {listed}.", name=name, listed=listed)


def accuracy_table(results: Mapping[str, Result]) -> pd.DataFrame:
    """The rows of `accuracy.csv`: per cent with its 95% interval, and seconds from files to answers."""
    rows = [(method, *result.accuracy(), result.seconds) for method, result in results.items()]
    return pd.DataFrame(rows, columns=["method", "accuracy", "low", "high", "seconds"]).round(2)


def _declared(cells: list[str]) -> list[str]:
    """The parameters among the cells run so far. papermill would only warn about one that it was not offered."""
    declared = [name for cell in cells if re.search(r"(?m)^data: ", cell) for name in re.findall(r"(?m)^(\w+): ", cell)]
    known = {*declared, *_DEFAULTS, *SceneRecipe.setting_names()}
    for cell in cells:
        for name in re.findall(r"(?m)^(\S+) = ", cell) if cell.startswith("# Parameters\n") else ():
            if name not in known:
                raise InputError(f"unknown parameter {name!r}; this notebook takes {', '.join(sorted(known))}")
    return declared
