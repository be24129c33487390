"""What the `discover` notebook works with: two folders of photos, their elements, and a check on unseen photos."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from fec_lib.errors import InputError
from fec_lib.parallel import spread
from fec_lib.recipe import checked
from fec_lib.scenes.detections import detection_table
from fec_lib.scenes.discovery import Elements, discover, discovery_recipe
from fec_lib.scenes.photos.duplicates import inspect_files
from fec_lib.scenes.photos.listing import photos_below, printable
from fec_lib.scenes.recipes import SceneRecipe
from fec_lib.study.cache import Cache
from fec_lib.study.demo import demo_scenes
from fec_lib.study.report.page import Page
from fec_lib.study.running.parameters import Namespace, project_path, take_parameters

FEWEST_PHOTOS = 8  # in either folder: six to learn from, and two to check on
MOST_FALSE_ALARMS = 0.1  # the largest share of the other photos in which an element may fire
_FALSE_ALARM_COST = 2  # one per cent of those weighs as much as this many per cent found in the first folder
_HELD_OUT_EVERY = 4
_MOST_TO_LEARN_FROM = 400  # photos of the first folder; more would cost time and change little
_MOST_OTHERS = 600
_CHANCE = 0.05  # that any element is confirmed although the folders do not differ
_DEMO_CLASS = "harbour"
_DEFAULTS = {"data": "", "against": "", "out": "", "scheduler": "", "seed": 0, "elements": 20}


class DiscoveryStudy:
    """The notebook's parameters, photos and page.

    Parameters
    ----------
    namespace : dict
        The notebook's `globals()`, just after the parameters cell. A parameter may be any setting of a recipe.

    Attributes
    ----------
    photos, others : list of Path
        The distinct, readable photos of `data` and of `against`, shuffled.
    left_out : DataFrame
        The files that are not among them, each with the reason.
    """

    def __init__(self, namespace: Namespace) -> None:
        given = take_parameters(namespace, _DEFAULTS, SceneRecipe.setting_names())
        self.seed = checked("seed", given["seed"], int, 0, 2**31 - 1)
        changes = {name: given[name] for name in SceneRecipe.setting_names() if name in given}
        count = checked("elements", given["elements"], int, 1, 200)
        self.recipe = discovery_recipe(**{"parts_per_class": count} | changes)
        if bool(given["data"]) != bool(given["against"]):
            raise InputError("set both data and against to folders of photos, or neither for the demo")
        self.folder = project_path(given["data"]) if given["data"] else demo_scenes() / "train" / _DEMO_CLASS
        self.against = project_path(given["against"]) if given["against"] else demo_scenes() / "train"
        self.name = printable(Path(os.path.abspath(self.folder)).name)  # noqa: PTH100 (a link keeps its own name)
        if given["out"]:
            refuse_output_inside(project_path(given["out"]), self.folder, self.against)

        self._memo = Cache()
        self._read(*photos_of_both(self.folder, self.against))
        self.page = Page(
            given["out"],
            "discover",
            dataset=self.name,
            data=self.folder,
            synthetic=None if given["data"] else True,
            parameters=given,
            scheduler=given["scheduler"],
        )
        self.page.memo = self._memo

    def _read(self, photos: list[Path], others: list[Path]) -> None:
        rng = np.random.default_rng(self.seed)
        photos = [photos[i] for i in rng.permutation(len(photos))]
        others = [others[i] for i in rng.permutation(len(others))[:_MOST_OTHERS]]
        findings = inspect_files(photos + others, self._memo)
        # A copy would seem to recur, so only the first of each picture is kept.
        firsts: dict[int, Path] = {}
        reasons = {}
        for path, finding in findings.items():
            if finding.fault:
                reasons[path] = finding.fault
            elif (first := firsts.setdefault(finding.picture, path)) != path:
                reasons[path] = f"copy of {self.name_of(first)}"
        self.left_out = pd.DataFrame({"file": map(self.name_of, reasons), "reason": reasons.values()})
        self.photos, self.others = ([path for path in side if path not in reasons] for side in (photos, others))
        _need_enough(self.folder, self.photos, "different, readable photos")
        _need_enough(self.against, self.others, "different, readable photos of its own")
        self._fingerprint = " ".join(["discover", str(len(self.photos)), *(f.digest for f in findings.values())])

    def name_of(self, photo: str | Path) -> str:
        """Its path from the name of its folder on."""
        photo = Path(photo)
        folder = self.folder if photo.is_relative_to(self.folder) else self.against
        return printable((folder.name / photo.relative_to(folder)).as_posix())

    @cached_property
    def elements(self) -> Elements:
        """Found without the held-out photos."""
        photos, others = _learned_from(self.photos)[:_MOST_TO_LEARN_FROM], _learned_from(self.others)
        return discover(photos, others, self.recipe, self.seed, self._memo, self._fingerprint)

    @cached_property
    def best_windows(self) -> pd.DataFrame:
        """Each element's best window in each of `photos`, with the columns of `PartsClassifier.detect`."""
        count = len(self.elements.members)
        return detection_table(self.elements.encoder, self.photos, np.repeat(self.name, count), np.arange(count))

    @cached_property
    def _own_scores(self) -> np.ndarray:
        by_photo = self.best_windows.pivot(index="photo", columns="part", values="score")
        return by_photo.loc[list(map(str, self.photos))].to_numpy()

    @cached_property
    def _others_scores(self) -> np.ndarray:
        return np.array([scores for scores, _ in spread(self.elements.encoder.detect, self.others)])

    @cached_property
    def thresholds(self) -> np.ndarray:
        """For each element, the score above which it fires: the best trade of finds against false alarms."""
        own, others = (np.array(_learned_from(list(scores))) for scores in (self._own_scores, self._others_scores))
        false_alarms = np.linspace(0.01, MOST_FALSE_ALARMS, 10)
        tried = np.quantile(others, 1 - false_alarms, axis=0)  # [tries, elements]
        gains = (own[:, None] > tried).mean(0) - _FALSE_ALARM_COST * false_alarms[:, None]
        return tried[gains.argmax(0), np.arange(tried.shape[1])]

    def detections(self) -> pd.DataFrame:
        """The `best_windows` that fire, element by element and the strongest first."""
        windows = self.best_windows
        return windows[windows.score > self.thresholds[windows.part]].sort_values(
            ["part", "score"], ascending=[True, False]
        )

    def check(self) -> pd.DataFrame:
        """For each element, how often it fires in the held-out photos of each folder, and whether that is no chance."""
        here = self._own_scores[::_HELD_OUT_EVERY]
        there = self._others_scores[::_HELD_OUT_EVERY]
        chances = mannwhitneyu(here, there, alternative="greater").pvalue
        columns = {
            "part": np.arange(len(chances)),
            "fires here, %": 100 * (here > self.thresholds).mean(0),
            "fires in the others, %": 100 * (there > self.thresholds).mean(0),
            "confirmed": np.where(chances < _CHANCE / len(chances), "yes", "no"),
        }
        return pd.DataFrame(columns)


