"""What every scene notebook starts from: its parameters, checked and turned into a page, a data set and recipes."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fec_lib.errors import InputError
from fec_lib.recipe import checked, look_up_all, refuse_unknown
from fec_lib.scenes.dataset import Dataset, load_dataset
from fec_lib.scenes.evaluation import Result, Trial, evaluate
from fec_lib.scenes.model import Model
from fec_lib.scenes.photos.listing import printable
from fec_lib.scenes.recipes import RECIPES, STAGES, SceneRecipe, scene_recipe
from fec_lib.study.cache import Cache
from fec_lib.study.demo import demo_scenes
from fec_lib.study.report.page import Page
from fec_lib.study.running.notebooks import Parameter
from fec_lib.study.running.parameters import Namespace, project_path, take_parameters

_CLASSES_SHOWN = 10  # in a figure with a row for each
_PARTS_TO_FOLLOW = 10  # the very first may hold one photo's windows alone, which teaches little
_PHOTOS_READ_ONCE = 3500  # with more, their windows and bags would add to the peak of memory for little gain
_DEFAULTS: dict[str, Any] = {
    **{"data": "", "out": "", "scheduler": "", "recipes": "paper,improved"},
    **{"seed": 0, "split": "listed", "fold": 0, "photos_per_class": None, "example_class": ""},
}


@dataclass(frozen=True)
class Followed:
    """The part that notebooks 1 to 4 follow, from its seed to a test photo."""

    trial: Trial
    label: int  # the number of its class

    @property
    def name(self) -> str:
        """Of its class."""
        return str(self.trial.classes[self.label])

    @cached_property
    def part(self) -> int:
        """Its number among the parts. Of its class's first few, it has members from most photos."""
        parts = self.trial.choice.parts
        firsts = np.flatnonzero(parts.labels == self.label)[:_PARTS_TO_FOLLOW]
        return int(firsts[np.argmax(photos_per_cluster(self.trial, parts.members[firsts]))])

    @property
    def cluster(self) -> int:
        """Its number among all the clusters."""
        return int(self.trial.choice.indices[self.part])

    @property
    def seed(self) -> int:
        """The number of the patch that it grew from."""
        return int(self.trial.choice.parts.members[self.part, 0])

    def right_answer(self) -> Path:
        """The test photo of its class that is named rightly and shows it most strongly, as far as there is one."""
        trial = self.trial
        is_own = trial.dataset.test_labels == self.name
        return trial.dataset.test[np.lexsort((trial.test_vectors[:, self.part], trial.result.right, is_own))[-1]]


