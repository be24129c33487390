"""What every scene notebook starts from: its parameters, checked and turned into a page, a data set and recipes."""

import re
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from fec_lib.errors import InputError
from fec_lib.recipe import checked
from fec_lib.scenes.dataset import Dataset, load_dataset
from fec_lib.scenes.evaluation import Result, Trial, evaluate
from fec_lib.scenes.recipes import SceneRecipe, scene_recipe
from fec_lib.study.cache import Cache
from fec_lib.study.demo import demo_scenes, is_synthetic
from fec_lib.study.report.page import Page
from fec_lib.study.running.notebooks import Parameter

_CLASSES_SHOWN = 10
_DEFAULTS = {
    **{"data": "", "out": "", "scheduler": "", "recipes": "paper,improved"},
    **{"seed": 0, "split": "listed", "fold": 0, "photos_per_class": None, "example_class": 0},
}


class SceneStudy:
    """`SceneStudy("1_select_patches", globals())`. Any global that is named after a recipe setting overrides it.

    `recipes` holds the chosen recipes by name. `main` is the name of `improved`, or of the only one chosen.
    `example` is the number of the class worked in the open, and `shown` those of the classes in galleries.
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
        classes = len(self.dataset.classes)
        self.example: int = checked("example_class", given["example_class"], int, 0) % classes
        self.shown = np.unique((self.example + np.arange(_CLASSES_SHOWN) * classes // _CLASSES_SHOWN) % classes)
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

    def without_test_photos(self, photos_per_class: int | None = None) -> Dataset:
        """The training photos alone, with a quarter of each class standing in as the test photos.

        `photos_per_class` caps the rest, and leaves that quarter as it is.
        """
        data = self.dataset
        shuffled = pd.Series(data.train_labels).sample(frac=1, random_state=self.seed)
        classes = shuffled.groupby(shuffled)
        place = (classes.cumcount() - (classes.transform("size") + 1) // 4).sort_index().to_numpy()
        if place.min() >= 0:
            raise InputError(f"{data.name}: no class has the 3 training photos that it takes to hold one out")
        sides: dict[str, Any] = {}
        for side, chosen in (("train", (place >= 0) & (place < (photos_per_class or len(place)))), ("test", place < 0)):
            sides[side] = [photo for photo, keep in zip(data.train, chosen) if keep]
            sides[f"{side}_labels"] = data.train_labels[chosen]
            sides[f"{side}_fingerprint"] = data.train_fingerprint + np.packbits(chosen).tobytes().hex()
        return replace(data, **sides)

    def sweep(self, parameter: str, values: str) -> pd.DataFrame:
        """Each recipe's accuracy on held-out training photos, for each of the comma-separated values."""
        kinds = {spec.name: spec.type for spec in fields(SceneRecipe) if spec.metadata}
        lowest = {"seed": 0, "photos_per_class": 2}
        if parameter not in kinds | lowest:
            raise InputError(f"parameter must be one of {', '.join(kinds | lowest)}, not {parameter!r}")
        runs = {}  # gathered first, so that a bad value is refused before any work
        for text in str(values).split(","):
            value = Parameter(kinds.get(parameter, int), text).parse(parameter, text.strip())
            change = {parameter: value} if parameter in kinds else {}
            other = {} if change else {parameter: checked(parameter, value, int, lowest[parameter])}
            recipes = [recipe.override(**change) for recipe in self.recipes.values()]
            runs[value] = self.without_test_photos(other.get("photos_per_class")), recipes, other.get("seed", self.seed)
        tables = {
            value: accuracy_table({recipe.name: evaluate(data, recipe, seed, self._memo) for recipe in recipes})
            for value, (data, recipes, seed) in runs.items()
        }
        return pd.concat(tables, names=[parameter]).reset_index(0).reset_index(drop=True)

    def settings_table(self, first: str, last: str) -> pd.DataFrame:
        """The chosen recipes' settings from `first` to `last`, with what each means."""
        names = SceneRecipe.setting_names()
        specs = [spec for spec in fields(SceneRecipe) if spec.name in names[names.index(first) : names.index(last) + 1]]
        columns = {r.title: [str(getattr(r, spec.name)) for spec in specs] for r in self.recipes.values()}
        about = [spec.metadata["about"] for spec in specs]
        return pd.DataFrame({"setting": [spec.name for spec in specs], **columns, "meaning": about})

    def say_left_out(self) -> None:
        """Name every skipped file, duplicate and warning."""
        data = self.dataset
        for name, rows, columns, caption in (
            ("skipped", data.skipped, ["file", "reason"], "Files that were skipped."),
            ("duplicates", data.duplicates, ["file", "reason"], "Photos that appear more than once."),
            ("warnings", data.warnings, ["warning"], "Warnings about the data."),
        ):
            self.page.table(pd.DataFrame(rows, columns=columns), name, caption, show=bool(rows))
        if not (data.skipped or data.duplicates or data.warnings):
            self.page.say("No file was skipped, and no photo appears twice.")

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