def photos_of_both(folder: Path, against: Path) -> tuple[list[Path], list[Path]]:
    """The photo files below two folders. Where one lies inside the other, its files count for it alone."""
    for path in (folder, against):
        if not path.is_dir():
            raise InputError(f"{path}: {'not a folder' if path.exists() else 'no such folder'}")
    if folder.samefile(against):
        raise InputError(f"{folder} cannot be told from itself; give another folder to compare it with")
    sides = []
    for one, other in ((folder, against), (against, folder)):
        files = photos_below(one)
        if other.resolve().is_relative_to(one.resolve()):
            files = [path for path in files if not path.parent.resolve().is_relative_to(other.resolve())]
        _need_enough(one, files, "photos")
        sides.append(files)
    return sides[0], sides[1]


def refuse_output_inside(out: Path, *folders: Path) -> None:
    """A later run would take the report's figures for photos."""
    for folder in folders:
        if out.resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{out} is inside the photo folder {folder}; choose another place for the output")


def _need_enough(folder: Path, photos: Sequence[Path], what: str) -> None:
    if len(photos) < FEWEST_PHOTOS:
        raise InputError(f"{folder}: discovery needs at least {FEWEST_PHOTOS} {what}, and found {len(photos)}")


def _learned_from(items: list) -> list:
    return [item for i, item in enumerate(items) if i % _HELD_OUT_EVERY]