class SceneStudy:
    """A scene notebook's parameters, data set, recipes and page.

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
        The chosen recipes by name. `main` is the name of `improved`, or of the only one chosen.
    example : int
        The number of the class that is worked in the open. `shown` has those of the classes in galleries.
    """

    def __init__(self, notebook: str, namespace: Namespace, **own: Any) -> None:
        given = self._given = take_parameters(namespace, _DEFAULTS | own, SceneRecipe.setting_names())
        self._changes = {name: given.get(name) for name in SceneRecipe.setting_names()}
        self.seed: int = checked("seed", given["seed"], int, 0, 2**31 - 1)
        self.recipes = {name: self.recipe(name) for name in look_up_all(RECIPES, given["recipes"])}
        self.main = "improved" if "improved" in self.recipes else next(iter(self.recipes))
        self._folder = project_path(given["data"]) if given["data"] else demo_scenes()
        self._memo = Cache()
        self.dataset = self.fold(given["fold"])
        names = np.unique(self.dataset.train_labels).tolist()  # in the order in which a model numbers them
        classes = len(names)
        self.example = _class_number(given["example_class"], names)
        self.shown = np.unique((self.example + np.arange(_CLASSES_SHOWN) * classes // _CLASSES_SHOWN) % classes)
        self.page = Page(
            given["out"],
            notebook,
            dataset=self.dataset.name,
            data=self._folder,
            study="scenes",
            parameters=given,
            scheduler=given["scheduler"],
        )
        self.page.memo = self._memo

    def recipe(self, name: str) -> SceneRecipe:
        """Either recipe, chosen or not, with the overrides."""
        return scene_recipe(name, **self._changes)

    def trial(self, name: str) -> Trial:
        """A recipe's chain of steps, which come from the cache. Only that of `followed` is kept in memory."""
        if name == self.followed.trial.recipe.name:
            return self.followed.trial
        return self._encoded(self.recipe(name))

    @cached_property
    def followed(self) -> Followed:
        """The part that is worked in the open, under `paper` if that recipe was chosen."""
        recipe = self.recipes.get("paper") or self.recipes[self.main]
        return Followed(self._encoded(recipe), self.example)

    def _encoded(self, recipe: SceneRecipe) -> Trial:
        trial = Trial(self.dataset, recipe, self.seed, self._memo)
        if len(trial.photos) <= _PHOTOS_READ_ONCE:
            _ = trial.vectors  # Asked for first, they share each photo's windows with the drawing of patches.
        return trial

    def find_photo(self, photo: str | Path | int) -> tuple[Path, str | None]:
        """A photo by its path, or by its number among the test photos; and its class, if it is of this data set."""
        data = self.dataset
        if isinstance(photo, str | Path):
            path = project_path(photo)
        else:
            path = data.test[checked("photo", photo, int, 0, len(data.test) - 1)]
        truths = dict(zip(data.train + data.test, [*data.train_labels, *data.test_labels]))
        return path, truths.get(path)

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
            recipes = [scene_recipe(name, **self._changes | change) for name in self.recipes]
            runs[value] = self.without_test_photos(other.get("photos_per_class")), recipes, other.get("seed", self.seed)
        tables = {
            value: accuracy_table({recipe.name: evaluate(data, recipe, seed, self._memo) for recipe in recipes})
            for value, (data, recipes, seed) in runs.items()
        }
        return pd.concat(tables, names=[parameter]).reset_index(0).reset_index(drop=True)

    def settings_table(self, *stages: str) -> pd.DataFrame:
        """The chosen recipes' settings for some of the pipeline's `STAGES`, with what each means."""
        names = {name for stage in stages for name in STAGES[stage]} | ({"features"} if "features" in stages else set())
        specs = [spec for spec in fields(SceneRecipe) if spec.name in names]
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


def answer_table(trial: Trial, model: Model) -> pd.DataFrame:
    """A row for each test photo: its class, the model's answer and how sure that is, and the runner-up."""
    data, scores = trial.dataset, trial.test_scores
    each, truth = np.arange(len(scores)), np.searchsorted(trial.classes, data.test_labels)
    first, second = np.argsort(-scores, axis=1, kind="stable")[:, :2].T
    probabilities = model.probabilities(scores)
    root = os.path.commonpath(data.train + data.test)
    columns = {
        "photo": [printable(photo.relative_to(root).as_posix()) for photo in data.test],
        "class": data.test_labels,
        "answer": trial.classes[first],
        "right": first == truth,
        "score": scores[each, first].astype(float),
        "probability": probabilities[each, first],
        "runner-up": trial.classes[second],
        "runner-up's probability": probabilities[each, second],
        "lead": (scores[each, first] - scores[each, truth]).astype(float),
    }
    return pd.DataFrame(columns).round(4)


def cluster_counts(trial: Trial) -> dict[str, Any]:
    """How many clusters there are, how many differ, and their mean numbers of members and of photos."""
    members = np.sort(trial.clusters.members, axis=1)
    return {
        "recipe": trial.recipe.title,
        "clusters": len(members),
        "distinct": len(pd.DataFrame(members).drop_duplicates()),
        "members": (members >= 0).sum(1).mean(),
        "photos": photos_per_cluster(trial, members).mean(),
        "seconds": trial.seconds["clusters"],
    }


def photos_per_cluster(trial: Trial, members: np.ndarray) -> np.ndarray:
    """From [clusters, members] patches: how many photos each cluster draws on."""
    photos = np.sort(np.where(members >= 0, trial.patches.photos[members], -1), axis=1)
    return np.count_nonzero(np.diff(photos, prepend=-1), axis=1)


def _class_number(wanted: str, classes: list[str]) -> int:
    """A class by its name or else by its number. "" is the first."""
    if wanted not in classes and re.fullmatch(r"\d*", wanted):
        return checked("example_class", int(wanted or 0), int, 0, len(classes) - 1)
    refuse_unknown([wanted], classes, "example_class")
    return classes.index(wanted)
